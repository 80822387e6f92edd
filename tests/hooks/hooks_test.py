"""The CUDA hooks, on a stand-in driver. Usage: hooks_test.py GPUCHECK SUBJECT"""

import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

COMMAND, SUBJECT = sys.argv[1:3]


def findings_of(*arguments, options=()):
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        command = [COMMAND, "--trace=none", "--fail-on=never", f"--json={report}", *options, SUBJECT, *arguments]
        subprocess.run(command, check=True, capture_output=True, timeout=60)
        found = sorted(finding["check"] for finding in json.loads(report.read_text())["findings"])
        return [check for check in found if check != "idle-gpu"]  # the stand-in's work takes no time


class Hooks(unittest.TestCase):
    def test_each_fault_is_found_and_its_twin_is_not(self):
        scenarios = subprocess.check_output([SUBJECT], text=True).splitlines()
        self.assertGreater(len(scenarios), 20)
        for name, *checks in map(str.split, scenarios):
            with self.subTest(name):
                self.assertEqual(findings_of(name, "faulty"), checks)
                self.assertEqual(findings_of(name, "faulty", options=[f"--checks={checks[-1]}"]), checks[-1:])
                self.assertEqual(findings_of(name, "fixed"), [])


unittest.main(argv=sys.argv[:1])
