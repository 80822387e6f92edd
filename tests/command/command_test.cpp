// The real command, driven from a shell as a user would.
#include <sys/wait.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "support.hpp"

using namespace command_tests;

namespace {

namespace fs = std::filesystem;

// A scratch folder with the command installed in it, under a path that LD_PRELOAD cannot hold.
class Sandbox {
 public:
  Sandbox() {
    std::string name = fs::temp_directory_path() / "command-test-XXXXXX";
    REQUIRE(mkdtemp(name.data()));
    root = name;
    for (const char* folder : {"my tools:é/bin", "my tools:é/lib", "path", "tmp"})
      fs::create_directories(root / folder);
    fs::copy_file(COMMAND_PATH, root / "my tools:é/bin/gpucheck");
    fs::copy_file(FIXTURE_DIR "/libsilent_engine.so", root / "my tools:é/lib/libgpucheck.so");
    fs::create_symlink(root / "my tools:é/bin/gpucheck", root / "path/gpucheck");
  }
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  ~Sandbox() { fs::remove_all(root); }

  // Runs a bash script, in which $W is the journal writer and `await FILE` waits for a file. Returns its status.
  int shell(const std::string& script) {
    std::ofstream(root / "script") << "export PATH=$PWD/path:$PATH TMPDIR=$PWD/tmp F='" FIXTURE_DIR "'\n"
                                   << "export W=$F/journal_writer_pie; unset GPUCHECK_OPTIONS NO_COLOR\n"
                                   << "await() { until [ -e $1 ]; do sleep 0.01; done; }\n"
                                   << script << '\n';
    const int status = std::system(("cd '" + root.string() + "' && bash script >out 2>err </dev/null").c_str());
    out = read_file(root / "out");
    err = read_file(root / "err");
    UNSCOPED_INFO(script << '\n' << err);
    return WEXITSTATUS(status);
  }

  nlohmann::json saved(const char* name = "r.json") const { return nlohmann::json::parse(read_file(root / name)); }

  void check_refusal(const std::string& script, int status, const std::string& cause) {
    CHECK(shell(script) == status);
    CAPTURE(script, err);
    CHECK(has(err, cause));
    CHECK(std::ranges::count(err, '\n') == 1);
    CHECK(out.empty());
    CHECK(fs::is_empty(root / "tmp"));
  }

  fs::path root;
  std::string out;
  std::string err;
};

const std::string kWarningStep = R"( '{"type":"finding","id":1,"check":"leak","severity":"warning","message":"m"}' )";
const std::string kHeldStep =
    R"( '{"type":"finding","id":2,"held":true,"check":"cuda-error","severity":"error","message":"m"}' )";
const std::string kExitStep = R"( '{"type":"exit","status":0}' )";

}  // namespace

TEST_CASE_METHOD(Sandbox, "A finding names its function, its line and its inlined callers", "[command]") {
  const std::string build = GENERATE("pie", "fixed");
  REQUIRE(shell("gpucheck --json r.json $F/journal_writer_" + build + " fault count=1000000") == 1);
  const auto finding = saved()["findings"].at(0);
  CHECK(finding["count"] == 1000000);
  const auto& stack = finding["stack"];
  REQUIRE(stack.size() == 2);
  CHECK(has(stack[0]["function"], "inlined_helper"));
  CHECK(stack[0]["line"] == marked_line("journal_writer.cpp", "inner"));
  CHECK(stack[0]["inlined"] == true);
  CHECK(has(stack[1]["function"], "(anonymous namespace)::faulty_step("));
  CHECK(stack[1]["line"] == marked_line("journal_writer.cpp", "outer"));
  CHECK(has(err, "| report_caller(journal);"));
  CHECK(has(err, "1,000,000 times"));
  CHECK(has(err, "--poison=off"));
  CHECK(fs::is_empty(root / "tmp"));
}

TEST_CASE_METHOD(Sandbox, "A stripped program gets an offset and a hint", "[command]") {
  REQUIRE(shell("gpucheck $F/journal_writer_stripped fault") == 1);
  CHECK(has(err, "#0 journal_writer_stripped+0x"));
  CHECK(has(err, "with -g"));
}

