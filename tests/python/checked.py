"""Runs a Python program under gpucheck, with the interpreter that runs the test."""

import json
import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

GPUCHECK = os.environ["GPUCHECK_COMMAND"]
ENVIRONMENT = os.environ | {
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONPATH": os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")])),
}


class Run:
    def __init__(self, source, name="program.py", options=(), environment=None):
        self.lines = textwrap.dedent(source).splitlines()
        with tempfile.TemporaryDirectory() as folder:
            self.script, report = Path(folder, name), Path(folder, "report.json")
            self.script.write_text(textwrap.dedent(source), encoding="utf-8")
            command = [GPUCHECK, "--json", report, *options, sys.executable, self.script]
            ended = subprocess.run(
                command, env=ENVIRONMENT | (environment or {}), capture_output=True, text=True, cwd=folder, timeout=300
            )
            self.status, self.stdout, self.stderr = ended.returncode, ended.stdout, ended.stderr
            self.report = json.loads(report.read_text(encoding="utf-8"))
        self.findings = [finding for finding in self.report["findings"] if "cost" not in finding]

    def marks(self, stack):
        """The comments on the program's lines in a stack, innermost first."""
        lines = [self.lines[frame["line"] - 1] for frame in stack if frame.get("file") == str(self.script)]
        return [line.partition("# ")[2] for line in lines]

    def places(self, key="stack"):
        """The comment on the innermost line of the program, for each finding."""
        return [self.marks(finding[key])[0] for finding in self.findings]
