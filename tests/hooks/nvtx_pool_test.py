"""NVTX's memory extension, on the stand-in driver. Usage: nvtx_pool_test.py GPUCHECK SUBJECT OTHER_TOOL"""

import subprocess
import sys
import unittest

from reported import Reported

COMMAND, SUBJECT, OTHER_TOOL = sys.argv[1:4]


class NvtxPool(unittest.TestCase):
    def test_each_fault_is_found_and_no_correct_program_is(self) -> None:
        scenarios = subprocess.check_output([SUBJECT], text=True).splitlines()
        self.assertGreater(len(scenarios), 10)
        for name, *checks in map(str.split, scenarios):
            with self.subTest(name):
                fixed = Reported(COMMAND, SUBJECT, name, "fixed")
                self.assertEqual(fixed.checks, [], fixed.stderr)
                if checks:
                    self.assertEqual(Reported(COMMAND, SUBJECT, name, "faulty").checks, checks)

    def test_a_finding_is_about_the_named_block(self) -> None:
        run = Reported(COMMAND, SUBJECT, "overrun", "faulty")
        (finding,) = run.findings
        self.assertEqual((finding["buffer"]["name"], finding["buffer"]["bytes"]), ("weights", 400))
        self.assertNotIn("NVTX", run.notes)

    def test_the_summary_says_what_was_not_seen(self) -> None:
        self.assertIn("got no new poison", Reported(COMMAND, SUBJECT, "reset", "fixed").notes)
        self.assertIn("checked as that one block", Reported(COMMAND, SUBJECT, "heap_in_a_region", "fixed").notes)

    def test_another_tool_keeps_its_calls_and_its_handles(self) -> None:
        run = Reported(COMMAND, SUBJECT, "freed_by_handle", "faulty", NVTX_INJECTION64_PATH=OTHER_TOOL)
        self.assertEqual((run.checks, run.stdout), (["use-after-free"], "heap 7\nregion 101\n"))


unittest.main(argv=sys.argv[:1])
