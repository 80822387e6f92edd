"""Bad reports and rules, and a disk or memory that fills up."""

import json
import os
import resource

from sandbox import WRITER, Sandbox, finding, steps


class Refusals(Sandbox):
    def refuses(self, cause, *arguments):
        self.assertEqual(self.gpucheck(*arguments), 125)
        self.assertIn(cause, self.err)
        self.assertEqual((self.err.count("\n"), self.out, os.listdir(self.temporary)), (1, "", []))

    def test_a_bad_report_is_named_with_its_line(self):
        self.check("", finding())
        text = (self.root / "r.json").read_text()

        def line_of(part):
            return text[: text.index(part)].count("\n") + 1

        count, check = line_of('"count"'), line_of('"check"')
        for content, cause in (
            (text[: text.index('"count"') + 4], f"{count}: not JSON: it ends too early"),
            (text.replace('"count": 1', '"count": 1;'), f"{count}: not JSON at ';,'"),
            (text.replace('"count": 1', '"count": "1"'), f"{count}: in findings[0].count, expected a whole number"),
            (text.replace("uninit-read", "odd"), f"{check}: in findings[0].check, unknown check 'odd'"),
            (text.replace('"version": 1', '"version": 2'), "2: in version, the format is version 2"),
            ('{"version": "2.1.0", "runs": []}', "1: this is not a report"),
            ("[]", "1: this is not a report"),
            ("\n", "1: the report is empty"),
            ("\n" + "[" * 10**6, "2: nested deeper than 32"),
            ("{" + ",".join(f'"{key}":0' for key in range(10**5)) + "}", "1: an object has more than 1024 keys"),
            (text.encode("utf-16"), "1: the file is UTF-16"),
        ):
            self.write("bad.json", content)
            self.refuses(f"bad.json:{cause}", "report", "r.json", "bad.json", "--html=r.html")
            self.refuses(f"bad.json:{cause}", "--baseline=bad.json", "echo", "ran")
        self.assertEqual(self.files(), ["bad.json", "r.json"])
        self.write("windows.json", "\ufeff" + text.replace("\n", "\r\n"))
        self.assertEqual(self.gpucheck("report", "windows.json"), 1)

    def test_a_report_that_cannot_be_read(self):
        os.truncate(self.write("huge.json", ""), 1 << 40)
        self.refuses("larger than this machine's memory", "report", "huge.json")
        self.assertEqual(self.execute("sh", "-c", 'yes | "$G" report /dev/stdin'), 125)
        self.assertIn("larger than the limit of 256 MiB for a pipe", self.err)
        self.refuses("'absent.json': No such file", "report", "absent.json")
        self.refuses("Is a directory", "report", ".git")
        self.refuses("no report to read", "report", "--strict")
        self.refuses("holds no timeline", "report", "a.json", "--timeline=t.json")

    def test_a_file_may_be_larger_than_a_pipe(self):
        self.write("a.supp", ("#" * 1023 + "\n") * (257 << 10) + "uninit-read\n")
        self.assertEqual(self.check("--suppressions=a.supp", finding()), 0, self.err)

    def test_a_mistyped_rule_is_named_with_its_line(self):
        for rule, cause in (
            ("uninit-raed", "unknown check 'uninit-raed'"),
            ("leak:malloc", "unknown check 'leak:malloc'"),
            ("function=f", "a rule starts with a check"),
            ("leak fun=f", "expected function="),
            ("leak function = f", "function needs a value"),
            ("leak file=a file=b", "file= is given twice"),
            ('leak file="a b', 'the quote " is never closed'),
            ("leak file=\u201ca\u201d", "use plain quotes"),
            ("leak allocated", "allocated needs"),
            ("*", "this rule would hide everything"),
            ('<?xml version="1.0"?>', "this is XML"),
        ):
            self.write("a.supp", f"# rules\r\n\r\n{rule}\r\n")
            self.refuses(f"a.supp:3: {cause}", "--suppressions=a.supp", "echo", "ran")
        self.refuses("/dev/zero:1: there is a zero byte", "--suppressions=/dev/zero", "echo", "ran")

    def test_no_input_is_overwritten(self):
        self.check("", finding())
        self.write("notes.txt", "my notes\n")
        before = {name: (self.root / name).read_bytes() for name in self.files()}
        self.refuses("named twice", "report", "r.json", "--json=./r.json")
        self.refuses("named twice", "--baseline=r.json", "--json=r.json", "true")
        self.refuses("named twice", "--html=x", "--log-file=x", "true")
        self.refuses("notes.txt:1: unknown check", "--gen-suppressions=notes.txt", "true")
        self.refuses("cannot write the report 'absent/%p.json'", "--json=absent/%p.json", "echo", "ran")
        self.refuses("cannot write the report 'absent/t.json'", "--timeline=absent/t.json", "echo", "ran")
        self.assertEqual({name: (self.root / name).read_bytes() for name in self.files()}, before)


