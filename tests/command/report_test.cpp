#include <nlohmann/json.hpp>

#include "base/function_name.hpp"
#include "base/input_file.hpp"
#include "collect/journal_record.hpp"
#include "collect/saved_report.hpp"
#include "render/finding_text.hpp"
#include "render/html_report.hpp"
#include "render/json_report.hpp"
#include "render/sarif_report.hpp"
#include "render/stack_text.hpp"
#include "render/summary_text.hpp"
#include "support.hpp"
#include "triage/finding_identity.hpp"
#include "triage/suppressions.hpp"

using namespace gpucheck;
using namespace gpucheck::report;
using namespace command_tests;

namespace {

constexpr const char* kFullRecord =
    R"({"type":"finding","id":3,"check":"out-of-bounds","severity":"error","message":"a kernel wrote 4 bytes",)"
    R"("notes":["A note."],"fix":"Guard the tail.","seconds":0.41,"launch":3,)"
    R"("stack":[{"function":"step","file":"/app/a.py","line":7}],)"
    R"("kernel":{"name":"relu","block":[1,0,0],"thread":[7,0,0],"cubin":"1.cubin","offset":176},)"
    R"("buffer":{"name":"bias","address":4096,"bytes":512,"space":"device","device":"cuda:0","first":512,"end":516},)"
    R"("allocated_at":[{"function":"setup","file":"/app/a.py","line":2}],"freed_at":[]})";

struct Parsed {
  std::optional<FindingRecord> record;
  std::optional<std::string> damage;
};

Parsed parse_finding(std::string_view text) {
  Parsed parsed;
  parsed.damage = JournalLine::read(text, [&](JournalLine& line) {
    line.on(records::kFinding, [&](auto... values) { parsed.record = read_finding_record(values...); });
  });
  return parsed;
}

Finding full_finding() { return parse_finding(kFullRecord).record.value().finding; }

const Palette kPlain(false);

}  // namespace

