"""Opens what users stored with each release, as README.md lists it."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
API = HERE.parents[1] / "sanitizer/include"
CHECKS = ["uninit-read", "use-after-free", "bad-free"]


class Releases(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.scratch = Path(scratch.name)

    def stored(self, name):
        paths = sorted(HERE.glob(f"*/{name}"))
        self.assertTrue(paths, name)
        return paths

    def call(self, *command, status=0):
        done = subprocess.run(command, cwd=self.scratch, capture_output=True, text=True, timeout=120)
        self.assertEqual(done.returncode, status, f"{command}\n{done.stdout}{done.stderr}")
        return done.stdout


class Reports(Releases):
    def gpucheck(self, subcommand, *arguments, status=0):
        self.call(os.environ["GPUCHECK_COMMAND"], subcommand, "--json=r.json", *arguments, status=status)
        return json.loads((self.scratch / "r.json").read_text())

    def program_beside(self, path):
        self.call(os.environ["CC"], "-g", f"-I{API}", path.with_name("faults.c"), "-ldl", "-o", "faults")
        return "./faults"

    def test_a_report_opens_and_loses_nothing(self):
        for path in self.stored("report.json"):
            findings = self.gpucheck("report", path, "--html=r.html", "--sarif=r.sarif", status=1)["findings"]
            self.assertEqual([each["check"] for each in findings], CHECKS)
            for now, then in zip(findings, json.loads(path.read_text())["findings"]):
                self.assertEqual({key: now.get(key) for key in then}, then)

    def test_a_report_excuses_its_program(self):
        for path in self.stored("report.json"):
            findings = self.gpucheck("run", f"--baseline={path}", self.program_beside(path))["findings"]
            self.assertEqual([each["check"] for each in findings if each.get("in_baseline")], CHECKS)

    def test_rules_hide_their_programs_faults(self):
        for path in self.stored("rules.txt"):
            report = self.gpucheck("run", f"--suppressions={path}", self.program_beside(path))
            self.assertEqual(report["findings"], [])
            self.assertEqual([rule["count"] for rule in report["suppressed"]], [1, 1, 1])


class Checkpoints(Releases):
    def test_a_model_predicts_what_it_did(self):
        for path in self.stored("houses.safetensors"):
            tabular = os.environ["GPUCHECK_TABULAR"]
            heading, *now = self.call(tabular, path.with_suffix(".csv"), "--model", path, "--device", "cpu").split()
            old_heading, *then = path.with_name("predictions.csv").read_text().split()
            self.assertEqual((heading, len(now)), (old_heading, len(then)))
            # OpenBLAS picks its kernels by processor, and they round differently.
            for ours, theirs in zip(now, then):
                self.assertAlmostEqual(float(ours), float(theirs), delta=1e-5 * abs(float(theirs)))


unittest.main(verbosity=2)
