"""Runs the real command in a scratch folder, on journals that the test spells out; see journal_writer.cpp."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

COMMAND = Path(os.environ["GPUCHECK_COMMAND"])
FIXTURES = Path(os.environ["GPUCHECK_FIXTURES"])
WRITER = FIXTURES / "journal_writer_pie"
EXIT = {"type": "exit", "status": 0}


def frame(line, function="step", file="/app/train.py"):
    return {"function": function, "file": str(file), "line": line}


def finding(id=0, check="uninit-read", severity="error", message="read 4 bytes", stack=None, **more):
    stack = stack or [frame(10 + id)]
    return dict(type="finding", id=id, check=check, severity=severity, message=message, stack=stack, **more)


def advice(line, seconds, share, check="redundant-transfer"):
    cost = {"calls": 10, "bytes": 1 << 30, "seconds": seconds, "share": share}
    return finding(0, check, "advice", "sent the same bytes 10 times", [frame(line)], count=10, cost=cost)


def steps(*records):
    return [json.dumps(record) if isinstance(record, dict) else record for record in records]


class Sandbox(unittest.TestCase):
    def setUp(self):
        folder = Path(tempfile.mkdtemp()).resolve()
        self.addCleanup(shutil.rmtree, folder)
        self.root, self.temporary = folder / "my répo", folder / "tmp"
        for path in (self.root / ".git", self.temporary, folder / "bin", folder / "lib"):
            path.mkdir(parents=True)
        self.command = shutil.copy(COMMAND, folder / "bin")
        shutil.copy(FIXTURES / "libsilent_engine.so", folder / "lib/libgpucheck.so")
        inherited = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
        self.environment = inherited | {"TMPDIR": str(self.temporary), "G": self.command, "W": str(WRITER)}

    def execute(self, *command, **options):
        options = {"cwd": self.root, "env": self.environment, "timeout": 120} | options
        ended = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", **options)
        self.out, self.err = ended.stdout, ended.stderr
        return ended.returncode

    def gpucheck(self, *arguments, **options):
        return self.execute(self.command, *arguments, **options)

    def check(self, flags, *records, **options):
        """Runs the writer under gpucheck, which also saves r.json. Returns the exit status."""
        return self.gpucheck("--json=r.json", *flags.split(), WRITER, *steps(*records), **options)

    def saved(self, name="r.json"):
        return json.loads((self.root / name).read_text(encoding="utf-8"))

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def files(self):
        return sorted(str(path.relative_to(self.root)) for path in self.root.rglob("*") if path.is_file())


class EngineSandbox(Sandbox):
    """The same, with the real engine."""

    def setUp(self):
        super().setUp()
        self.command = self.environment["G"] = str(COMMAND)
        self.environment["OPENBLAS_NUM_THREADS"] = "1"

    def program(self, body):
        """The command for a Python program in which `work` is device_work.cpp."""
        start = f"import ctypes\nwork = ctypes.CDLL({str(FIXTURES / 'libdevice_work.so')!r})\n"
        start += "work.last_value.restype = ctypes.c_float\n"
        return [sys.executable, self.write("program.py", start + body)]