TEST_CASE_METHOD(Sandbox, "A module that is gone, damaged or no binary gets no names", "[command]") {
  const std::string module = GENERATE("gone", "cut", "script", "tmp");
  REQUIRE(shell(R"(head -c 3000 $W >cut; gpucheck --json r.json $W '{"type":"finding","id":0,"check":"leak",)"
                R"("severity":"error","message":"m","stack":[{"offset":200000,"module":")" +
                module + R"("}]}')") == 1);
  CHECK(saved()["findings"].at(0)["stack"] == nlohmann::json::array({{{"module", module}, {"offset", "0x30d40"}}}));
}

TEST_CASE_METHOD(Sandbox, "One line's fault in several programs is one finding", "[command]") {
  shell("gpucheck --json r.json sh -c '$W fault count=3 launches=5 & $F/journal_writer_fixed fault launches=2; wait'");
  const auto report = saved();
  REQUIRE(report["findings"].size() == 1);
  CHECK(report["findings"][0]["count"] == 4);
  CHECK(report["findings"][0]["processes"].size() == 2);
  CHECK(report["coverage"]["launches_traced"] == 7);
  CHECK(report["coverage"]["errors"] == 1);
}

TEST_CASE_METHOD(Sandbox, "The exit status is the program's, and then the findings'", "[command]") {
  CHECK(shell("gpucheck run -- $W") == 0);
  CHECK(shell("gpucheck sh -c '$W fault; exit 7'") == 7);
  CHECK(shell("gpucheck $W fault kill") == 137);
  CHECK(shell("gpucheck $W" + kWarningStep) == 0);
  CHECK(shell("gpucheck --fail-on warning --error-exitcode=9 $W" + kWarningStep) == 9);
  CHECK(shell("GPUCHECK_OPTIONS=--fail-on=never gpucheck $W fault") == 0);
  CHECK(shell("GPUCHECK_OPTIONS=--fail-on=never gpucheck --fail-on=error $W fault") == 1);
  CHECK(shell("mkdir d; gpucheck --json d/r.json rm -r d") == 125);
}

TEST_CASE_METHOD(Sandbox, "A held finding is reported unless the program recovers", "[command]") {
  const std::string withdraw = R"( '{"type":"withdraw","id":2}' )";
  const std::string release = R"( '{"type":"release","id":2}' )";
  CHECK(shell("gpucheck $W" + kHeldStep) == 1);
  CHECK(shell("gpucheck $W" + kHeldStep + kExitStep) == 0);
  CHECK(shell("gpucheck $W" + kHeldStep + withdraw) == 0);
  CHECK(shell("gpucheck $W" + kHeldStep + withdraw + release + kExitStep) == 1);
}

TEST_CASE_METHOD(Sandbox, "A finding is printed and saved before the program goes on", "[command]") {
  REQUIRE(shell("gpucheck --json r.json $W '!cp r.json 0.json' fault '!cp r.json 1.json; cp err seen' torn kill") ==
          137);
  CHECK(saved("0.json")["findings"].empty());
  CHECK(saved("1.json")["findings"].size() == 1);
  CHECK(saved("1.json")["run"]["state"] == "running");
  CHECK(has(read_file(root / "seen"), "error[uninit-read]"));
  CHECK(saved()["run"]["signal"] == 9);
  CHECK(has(err, "its last line is incomplete"));
}

