"""What the summary says of RMM. Usage: rmm_test.py GPUCHECK WITH_LIBRARY WITH_TEMPLATES WITHOUT_POOL"""

import sys
import unittest

from reported import Reported

COMMAND, WITH_LIBRARY, WITH_TEMPLATES, WITHOUT_POOL = sys.argv[1:5]


class Rmm(unittest.TestCase):
    def test_a_pool_is_named_wherever_it_was_compiled(self) -> None:
        for program in (WITH_LIBRARY, WITH_TEMPLATES):
            with self.subTest(program):
                self.assertIn("pool of RMM was checked as whole blocks", Reported(COMMAND, program, "pool").notes)

    def test_the_default_resource_is_no_pool(self) -> None:
        for program in (WITH_LIBRARY, WITHOUT_POOL):
            with self.subTest(program):
                self.assertNotIn("RMM", Reported(COMMAND, program).notes)


unittest.main(argv=sys.argv[:1])
