"""--strict, SARIF, baselines, suppressions and filters."""

import json

from sandbox import EXIT, Sandbox, finding, frame

KERNEL = {"name": "_ZN2nn4reluIfEEvPT_"}


class Strict(Sandbox):
    def test_it_fails_on_warnings_and_on_gaps(self):
        self.assertEqual(self.check("--strict", "launches=3", EXIT), 0)
        self.assertEqual(self.check("--strict", {"type": "note", "text": "Capped.", "gap": False}), 0)
        self.assertIn("Capped.", self.err)
        self.assertEqual(self.check("--strict", finding(severity="warning")), 1)
        self.assertEqual(self.check("--strict", {"type": "tracer", "active": False}), 1)
        self.assertEqual(self.check("--strict --error-exitcode=7", {"type": "note", "text": "Not all was seen."}), 7)
        self.assertEqual(self.gpucheck("--strict", "true"), 1)
        self.assertIn("not enough for --strict: no GPU call was seen", self.err)

    def test_it_judges_saved_reports_too(self):
        self.assertEqual(self.check("--poison=off", EXIT), 0)
        self.assertEqual(self.gpucheck("report", "r.json"), 0)
        self.assertEqual(self.gpucheck("report", "r.json", "--strict"), 1)


class Sarif(Sandbox):
    def test_paths_are_relative_to_the_repository(self):
        source = self.write("src/my trâin.py", "a = 1\nb = {a}\n")
        stack = [frame(9, file="/elsewhere/x.py"), frame(2, file=source)]
        fault = finding(message="read {0} [a](b)", stack=stack, allocated_at=[frame(1, file=source)])
        self.check("--sarif=../r.sarif", fault, "count=3", cwd=self.root / "src")
        (run,) = self.saved("r.sarif")["runs"]
        (result,) = run["results"]
        self.assertEqual(
            result["locations"][0]["physicalLocation"],
            {
                "artifactLocation": {"uri": "src/my%20tr%C3%A2in.py", "uriBaseId": "SRCROOT"},
                "region": {"startLine": 2, "snippet": {"text": "b = {a}"}},
            },
        )
        self.assertEqual(result["relatedLocations"][0]["physicalLocation"]["region"]["startLine"], 1)
        self.assertEqual(run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"], "uninit-read")
        self.assertEqual((result["level"], result["occurrenceCount"]), ("error", 3))
        self.assertTrue(result["message"]["text"].startswith("read {{0}} [a] (b)."))

    def test_a_result_without_a_source_line_names_the_nearest_known_place(self):
        in_kernel = {"name": "relu", "offset": 16}
        self.check(
            "--sarif=r.sarif",
            finding(0, stack=[{"module": str(self.root / "build/app"), "offset": 7}]),
            finding(1, stack=[frame(0, file="cell.py")]),
            finding(2, kernel=in_kernel, allocated_at=[frame(3, file=self.root / "a.py")]) | {"stack": []},
            finding(3, kernel=in_kernel) | {"stack": []},
            finding(4, "leak", stack=[{"offset": 7}]),
            finding(5, "bad-free") | {"stack": []},
        )
        places = [result["locations"] for result in self.saved("r.sarif")["runs"][0]["results"]]
        self.assertEqual(
            [place["physicalLocation"]["artifactLocation"]["uri"] for (place,) in places],
            ["build/app", "cell.py", "a.py", "writer", "writer", "writer"],
        )
        self.assertEqual(places[3][0]["logicalLocations"], [{"fullyQualifiedName": "relu"}])


class Baseline(Sandbox):
    def faults_in(self, text, name="train.py", severity="error"):
        source = self.write(name, text)
        lines = [number for number, line in enumerate(text.splitlines(), 1) if "read(" in line]
        return [finding(id, severity=severity, stack=[frame(line, file=source)]) for id, line in enumerate(lines)]

    def setUp(self):
        super().setUp()
        self.check("--json=base.json", *self.faults_in("read(a)\nread(b, c)\n", severity="error"))

    def test_moved_and_reformatted_lines_are_not_new(self):
        moved = self.faults_in("\n\n  read( b,c )\r\n\nread(a)\n", "other/checkout/train.py")
        self.assertEqual(self.check("--baseline=base.json --sarif=r.sarif", *moved), 0)
        self.assertIn("no new findings, and 2 in the baseline", self.err)
        self.assertNotIn("error[", self.err)
        self.assertEqual({each["baselineState"] for each in self.saved("r.sarif")["runs"][0]["results"]}, {"unchanged"})

    def test_another_line_or_a_copy_of_a_known_one_is_new(self):
        self.assertEqual(self.check("--baseline=base.json", *self.faults_in("read(z)\nread(b, c)\n")), 1)
        self.assertEqual([each.get("in_baseline") for each in self.saved()["findings"]], [None, True])
        self.assertEqual(self.check("--baseline=base.json", *self.faults_in("read(a)\nread(a)\n")), 1)

    def test_a_warning_that_becomes_an_error_is_new(self):
        self.check("--json=base.json", *self.faults_in("read(a)\n", severity="warning"))
        self.assertEqual(self.check("--baseline=base.json", *self.faults_in("read(a)\n")), 1)

    def test_it_applies_to_saved_reports_whose_sources_are_gone(self):
        self.check("", *self.faults_in("\nread(a)\n"))
        (self.root / "train.py").unlink()
        self.assertEqual(self.gpucheck("report", "r.json", "--baseline=base.json"), 0)
        self.assertEqual(self.gpucheck("report", "r.json"), 1)
        self.assertIn("2 | read(a)", self.out)


class Suppressions(Sandbox):
    FAULT = finding(
        kernel=KERNEL,
        stack=[
            {"module": "/opt/lib/libfast.so.2", "offset": 16},
            frame(1, "call", "/env/site-packages/apex/optim.py"),
            frame(12, "app::Model<float>::forward(int) const", "/app/src/my model.cpp"),
            frame(30, "main", "/app/main.cpp"),
        ],
        allocated_at=[frame(3, "make_scratch")],
    )

    def hides(self, rule):
        self.write("a.supp", rule)
        status = self.check("--suppressions=a.supp", self.FAULT)
        self.assertIn(status, (0, 1), self.err)
        return status == 0

    def test_rules_match_by_check_function_kernel_file_and_library(self):
        for rule in (
            "uninit-read",
            "uninit-* function=forward",
            "* function=app::Model::for*",
            "* kernel=relu",
            "* kernel=_ZN2nn4relu*",
            '* file="src/my model.cpp:12" function=forward  # why',
            "* library=libfast.so",
            "* library=apex",
            "* file=./main.cpp allocated function=make_scratch",
            b"\xef\xbb\xbf# saved on Windows\r\n\r\n\tuninit-read  kernel=relu \r\n",
        ):
            self.assertTrue(self.hides(rule), rule)
        for rule in (
            "leak",
            "* function=ward",
            "* kernel=gelu",
            "* file=model.cpp",
            "* file=main.cpp:31",
            "* file=main.cpp function=forward",
            "* library=libfa",
            "* function=make_scratch",
            "* allocated function=main",
        ):
            self.assertFalse(self.hides(rule), rule)

    def test_each_rule_counts_what_it_hid(self):
        self.write("a.supp", "leak\n\nuninit-read kernel=relu\n")
        self.write("b.supp", "bad-free\n")
        self.assertEqual(self.check("--suppressions=a.supp --suppressions=b.supp", self.FAULT, "count=40"), 0)
        self.assertIn("Hidden by a.supp:3 (uninit-read kernel=relu): 40 occurrences.\n  2 suppressions hid", self.err)
        self.assertEqual([rule["count"] for rule in self.saved()["suppressed"]], [0, 40, 0])
        self.assertEqual(self.saved()["findings"], [])

    def test_generated_rules_are_added_once_and_hide_only_their_findings(self):
        path = self.write("a.supp", "# mine\nleak")
        for _ in range(2):
            self.assertEqual(self.check("--gen-suppressions=a.supp", self.FAULT), 1)
        self.assertEqual(
            path.read_text(),
            "# mine\nleak\n# read 4 bytes\nuninit-read kernel=nn::relu function=app::Model::forward "
            'file="my model.cpp:12" allocated function=make_scratch file=train.py:3\n',
        )
        self.assertEqual(self.check("--suppressions=a.supp", self.FAULT), 0)
        self.assertEqual(self.check("--suppressions=a.supp", finding(kernel=KERNEL)), 1)

    def test_the_first_rule_in_the_file_gets_the_count(self):
        rules = ["* function=main file=main.cpp:30", "* kernel=relu", "* function=for*", "uninit-read"]
        for turn in range(len(rules)):
            self.hides("\n".join(rules[turn:] + rules[:turn]))
            self.assertEqual([rule["count"] for rule in self.saved()["suppressed"]], [1, 0, 0, 0])


class ManyFindings(Sandbox):
    COUNT = 12_000

    def save(self, name, numbers):
        """A report whose findings share a function, and differ in the fault's line or the allocation's."""

        def line(number):
            return [frame(number, "a_step_of_training") | {"source": f"use(x{number})"}]

        self.check("", EXIT)
        findings = [finding(stack=line(1 + n // 100), allocated_at=line(1 + n % 100)) for n in numbers]
        self.write(name, json.dumps(self.saved() | {"findings": findings}))

    def test_their_baseline_and_their_rules_leave_only_the_new_one(self):
        self.save("old.json", range(self.COUNT))
        self.save("new.json", reversed(range(self.COUNT + 1)))
        self.assertEqual(self.gpucheck("report", "old.json", "--gen-suppressions=a.supp", "--log-file=/dev/null"), 1)
        self.assertGreater((self.root / "a.supp").stat().st_size, 1 << 20)
        for excuse in ("--baseline=old.json", "--suppressions=a.supp"):
            self.assertEqual(self.gpucheck("report", "new.json", excuse), 1, self.err)
            self.assertEqual(self.out.count("gpucheck: error["), 1)
            self.assertIn(f"use(x{1 + self.COUNT // 100})", self.out)


class Filters(Sandbox):
    def test_checks_and_kernels_can_be_left_out(self):
        faults = finding(0, kernel=KERNEL), finding(1, "bad-free")
        for flags, left in (
            ("--checks -bad-free", "uninit-read"),
            ("--checks=bad-free,leak", "bad-free"),
            ("--kernel-name kns=gemm", "bad-free"),
            ("--kernel-name-exclude=nn::relu --kernel-name-exclude=gemm", "bad-free"),
        ):
            self.check(flags, *faults)
            self.assertEqual([each["check"] for each in self.saved()["findings"]], [left], flags)
            self.assertIn("Hidden by", self.err)

    def test_the_log_file_takes_all_the_text(self):
        log = self.write("run.log", "old text\n")
        self.assertEqual(self.check("--log-file run.log", finding()), 1)
        self.assertEqual(self.err, "")
        self.assertRegex(log.read_text(), r"(?s)\Agpucheck: error\[uninit-read\].*gpucheck: 1 error")