TEST_CASE_METHOD(Sandbox, "A child that outlives the program is mentioned, and does not wait for us", "[command]") {
  CHECK(shell(R"script(mkfifo ready go done
                       gpucheck sh -c '$W "!echo >ready; cat go" fault "!echo >done" & cat ready'
                       echo >go; cat done)script") == 0);
  CHECK(has(err, "outlived the program"));
}

TEST_CASE_METHOD(Sandbox, "The program keeps its arguments, streams and preloads", "[command]") {
  CHECK(shell("echo in | gpucheck sh -c 'cat; printf [%s] \"$@\"' sh --help '' -- --json") == 0);
  CHECK(out == "in\n[--help][][--][--json]");
  CHECK(err == "gpucheck: nothing was checked: no GPU call was seen\n");
  shell("LD_PRELOAD=libm.so.6 gpucheck --trace all printenv LD_PRELOAD GPUCHECK_OPTIONS");
  CHECK(out.ends_with("/libgpucheck.so:libm.so.6\n--trace=all\n"));
  CHECK(shell("ls /proc/self/fd >native; gpucheck ls /proc/self/fd | cmp - native") == 0);
  CHECK(shell("echo 'exit 4' >plain; chmod +x plain; gpucheck ./plain") == 4);
  CHECK(shell("gpucheck --json /dev/stdout $W fault") == 1);
  CHECK(saved("out")["findings"].size() == 1);
}

TEST_CASE_METHOD(Sandbox, "Bad input gets one line, before the program runs", "[command]") {
  check_refusal("gpucheck", 125, "no program");
  check_refusal("gpucheck --jason=r echo ran", 125, "unknown option '--jason'");
  check_refusal("gpucheck --trace echo ran", 125, "first, all or none, not 'echo'");
  check_refusal("gpucheck --json", 125, "needs a value");
  check_refusal("GPUCHECK_OPTIONS=--trace=x gpucheck echo ran", 125, "in GPUCHECK_OPTIONS");
  check_refusal("gpucheck --json absent/r.json echo ran", 125, "cannot write the report 'absent/r.json'");
  check_refusal("gpucheck --json tmp echo ran", 125, "Is a directory");
  check_refusal("mkfifo pipe; gpucheck --json pipe echo ran", 125, "reader first");
  check_refusal("gpucheck ./absent", 127, "does not exist");
  check_refusal("touch my-train; gpucheck my-train", 127, "write ./my-train");
  check_refusal("gpucheck ./script", 126, "is not executable");
  check_refusal("gpucheck ./tmp", 126, "is a folder");
  check_refusal("gpucheck $F/static_program", 126, "statically linked");
  check_refusal("head -c 70 $W >s; chmod +x s; gpucheck ./s", 126, "truncated");
  check_refusal("cp $F/static_program p; echo '#!./p' >s; gpucheck ./s", 126, "interpreter './p' is statically");
  check_refusal("echo '#!/usr/bin/env ./p' >s; gpucheck ./s", 126, "statically linked");
  check_refusal("echo '#!./absent' >s; gpucheck ./s", 127, "interpreter './absent' does not exist");
  check_refusal("printf '#!/bin/sh\\r\\n' >s; gpucheck ./s", 126, "Windows line ends");
  check_refusal("echo '#!./s' >s; gpucheck ./s", 126, "too long");
  if (getuid() == 0 && shell("cp $(which id) id; chown 1 id; chmod u+s id; [ $(./id -u) = 1 ]") == 0) {
    check_refusal("gpucheck ./id", 126, "setuid");
  }
  check_refusal("rm my*/lib/*; gpucheck echo ran", 125, "cannot read the engine");
}

TEST_CASE_METHOD(Sandbox, "Help lists the options, even when those in the environment are bad", "[command]") {
  CHECK(shell("GPUCHECK_OPTIONS=bad gpucheck --help") == 0);
  CHECK(has(out, "--trace first|all|none  (default: first)"));
}

TEST_CASE_METHOD(Sandbox, "Colour is for terminals", "[command]") {
  const auto colored = [&](const std::string& script) { return shell(script) == 0 && has(out + err, "\x1b["); };
  CHECK(!colored("gpucheck $W"));
  CHECK(colored("gpucheck --color=always $W"));
  CHECK(colored("TERM=xterm script -qec 'gpucheck $W' /dev/null"));
  CHECK(!colored("TERM=xterm NO_COLOR=1 script -qec 'gpucheck $W' /dev/null"));
}

TEST_CASE_METHOD(Sandbox, "A linked program gets its report and its verdict", "[command]") {
  const std::string linked =
      R"(mkdir tmp/j; export GPUCHECK_JOURNAL=tmp/j GPUCHECK_OPTIONS='--json r.json --error-exitcode 5'
                                sh -c 'gpucheck follow tmp/j $$ && exec $W "$@"' sh fault )";
  CHECK(shell(linked + kExitStep + "verdict") == 5);
  CHECK(has(err, "gpucheck: 1 error"));
  CHECK(saved()["run"]["state"] == "exited");
  CHECK(fs::is_empty(root / "tmp"));

  shell(linked + kHeldStep + "kill 2>&1 | cat");
  CHECK(has(out, "gpucheck: 2 errors"));
  CHECK(saved()["run"]["state"] == "vanished");
  CHECK(fs::is_empty(root / "tmp"));
}

