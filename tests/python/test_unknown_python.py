"""For a Python whose frames gpucheck cannot read."""

import unittest

from checked import Run


class UnknownPython(unittest.TestCase):
    def test_only_the_frames_are_lost(self):
        run = Run("""
            from emulated import Buffer
            Buffer().download()
        """)
        (finding,) = run.findings
        self.assertEqual((run.status, finding["check"], run.marks(finding["stack"])), (0, "uninit-download", []))
        self.assertEqual(run.stderr.count("Stacks have no Python frames"), 1, run.stderr)

    def test_nothing_is_said_without_a_device(self):
        run = Run("print(6 * 7)")
        self.assertEqual((run.status, run.stdout, run.report["coverage"]["notes"]), (0, "42\n", []))