TEST_CASE("A record that cannot be used says why", "[journal]") {
  const auto reason = [](const std::string& line) { return parse_finding(line).damage.value(); };
  CHECK(has(reason(R"({"type":"fin)"), "not JSON"));
  CHECK(reason(R"({"type":"finding","id":0,"check":"odd"})") == "unknown check 'odd'");
  CHECK(reason(R"({"type":"finding","id":4096})") == "the id 4096 is too large");
  CHECK(reason(R"({"type":"odd"})") == "unknown record 'odd'");
  CHECK(reason(R"({"type":"finding"})") == "'id' is missing");
  CHECK(reason(std::string(100000, '[')) == "nested deeper than 8");
  CHECK(has(reason(std::string(kMaxRecordBytes + 1, ' ')), "longer than"));
}

TEST_CASE("A damaged record is refused, or renders as safe text and valid JSON", "[journal]") {
  std::mt19937 random(4);
  int accepted = 0;
  for (int round = 0; round < 4000; ++round) {
    const std::optional<FindingRecord> found = parse_finding(damaged(kFullRecord, random)).record;
    if (!found) continue;
    ++accepted;
    REQUIRE(found->id < kMaxFindings);
    REQUIRE(!has(finding_text(found->finding, kPlain), "\x1b"));
    REQUIRE(nlohmann::json::accept(to_json({.findings = {found->finding}})));
  }
  CHECK(accepted > 50);
}

TEST_CASE("Findings are the same fault by their source lines, whatever their numbers", "[journal]") {
  Finding other = full_finding();
  other.message = "a kernel wrote 1 byte";
  other.stack.front().offset = 99;
  other.stack.insert(other.stack.begin(), Frame{.module = "/usr/lib/libcuda.so.1", .offset = 5});
  CHECK(identity_of(other) == identity_of(full_finding()));
  SECTION("another line") { other.stack.back().line = 8; }
  SECTION("another buffer") { other[Related::allocated].front().line = 3; }
  SECTION("another complaint") { other.message = "a kernel read 1 byte"; }
  CHECK(identity_of(other) != identity_of(full_finding()));
}

TEST_CASE("The stored format keeps its keys, and the manual has them all", "[journal]") {
  const auto json = nlohmann::json::parse(to_json({.findings = {full_finding()}}));
  CHECK(json["version"] == 1);
  CHECK(json["findings"][0] == R"({
    "check": "out-of-bounds", "severity": "error", "message": "a kernel wrote 4 bytes", "count": 1,
    "notes": ["A note."], "fix": "Guard the tail.", "seconds": 0.41, "launch": 3, "processes": [],
    "kernel": {"name": "relu", "symbol": "relu", "block": [1, 0, 0], "thread": [7, 0, 0]},
    "buffer": {"name": "bias", "address": "0x1000", "bytes": 512, "space": "device", "device": "cuda:0",
               "first": 512, "end": 516},
    "stack": [{"function": "step", "file": "/app/a.py", "line": 7}],
    "allocated_at": [{"function": "setup", "file": "/app/a.py", "line": 2}]})"_json);

  const std::string manual = read_file(PROJECT_DIR "/docs/reports.md");
  for (const nlohmann::json& object : {json, json["run"], json["coverage"], json["findings"][0]}) {
    for (const auto& item : object.items()) {
      INFO(item.key());
      CHECK(has(manual, '`' + item.key() + '`'));
    }
  }
}

TEST_CASE("A saved report reads back as it was, and a damaged one is refused or renders", "[journal]") {
  Report report{.run = {.command = {"train"}, .options = {{"poison", "off"}}}, .findings = {full_finding()}};
  Finding& finding = report.findings.front();
  finding.processes = {{7, "train", "node", 3}};
  finding.ranges = {"epoch 1"};
  finding.test = "test_a.py::test_b[1]";
  finding.sites = {{"1 GiB", finding.stack}};
  finding.cost = {{1, 2, 0.5}, 0.25};
  finding.buffer->unwritten = {4, {{512, 516}}, 516};
  report.suppressed = {{"leak", "a.supp", 1, 2, 3}};
  report.residency.emplace().histories = {{finding.processes.front(), 0.5, {1, 2}, {3}, {4}}};
  (*report.residency)[Activity::waits] = {{1, 0, 0.5}, {{finding.stack.front(), {1, 0, 0.5}}}};
  const std::string text = to_json(report);
  CHECK(to_json(parse_report(text, "r.json")) == text);

  std::mt19937 random(5);
  for (int round = 0; round < 1000; ++round) {
    try {
      const Report read = parse_report(damaged(text, random), "r.json");
      REQUIRE(nlohmann::json::accept(to_sarif(read)));
      REQUIRE(!has(to_html(read) + summary_text(read, kPlain), "\x1b"));
    } catch (const InputError& error) {
      REQUIRE(std::string(error.what()).starts_with("r.json:"));
    }
  }
}

TEST_CASE("The rule that is made for a finding hides it, whatever its names hold", "[journal]") {
  std::mt19937 random(6);
  const std::string alphabet = "ab/.:*#= \"'\t\n<>()[]\xC2\xA0";
  const auto any_text = [&] {
    std::string text;
    for (auto left = random() % 8; left > 0; --left) text += alphabet[random() % alphabet.size()];
    return text;
  };
  for (int round = 0; round < 3000; ++round) {
    Finding finding = full_finding();
    finding.kernel->name = any_text();
    finding.stack = {{.function = any_text(), .file = any_text(), .line = 7}};
    finding[Related::allocated] = {{.function = any_text(), .module = any_text()}};
    const std::string rule = suppression_for(finding);
    CAPTURE(rule);
    REQUIRE(parse_suppressions(rule, "a.supp").at(0).matches(finding));
  }
}

TEST_CASE("A finding tells its story", "[text]") {
  CHECK(
      finding_text(full_finding(), kPlain) ==
      "gpucheck: error[out-of-bounds]: a kernel wrote 4 bytes\n"
      "  After 0.41 s, at launch 3, in kernel relu, block (1, 0, 0), thread (7, 0, 0):\n"
      "    #0 step /app/a.py:7\n"
      "  The fault is in bytes 512 to 515, past the end of `bias`, a device buffer of 512 bytes at 0x1000 on cuda:0.\n"
      "  It was allocated here:\n"
      "    #0 setup /app/a.py:2\n"
      "  A note.\n"
      "  Fix: Guard the tail.\n\n");
}

TEST_CASE("Library frames fold, and the runtime's and libc's start-up are hidden", "[text]") {
  const Stack stack = {
      {.function = "atomicAdd(float*, float)", .file = "/sdk/sm_20_atomic_functions.hpp", .line = 84, .device = true},
      {.function = "relu(float*)", .file = "/app/k.cu", .line = 5, .device = true},
      {.function = "libcudart_static_4d8b", .module = "/app/train"},
      {.function = "cudaLaunchKernel", .module = "/app/train"},
      {.function = "__device_stub__Z4reluPf(float*)", .file = "/scratch/k.cudafe1.stub.c", .line = 1},
      {.function = "relu(float*)", .file = "/app/k.cu", .line = 3},
      {.function = "step()", .file = "/app/k.cu", .line = 11},
      {.function = "std::function<void ()>::operator()() const", .module = "/app/train"},
      {.function = "submit", .file = "/sdk/launch.hpp", .line = 4},
      {.function = "void gpucheck::launch<int>(int)", .file = "/sdk/launch.hpp", .line = 9},
      {.function = "main", .file = "/app/k.cu", .line = 20},
      {.module = "/lib/libc.so.6"},
      {.function = "__libc_start_main", .module = "/lib/libc.so.6"},
      {.module = "/app/train"}};
  CHECK(stack_text(stack, kPlain) ==
        "       atomicAdd (1 library frame)\n"
        "    #0 relu /app/k.cu:5 (on the device)\n"
        "       the kernel launch (4 library frames)\n"
        "    #1 step /app/k.cu:11\n"
        "    #2 main /app/k.cu:20\n");
  CHECK(has(stack_text({{.module = "/usr/lib/libopenblas.so.0", .offset = 16}}, kPlain), "#0 libopenblas.so.0+0x10"));
}

TEST_CASE("A kernel without lines earns a hint", "[text]") {
  Finding finding = full_finding();
  finding.stack.insert(finding.stack.begin(), {.function = "relu", .module = "relu", .offset = 176, .device = true});
  CHECK(has(finding_text(finding, kPlain), "nvcc -lineinfo"));
}

TEST_CASE("Names lose their types", "[text]") {
  CHECK(bare_name("std::vector<int> a::B<int, C<d>>::f<int>(int) const") == "a::B::f");
  CHECK(bare_name("(anonymous namespace)::f(void (*)(int))") == "f");
  CHECK(bare_name("a::f(int) const::{lambda(int)#1}::operator()(int) const") == "a::f::{lambda}::operator()");
  CHECK(bare_name("bool operator< <int>(A, A)").starts_with("operator<"));
  CHECK(bare_name("<module>") == "<module>");
  CHECK(demangled("f") == "f");
}

TEST_CASE("Users' text cannot steer the terminal", "[text]") {
  CHECK(printable("a\x1b[2J\n") == "a\\x1b[2J\\x0a");
  CHECK(printable("\xC2\x9B \xFF \xC0\x80") == "\\xc2\\x9b \\xff \\xc0\\x80");
  CHECK(printable("größe 行列") == "größe 行列");
  CHECK(printable("größe", 3) == "grö...");
}

TEST_CASE("The summary says what was not checked", "[text]") {
  Report report{.run = {.outcome = {RunState::exited}}};
  CHECK(summary_text(report, kPlain) ==
        "gpucheck: nothing was checked: the engine was never loaded into the program\n");
  report.coverage = {.engine_loaded = true, .processes = 1, .devices = {"cpu"}, .tracer = {{false, "no library"}}};
  report.coverage.notes = {"A note."};
  report.coverage[Counter::launches] = report.coverage[Counter::launches_skipped] = 1200;
  report.coverage[Counter::allocations] = report.coverage[Counter::allocations_left_alone] = 2;
  report.coverage[Counter::uploads] = report.coverage[Counter::copies_unscanned] = 3;
  report.run.outcome = {RunState::killed, 9};
  CHECK(summary_text(report, kPlain) ==
        "gpucheck: no findings\n"
        "  Devices:     cpu\n"
        "  Launches:    1,200 (0 traced, 0 scanned, 1,200 skipped)\n"
        "  Allocations: 2 (0 poisoned, 2 left alone)\n"
        "  Copies:      3 (3 up, 0 down, 3 not scanned)\n"
        "  Kernels were not traced: no library.\n"
        "  A note.\n"
        "  The program was killed by signal 9 (Killed).\n");

  report.coverage[Counter::launches_skipped] = 1080;
  report.coverage[Counter::steady_microseconds] = 10'000'000;
  report.coverage[Counter::asleep_microseconds] = 9'600'000;
  report.coverage[Counter::checking_microseconds] = 170'000;
  CHECK(summary_text(report, kPlain)
            .find("  Checking:    about 1.7% of the steady run, 4% of it awake; 10% of all launches checked\n") !=
        std::string::npos);
}
