"""The pytest plugin."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
import unittest
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

from checked import ENVIRONMENT, GPUCHECK

PLUGIN_FOLDER = Path(__file__).resolve().parents[2] / "tools/pytest"

SUITE = """
    import subprocess, sys, threading, unittest
    import pytest
    import emulated

    def free_twice():
        buffer = emulated.Buffer()
        emulated.api.freeing(buffer.address, None)

    @pytest.fixture
    def faulty_fixture():
        yield
        free_twice()

    @pytest.mark.parametrize("name", ["first", "clean", "<b>ø & \\udc80"])
    def test_same_line(name):
        if name != "clean":
            free_twice()

    def test_fixture(faulty_fixture):
        pass

    def test_also_wrong():
        free_twice()
        assert 1 + 1 == 3

    def test_skips():
        free_twice()
        pytest.skip()

    @pytest.mark.xfail(strict=True)
    def test_known():
        free_twice()

    def test_thread():
        thread = threading.Thread(target=free_twice)
        thread.start()
        thread.join()

    def test_child():
        subprocess.run([sys.executable, "-c", "import test_suite; test_suite.free_twice()"], check=True)

    def test_warning():
        emulated.Buffer().download()

    class TestOldStyle(unittest.TestCase):
        def test_method(self):
            free_twice()
"""


@unittest.skipUnless(find_spec("pytest") and find_spec("xdist"), "no pytest")
class Plugin(unittest.TestCase):
    def run_suite(self, options=(), arguments=(), suite=SUITE, command=(GPUCHECK,)):
        """Gives how each test ended, and with what text, by its name in the JUnit file."""
        folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, folder)
        (folder / "test_suite.py").write_text(textwrap.dedent(suite), encoding="utf-8")
        (folder / "rules").write_text("bad-free function=test_same_line\n")
        environment = ENVIRONMENT | {"PYTHONPATH": f"{PLUGIN_FOLDER}{os.pathsep}{ENVIRONMENT['PYTHONPATH']}"}
        pytest = [sys.executable, "-B", "-m", "pytest", "-p", "gpucheck_pytest", "--junitxml=junit.xml", *arguments]
        self.ended = subprocess.run(
            [*command, *options, *pytest], cwd=folder, env=environment, capture_output=True, text=True, timeout=120
        )
        self.folder = folder
        cases = ElementTree.parse(folder / "junit.xml").iter("testcase")
        return {case.get("name"): (case[0].tag, case[0].text) if len(case) else ("passed", "") for case in cases}

    def test_a_finding_fails_the_test_that_caused_it(self):
        for arguments in [], ["-n", "2"]:
            with self.subTest(arguments):
                cases = self.run_suite(["--json=report.json"], arguments)
                odd = next(name for name in cases if "<b>" in name)
                expected = dict.fromkeys(cases, "failure") | {
                    "test_same_line[clean]": "passed",
                    "test_warning": "passed",
                    "test_fixture": "error",
                    "test_known": "skipped",
                }
                self.assertEqual(len(cases), 11)
                self.assertEqual({name: outcome for name, (outcome, _) in cases.items()}, expected)
                for name in "test_same_line[first]", odd, "test_fixture", "test_also_wrong", "test_child":
                    self.assertIn("a buffer was freed twice", cases[name][1])
                    self.assertIn(f"in test test_suite.py::{name}", cases[name][1])
                self.assertIn("assert (1 + 1) == 3", cases["test_also_wrong"][1])
                findings = json.loads((self.folder / "report.json").read_text())["findings"]
                self.assertIn("test_suite.py::test_thread", [finding.get("test") for finding in findings])

    def test_what_does_not_fail_the_run_fails_no_test(self):
        cases = self.run_suite(["--suppressions=rules", "--fail-on=warning"], ["-k", "same_line or warning"])
        self.assertEqual([name for name, (outcome, _) in cases.items() if outcome != "passed"], ["test_warning"])
        cases = self.run_suite(["--fail-on=never"], ["-k", "same_line"])
        self.assertEqual({outcome for outcome, _ in cases.values()}, {"passed"})

    def test_without_gpucheck_it_does_nothing(self):
        suite = "import os\ndef test_plain(): assert 'GPUCHECK_TEST' not in os.environ"
        cases = self.run_suite(suite=suite, command=())
        self.assertEqual((self.ended.returncode, cases), (0, {"test_plain": ("passed", "")}))
