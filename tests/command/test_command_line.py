"""Which words are gpucheck's, and which the program's."""

import json
import sys

from sandbox import Sandbox

ECHO = sys.executable, "-c", "import json, sys; print(json.dumps(sys.argv[1:]))"


class Words(Sandbox):
    def options_from(self, *flags):
        self.assertEqual(self.gpucheck("--json", "r.json", "--fail-on=never", *flags, "true"), 0, self.err)
        return self.saved()["run"]["options"]

    def test_the_programs_words_reach_it_as_they_are(self):
        words = ["--json=", "--strict", "--", "-h", "--help", "--version", "[a,b]", "", "%%", "++", "report", "--a=b=c"]
        for before in ([], ["run"], ["--"], ["--strict=off", "--"], ["run", "--trace", "all"]):
            self.assertEqual(self.gpucheck(*before, *ECHO, *words), 0, self.err)
            self.assertEqual(json.loads(self.out), words)

    def test_values_may_be_empty_or_look_like_flags(self):
        self.environment["GPUCHECK_OPTIONS"] = "--html=r.html"
        self.assertEqual(self.options_from("--html=")["html"], "")
        for value in ("--x", "[a,b]", "kne=b"):
            self.assertEqual(self.options_from(f"--kernel-name={value}")["kernel-name"], value)
        self.assertEqual(self.options_from("--kernel-name", "-h")["kernel-name"], "-h")

    def test_the_last_of_a_switch_wins(self):
        self.assertEqual(self.options_from("--strict=off", "--strict")["strict"], "on")
        self.assertEqual(self.options_from("--strict", "--strict=off")["strict"], "off")

    def test_a_mistyped_flag_is_named(self):
        for words, cause in (
            (["--json", "--strict", "true"], "--json needs a value"),
            (["--json", "--", "true"], "--json needs a value"),
            (["--strict", "--html"], "--html needs a value"),
            (["--jason", "--help"], "unknown option '--jason'"),
            (["-html", "r.html", "true"], "unknown option '-html'"),
            (["report", "a.json", "--jason=r"], "unknown option '--jason'"),
            (["report", "--", "--strict"], "cannot read the report '--strict'"),
        ):
            self.assertEqual(self.gpucheck(*words), 125, words)
            self.assertIn(cause, self.err)

    def test_help_is_given_wherever_the_flags_are_ours(self):
        for words in (["-h"], ["--strict", "--help"], ["report", "a.json", "-h"], ["doctor", "-h"]):
            self.assertEqual(self.gpucheck(*words), 0, words)
            self.assertIn("Usage:", self.out)
