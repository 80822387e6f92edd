"""Installs the Jupyter kernel for this Python. `gpucheck install-kernel` runs it, and supplies its arguments."""

import json
import re
import sys
from pathlib import Path

try:
    from ipykernel.kernelspec import install
except ImportError:
    sys.exit(f"gpucheck: {sys.executable} has no ipykernel; install it, or name another Python")

command, options, kernel_source = sys.argv[1:]
environment = re.sub(r"[^\w.-]", "-", Path(sys.prefix).name, flags=re.ASCII).strip(".-") or "python"
title = f"Python under gpucheck ({environment})"
try:
    folder = Path(install(user=True, kernel_name=f"gpucheck-{environment}", display_name=title))
    launcher = folder / "gpucheck_kernel.py"
    launcher.write_text(kernel_source)
    specification = json.loads((folder / "kernel.json").read_text())
    specification["argv"] = [command, "--", sys.executable, str(launcher), "-f", "{connection_file}"]
    specification["env"] = {"GPUCHECK_OPTIONS": options}
    (folder / "kernel.json").write_text(json.dumps(specification, indent=1))
except OSError as error:
    sys.exit(f"gpucheck: cannot install the kernel: {error}")
print(f'Installed the kernel "{title}" in {folder}')