class FullDisk(Sandbox):
    def test_the_last_whole_report_stays_and_the_finding_is_printed(self):
        def limit_files():
            resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

        # A frame takes more room in the report than in the journal.
        large = finding(1, "bad-free", stack=[{"offset": 1}] * 4000)
        self.assertEqual(self.check("", "fault", large, preexec_fn=limit_files), 125)
        self.assertIn("error[bad-free]", self.err)
        self.assertEqual(self.err.count("cannot write the report 'r.json': File too large"), 1)
        self.assertEqual((len(self.saved()["findings"]), self.files()), (1, ["r.json"]))

    def test_text_that_the_log_refuses_goes_to_standard_error(self):
        self.assertEqual(self.check("--log-file=/dev/full", finding()), 1)
        self.assertIn("error[uninit-read]", self.err)

    def test_a_journal_that_could_not_be_written_is_no_pass(self):
        self.assertEqual(self.check("", "errors=1"), 125)
        self.assertIn("found more than it could write", self.err)
        self.assertEqual(self.gpucheck("sh", "-c", "touch $GPUCHECK_JOURNAL/1.tally"), 125)
        self.assertIn("its findings were only printed", self.err)


class OutOfMemory(Sandbox):
    MESSAGE = "gpucheck: out of memory, so the report is incomplete\n"

    def setUp(self):
        super().setUp()
        # A million frames: 3 MB as text, and over 100 MB once they are read.
        self.large = finding(stack=[{}] * 10**6)
        self.write("record", json.dumps(self.large, separators=(",", ":")) + "\n")

    def with_memory(self, mib, *command):
        def limit():
            resource.setrlimit(resource.RLIMIT_AS, (mib << 20, mib << 20))

        self.assertEqual(self.execute(*command, preexec_fn=limit), 125, self.err)
        self.assertEqual(self.err, self.MESSAGE)

    def test_while_a_saved_report_is_read(self):
        self.check("", finding())
        self.write("large.json", json.dumps(self.saved() | {"findings": [self.large]}))
        for mib in range(24, 160, 16):  # Each runs out at another step.
            self.with_memory(mib, self.command, "report", "large.json")
        self.with_memory(64, self.command, "--baseline=large.json", "true")

    def test_during_a_run(self):
        self.with_memory(100, self.command, WRITER, "!cat record >>$GPUCHECK_JOURNAL/$PPID.journal")

    def test_a_linked_program_gets_the_status(self):
        folder = self.temporary / "run"
        folder.mkdir()
        self.environment["GPUCHECK_JOURNAL"] = str(folder)
        follow = '!"$G" follow $GPUCHECK_JOURNAL $PPID'
        self.with_memory(100, WRITER, follow, "!cat record >>$GPUCHECK_JOURNAL/$PPID.journal", "verdict")
        self.assertFalse(folder.exists())


class Privacy(Sandbox):
    def test_the_working_folder_is_the_users_alone(self):
        self.gpucheck(WRITER, *steps("!stat -c %a $GPUCHECK_JOURNAL"), umask=0)
        self.assertEqual((self.out, os.listdir(self.temporary)), ("700\n", []))

    def test_a_report_keeps_its_permissions(self):
        path = self.write("r.json", "")
        path.chmod(0o600)
        self.check("", finding())
        self.assertEqual((path.stat().st_mode & 0o777, len(self.saved()["findings"])), (0o600, 1))
