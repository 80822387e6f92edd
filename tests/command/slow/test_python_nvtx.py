"""Ranges from Python's nvtx package, which began to ask whether a domain is enabled with 0.2.12."""

import subprocess
import sys

from sandbox import EngineSandbox

PROGRAM = """
import nvtx
with nvtx.annotate("epoch"), nvtx.annotate("step", domain="app"):
    work.accumulate()
started = nvtx.start_range("fetch")
work.last_value(512)
nvtx.end_range(started)
"""


class Releases(EngineSandbox):
    def test_findings_name_the_ranges(self):
        for release in ("nvtx==0.2.11", "nvtx==0.2.12", "nvtx"):
            folder = self.environment["PYTHONPATH"] = str(self.root / release)
            subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--target", folder, release], check=True)
            self.gpucheck("--json=r.json", *self.program(PROGRAM))
            ranges = [each.get("ranges") for each in self.saved()["findings"]]
            self.assertEqual(ranges, [["epoch", "step"], ["fetch"]], release)
