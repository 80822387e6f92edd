"""gdb, CTest, man and the shells."""

from sandbox import EngineSandbox

# Types its argument and a tab into an interactive zsh, and prints the line that results.
ZSH_TAB = r"""
zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell 'fpath=(./zsh $fpath); autoload compinit; compinit -u -D; show() { print "<<$BUFFER>>"; }'
zpty -w shell "zle -N show; bindkey '^G' show"
zpty -w -n shell "$1"$'\t\C-g'
zpty -r shell line '*<<gpucheck*>>*'
print -r -- "${${line##*<<}%%>>*}"
"""


class OtherTools(EngineSandbox):
    def test_gdb_stops_at_the_first_error(self):
        gdb = ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-ex", "run", "-ex", "bt", "--args"]
        self.assertEqual(self.gpucheck("--stop-on-error", *gdb, *self.program("work.accumulate()")), 1, self.err)
        self.assertIn("received signal SIGTRAP", self.out)
        self.assertRegex(self.out, r"in accumulate \(\) at \S*device_work.cpp")

    def test_a_whole_ctest_suite_is_checked(self):
        python, script = self.program("work.accumulate()")
        self.write("CTestTestfile.cmake", f'add_test(one "{python}" "{script}")')
        self.assertEqual(self.gpucheck("ctest"), 1)
        self.assertIn("100% tests passed", self.out)
        self.assertIn("error[uninit-read]", self.err)

    def test_man_renders_the_manual_without_a_warning(self):
        self.assertEqual(self.execute("sh", "-c", "$G manual | man --warnings --local-file -"), 0)
        self.assertEqual(self.err, "")
        self.assertIn("--fail-on advice|warning|error|never", self.out)

    def test_fish_completes(self):
        for typed, word in (("--trace a", "all"), ("--stri", "--strict"), ("explain bad-c", "bad-copy")):
            self.execute("fish", "--no-config", "-c", f"$G completion fish | source; complete -C 'gpucheck {typed}'")
            self.assertEqual([line.split("\t")[0] for line in self.out.splitlines()], [word], self.err)

    def test_zsh_completes(self):
        self.gpucheck("completion", "zsh")
        self.write("zsh/_gpucheck", self.out)
        self.write("saved.json", "")
        for typed, rest in (("--trace=al", "l"), ("--stri", "ct"), ("explain bad-c", "opy"), ("report sa", "ved.json")):
            self.execute("zsh", "-f", "-c", ZSH_TAB, "zsh", f"gpucheck {typed}")
            self.assertEqual(self.out.strip(), f"gpucheck {typed}{rest}")
