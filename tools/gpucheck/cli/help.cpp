#include "cli/help.hpp"

#include <fmt/format.h>

#include "cli/subcommands.hpp"
#include "protocol/options.hpp"

namespace gpucheck::command {
namespace {

constexpr std::string_view kAboutOptions =
    "Options are also read from GPUCHECK_OPTIONS; the command line wins.\n"
    "In the path of an output, %p is a process's id, %q{VAR} its variable VAR, and %% a percent sign.\n";
constexpr std::string_view kAboutStatus =
    "The exit status is the program's own if that is not 0 (128+N for signal N), else 1 after an error finding,\n"
    "and 125 to 127 if the program could not be checked.\n";

std::string option_heading(const OptionInfo& row) {
  if (row.value_name.empty()) return fmt::format("--{}", row.name);
  const std::string fallback = row.get(Options{});
  return fmt::format("--{} {}{}", row.name, row.value_name, fallback.empty() ? "" : "  (default: " + fallback + ')');
}

// Without this, roff would set a dash that cannot be pasted into a shell.
std::string roff(std::string_view text) {
  std::string result;
  for (const char c : text) result += c == '-' ? "\\-" : c == '\\' ? "\\e" : c == '\'' ? "\\(aq" : std::string(1, c);
  return result;
}

std::string roff_entry(std::string_view term, std::string_view meaning) {
  return fmt::format(".TP\n\\fB{}\\fR\n{}\n", roff(term), roff(meaning));
}

}  // namespace

std::string help_text() {
  std::string text = "Finds GPU memory faults and wasted transfers in unmodified programs.\n\nUsage:\n";
  for (const SubcommandInfo& row : kSubcommands) text += fmt::format("  {}\n      {}\n", row.usage, row.meaning);
  text += "\nOptions:\n";
  for (const OptionInfo& row : option_table())
    text += fmt::format("  {}\n      {}\n", option_heading(row), row.meaning);
  text += "  -h, --help\n      Show this text.\n  --version\n      Show the version.\n\nChecks:\n";
  for (const CheckInfo& row : kChecks) text += fmt::format("  {:<19} {}\n", row.name, row.meaning);
  return fmt::format("{}\n{}{}", text, kAboutOptions, kAboutStatus);
}

std::string manual_page() {
  std::string page = ".TH GPUCHECK 1 \"\" \"gpucheck " GPUCHECK_VERSION
                     "\" \"User Commands\"\n.nh\n.ad l\n"
                     ".SH NAME\ngpucheck \\- find GPU memory faults and wasted transfers\n.SH SYNOPSIS\n";
  for (const SubcommandInfo& row : kSubcommands) page += roff_entry(row.usage, row.meaning);
  page += ".SH OPTIONS\n" + roff(kAboutOptions);
  for (const OptionInfo& row : option_table()) page += roff_entry(option_heading(row), row.meaning);
  page += roff_entry("-h, --help", "Show the options and the checks.") + roff_entry("--version", "Show the version.");
  page += ".SH CHECKS\n";
  for (const CheckInfo& row : kChecks) {
    page += roff_entry(fmt::format("{} ({})", row.name, name_of(row.severity)), row.meaning);
  }
  return page + ".SH EXIT STATUS\n" + roff(kAboutStatus) + ".SH EXAMPLES\n" +
         roff_entry("gpucheck --html report.html python train.py", "Check a training run.") +
         roff_entry("mpirun -n 8 gpucheck --json rank.%q{OMPI_COMM_WORLD_RANK}.json ./solver",
                    "Save a report for each rank.") +
         roff_entry("gpucheck report rank.*.json --sarif gpucheck.sarif", "Merge them.");
}

}  // namespace gpucheck::command