TEST_CASE_METHOD(Sandbox, "A signal to gpucheck reaches the program", "[signals]") {
  CHECK(shell("gpucheck sh -c '$W fault; touch ready; exec sleep 600' & await ready; kill -TERM $!; wait $!") == 143);
  CHECK(has(err, "killed by signal 15"));
  CHECK(fs::is_empty(root / "tmp"));
}

TEST_CASE_METHOD(Sandbox, "A signal arrives once, whether sent to gpucheck or to its group", "[signals]") {
  const std::string target = GENERATE("$!", "-$!");
  CHECK(shell("set -m; gpucheck $F/signal_counter & await ready; kill -RTMIN " + target +
              "; kill -RTMIN+1 $!; wait $!") == 1);
}

TEST_CASE_METHOD(Sandbox, "The program inherits ignored and blocked signals as they were", "[signals]") {
  CHECK(shell("trap '' HUP; grep -E '^Sig(Blk|Ign)' /proc/self/status >native\n"
              "gpucheck grep -E '^Sig(Blk|Ign)' /proc/self/status >checked; cmp native checked") == 0);
  CHECK(shell("env --ignore-signal=CHLD gpucheck $W kill") == 137);
}

TEST_CASE_METHOD(Sandbox, "Killing gpucheck ends the program, and loses no finding", "[signals]") {
  CHECK(shell("mkfifo pipe; gpucheck --json r.json sh -c '$W fault; touch ready; exec sleep 600' >pipe &\n"
              "exec 3<pipe; await ready; kill -KILL $!; cat <&3; until rmdir tmp; do sleep 0.01; done") == 0);
  CHECK(saved()["findings"].size() == 1);
}

TEST_CASE_METHOD(Sandbox, "A signal to the whole group leaves the findings, and no other file", "[signals]") {
  const auto [signal, status] = GENERATE(table<std::string, int>({{"INT", 130}, {"TERM", 143}, {"KILL", 137}}));
  CHECK(shell("set -m; mkdir saved; env --default-signal gpucheck --json saved/r.json --sarif saved/r.sarif "
              "sh -c '$W fault; touch ready; exec sleep 600' & await ready; kill -" +
              signal + " -$!; wait $!; status=$?; until rmdir tmp; do sleep 0.01; done; ls -A saved; exit $status") ==
        status);
  CHECK(out == "r.json\nr.sarif\n");
  CHECK(saved("saved/r.json")["findings"].size() == 1);
  CHECK(saved("saved/r.sarif")["runs"][0]["results"].size() == 1);
}

TEST_CASE_METHOD(Sandbox, "A signal ends a run whose report nobody reads", "[signals]") {
  CHECK(shell("mkfifo pipe; exec 3<>pipe; dd if=/dev/zero of=pipe oflag=nonblock 2>/dev/null\n"
              "gpucheck --json pipe sh -c '$W fault; touch ready; exec sleep 600' & await ready; kill $!; wait $!") ==
        143);
  CHECK(has(err, "cannot write the report 'pipe'"));
  CHECK(has(err, "gpucheck: 1 error"));
}

TEST_CASE_METHOD(Sandbox, "A closed or broken standard error does no harm", "[signals]") {
  CHECK(shell("gpucheck --json r.json $W fault 2>&-") == 1);
  CHECK(saved()["run"]["state"] == "exited");
  CHECK(shell("mkfifo pipe; exec 3<>pipe 4>pipe 3<&-; gpucheck --json r.json $W fault 2>&4") == 1);
  CHECK(saved()["findings"].size() == 1);
}
