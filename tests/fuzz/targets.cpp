#include "targets.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "base/function_name.hpp"
#include "base/input_file.hpp"
#include "collect/journal_record.hpp"
#include "collect/saved_report.hpp"
#include "doctor/device_code.hpp"
#include "protocol/options.hpp"
#include "render/finding_text.hpp"
#include "render/html_report.hpp"
#include "render/json_report.hpp"
#include "render/sarif_report.hpp"
#include "render/summary_text.hpp"
#include "symbolize/device_symbols.hpp"
#include "triage/launch_sites.hpp"
#include "triage/merger.hpp"
#include "triage/rule_set.hpp"
#include "triage/suppressions.hpp"

namespace fuzzing {
namespace {

using namespace gpucheck;
using namespace gpucheck::report;

void promise(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

void render(const Report& report) {
  std::string text = summary_text(report, Palette(false));
  for (const Finding& finding : report.findings) {
    text += finding_text(finding, Palette(false));
    promise(parse_suppressions(suppression_for(finding), "rules").at(0).matches(finding), "a made rule matches");
  }
  promise(text.find('\x1b') == std::string::npos, "text cannot steer a terminal");
  const std::string html = to_html(report);
  promise(html.find("</script") == html.rfind("</script"), "text cannot end the script");
  to_sarif(report);
  parse_report(to_json(report), "saved.json");
}

void feed_journal(std::string_view bytes) {
  std::optional<Report> report;
  JournalLine::read(bytes, [&](JournalLine& line) {
    line.on(records::kProcess, read_process_record);
    line.on(records::kFinding,
            [&](auto... values) { report = {.findings = {read_finding_record(values...).finding}}; });
    line.on(records::kUsage, [&](auto... values) { report = {.findings = read_usage_record(values...).advice}; });
  });
  if (report) render(*report);
}

void feed_report(std::string_view bytes) {
  Merger merger;
  try {
    const Report report = parse_report(bytes, "r.json");
    for (int copy = 0; copy < 2; ++copy) merger.add(report);
  } catch (const InputError&) {
    return;
  }
  Report merged = std::move(merger).result();
  const size_t findings = merged.findings.size();
  fold_launch_sites(merged);
  promise(unfolded(merged.findings).size() == findings, "folding loses no launch site");
  render(merged);
}

void feed_suppressions(std::string_view bytes) {
  const Stack stack = {{.function = "void a::f<int>(int)", .file = "/env/site-packages/a/b.py", .line = 3},
                       {.function = "main", .module = "/lib/liba.so.1"}};
  Finding finding{.stack = stack, .kernel = Kernel{"relu(float*)", "_Z4reluPf"}};
  finding[Related::allocated] = stack;
  std::string text;
  try {
    text = with_suppressions_for({finding}, std::string(bytes), "rules");
  } catch (const InputError&) {
    return;
  }
  promise(with_suppressions_for({finding}, text, "rules") == text, "a rule is added once");
  RuleSet rules;
  rules.add(parse_suppressions(text, "rules"));
  const auto first = std::ranges::find_if(rules.all(), [&](const Suppression& rule) { return rule.matches(finding); });
  promise(rules.first_match(finding) == std::to_address(first), "the index finds the rule that a scan finds");
}

void feed_options(std::string_view bytes) {
  // An environment variable ends at a zero byte; and regular expressions are libc's to parse, at any cost.
  if (bytes.find('\0') != std::string_view::npos || bytes.find("egex") != std::string_view::npos) return;
  Options options;
  try {
    options = parse_options(bytes);
  } catch (const OptionError&) {
    return;
  }
  options.wants_kernel("_Z4reluPf", "relu(float*)");
  options.identifying_variables();
  promise(to_text(parse_options(to_text(options))) == to_text(options), "the engine gets the command's options");
}

void feed_names(std::string_view bytes) {
  const std::string text = printable(bare_name(bytes));
  promise(printable(text, SIZE_MAX) == text, "printable text stays as it is");
}

void feed_device_code(std::string_view bytes) {
  // This is a kernel of tests/command/kernels.cu, from which tests/fuzz/run makes seeds.
  for (const uint64_t offset : {0, 0x50, 0x100}) {
    promise(!device_frames(bytes, "_Z3addPfPKf", offset).empty(), "there is always a frame");
  }
  doctor::DeviceCode code;
  code.scan(bytes);
  code.text();
}

constexpr Target kTargets[] = {{"journal", feed_journal}, {"report", feed_report}, {"suppressions", feed_suppressions},
                               {"options", feed_options}, {"names", feed_names},   {"device_code", feed_device_code}};

}  // namespace

std::span<const Target> targets() { return kTargets; }

}  // namespace fuzzing
