"""What the command and the real engine do together."""

import signal

from sandbox import EngineSandbox


class Together(EngineSandbox):
    def test_the_first_error_that_counts_stops_the_program(self):
        program = self.program("work.last_value(512)\nprint('warned', flush=True)\nwork.accumulate()\nprint('end')")
        self.assertEqual(self.gpucheck("--stop-on-error", "--json=r.json", *program), 128 + signal.SIGTRAP)
        self.assertEqual(self.out, "warned\n")
        self.assertIn("error[uninit-read]", self.err)
        self.write("a.supp", "uninit-read function=accumulate\n")
        for excuse in ("--suppressions=a.supp", "--baseline=r.json"):
            self.assertEqual(self.gpucheck("--stop-on-error", excuse, *program), 0, self.err)
            self.assertEqual(self.out, "warned\nend\n")

    def test_a_suppressed_allocation_site_is_not_poisoned(self):
        program = self.program("def spared():\n    return work.last_value(512)\nprint(spared(), work.last_value(512))")
        self.write("a.supp", "uninit-* allocated function=spared\n")
        self.gpucheck("--suppressions=a.supp", "--json=r.json", *program)
        self.assertEqual(self.out, "0.0 nan\n")
        self.assertEqual([each["count"] for each in self.saved()["findings"]], [1])
        self.assertEqual(self.saved()["suppressed"][0]["spared_sites"], 1)

    def test_a_correct_program_passes_a_strict_run_and_leaves_its_records(self):
        program = ["env", "PART=a", "RANK=5", *self.program("work.last_value(1024)")]
        self.assertEqual(self.gpucheck("--strict", "--json=%q{PART}.json", "--timeline=t.json", *program), 0, self.err)
        report = self.saved("a.json")
        self.assertEqual(report["coverage"]["ranks"], [5])
        (site,) = report["residency"]["pageable_downloads"]["sites"]
        self.assertEqual((site["bytes"], site["frame"]["source"]), (4096, "return download(values, stream).back();"))
        (download,) = (event for event in self.saved("t.json")["traceEvents"] if event["name"] == "download")
        self.assertEqual(download["args"]["bytes"], 4096)
        self.assertIn("device_work.cpp:", download["args"]["at"])

    def test_ranks_that_cannot_reach_the_folder_report_for_themselves(self):
        elsewhere = ["env", "GPUCHECK_JOURNAL=/absent/gpucheck-XXXXXX"]
        self.assertEqual(self.gpucheck("--json=r.json", *elsewhere, *self.program("work.accumulate()")), 1, self.err)
        (own,) = (name for name in self.files() if name.startswith("r.") and name != "r.json")
        self.assertEqual([each["check"] for each in self.saved(own)["findings"]], ["uninit-read"])
