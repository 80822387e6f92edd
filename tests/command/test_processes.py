"""A report for each process, and merging them."""

import json
import socket

from sandbox import EXIT, Sandbox, finding, frame, steps

# A launcher of four ranks, of which all but rank 2 hit the same fault.
LAUNCHER = ["sh", "-c", 'for r in 0 1 3; do RANK=$r $1 $W "$2" & done; RANK=2 $1 $W; wait', "sh"]


class Ranks(Sandbox):
    def check_merged(self, *files):
        self.assertEqual(self.gpucheck("report", *files, "--json", "all.json"), 1)
        self.assertIn("error[uninit-read] at /app/train.py:10, 3 times on ranks 0-1, 3\n", self.out)
        self.assertIn("from 4 processes, on ranks 0-3\n", self.out)
        (merged,) = self.saved("all.json")["findings"]
        self.assertEqual(sorted(process["rank"] for process in merged["processes"]), [0, 1, 3])

    def test_outside_the_launcher(self):
        self.gpucheck("--json=r.%q{RANK}.json", "--sarif=%q{RANK}/r.sarif", *LAUNCHER, "", *steps(finding()))
        names = [f"r.{rank}.json" for rank in range(4)]
        self.assertEqual(self.files(), [f"{rank}/r.sarif" for rank in range(4)] + names)
        self.assertEqual([len(self.saved(name)["findings"]) for name in names], [1, 1, 0, 1])
        self.assertEqual(self.err.count("gpucheck: error["), 1)
        self.check_merged(*names, "./r.0.json")

    def test_inside_the_launcher(self):
        self.execute(*LAUNCHER, f"{self.command} --json=r.%p.json", *steps(finding()))
        self.assertEqual(len(self.files()), 4)
        self.check_merged(*self.files())

    def test_a_path_is_written_even_if_no_process_uses_a_gpu(self):
        self.gpucheck("--json=50%-%%p-%q{UNSET}.json", "true")
        self.assertEqual(self.files(), ["50%-%p-.json"])

    def test_an_inner_gpucheck_leaves_the_outer_ones_files_alone(self):
        self.gpucheck("--html=outer.%p.html", self.command, "--json=inner.json", "true")
        self.assertEqual(len(self.files()), 2)

    def test_a_rank_on_another_node_gets_a_path_of_its_own(self):
        self.environment |= {"GPUCHECK_OPTIONS": "--json=r.json"}
        script = 'mkdir j; echo $$; GPUCHECK_JOURNAL=/absent $G follow j $$ && GPUCHECK_JOURNAL=j exec $W "$@"'
        self.assertEqual(self.execute("sh", "-c", script, "sh", *steps(finding(), EXIT, "verdict")), 1)
        self.assertEqual(self.files(), [f"r.{socket.gethostname()}-{self.out.strip()}.json"])


class Merging(Sandbox):
    def test_a_thousand_reports_from_many_machines_and_checkouts(self):
        self.check("", finding(stack=[frame(10, file=self.root / "train.py")]), "count=2", "launches=5", EXIT)
        report = self.saved()
        for rank in range(1000):
            report["run"]["root"] = f"/builds/{rank % 7}"
            report["findings"][0]["stack"][0]["file"] = f"/builds/{rank % 7}/train.py"
            report["findings"][0]["stack"][0]["compiled_from"] = [frame(3, file=f"/builds/{rank % 7}/model.py")]
            report["findings"][0]["processes"] = [{"pid": 9, "program": "train", "host": f"n{rank}", "rank": rank}]
            self.write(f"{rank}.json", json.dumps(report))
        self.gpucheck("report", "--json=all.json", *(f"{rank}.json" for rank in range(1000)))
        self.assertIn("train.py:10, 2,000 times on ranks 0-999\n", self.out)
        self.assertEqual(self.saved("all.json")["coverage"]["launches"], 5000)

        report["findings"][0]["stack"][0]["line"] = 11
        self.write("other.json", json.dumps(report))
        self.gpucheck("report", "--json=both.json", "0.json", "other.json")
        origins = [each["stack"][0]["compiled_from"][0]["file"] for each in self.saved("both.json")["findings"]]
        self.assertEqual(origins, ["/builds/0/model.py"] * 2)

    def test_one_report_prints_as_its_run_did(self):
        self.check("", finding(notes=["A note."], allocated_at=[frame(2)]), {"type": "note", "text": "A gap."}, "kill")
        live = self.err
        self.gpucheck("report", "r.json", "--json=again.json")
        self.assertEqual(self.out, live)
        self.assertEqual(self.saved("again.json"), self.saved())

    def test_a_report_from_before_ranks_and_residency_still_reads(self):
        first = {"version": 1, "tool": {"name": "gpucheck"}, "run": {"state": "exited"}, "coverage": {}, "later": [1]}
        self.write("old.json", json.dumps(first | {"findings": [finding()]}))
        self.assertEqual(self.gpucheck("report", "old.json", "--html=/dev/stdout"), 1)
        self.assertTrue(self.out.startswith("<!DOCTYPE html>") and self.out.endswith("</html>\n"))
