# run: transformer
# run: varlen
import contextlib
import io
import runpy
import sys
from pathlib import Path

import torch
from repeatable import digest

script = Path(__file__).resolve().parents[4] / "tools/bench/workloads/train.py"
sys.argv = [str(script), (sys.argv[1:] or ["cnn"])[0], "12"]
# The CNN's adaptive pooling has no kernel that is declared deterministic.
torch._C._set_deterministic_algorithms(True, warn_only=sys.argv[1] == "cnn")
with contextlib.redirect_stdout(io.StringIO()):
    results = runpy.run_path(str(script), run_name="__main__")
print("weights", digest(results["model"].parameters()))
