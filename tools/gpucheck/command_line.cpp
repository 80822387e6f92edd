#include "command_line.hpp"

#include <fmt/format.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <charconv>

#include "failure.hpp"

namespace gpucheck::command {
namespace {

using Arguments = std::vector<std::string>;

constexpr const char* kUsage = "gpucheck [run] [OPTIONS] [--] PROGRAM [ARGS...]";
constexpr const char* kInstallUsage = "gpucheck install-kernel [OPTIONS] [PYTHON]";

std::string help_text() {
  std::string text = fmt::format(
      "Usage: {}\n       {}\n\nRuns an unmodified program and its children, and reports their GPU memory faults.\n"
      "install-kernel adds a Jupyter kernel that runs PYTHON (default: python3) in that way.\n\nOptions:\n",
      kUsage, kInstallUsage);
  for (const OptionInfo& row : option_table()) {
    const std::string fallback = row.get(Options{});
    text += fmt::format("  --{} {}{}\n      {}\n", row.name, row.value_name,
                        fallback.empty() ? "" : fmt::format("  (default: {})", fallback), row.meaning);
  }
  text += "  -h, --help\n      Show this text.\n  --version\n      Show the version.\n\nChecks:\n";
  for (const CheckInfo& row : kChecks) text += fmt::format("  {:<16} {}\n", row.name, row.meaning);
  return text +
         "\nOptions are also read from GPUCHECK_OPTIONS; the command line wins.\n"
         "The exit status is the program's own if that is not 0 (128+N for signal N), else 1 after an error finding,\n"
         "and 125 to 127 if the program could not be checked.\n";
}

Options options_from_environment(const std::string& text) {
  try {
    return parse_options(text);
  } catch (const OptionError& error) {
    throw Failure(fmt::format("in GPUCHECK_OPTIONS, {}", error.what()));
  }
}

FollowRequest follow_request(const Arguments& arguments, const std::string& environment_options) {
  int pid = 0;
  if (arguments.size() == 3) std::from_chars(arguments[2].data(), arguments[2].data() + arguments[2].size(), pid);
  if (pid <= 0 || std::to_string(pid) != arguments[2]) {
    throw Failure("'follow FOLDER PID' is for the engine's own use; to check a program named follow, put -- before it");
  }
  return {options_from_environment(environment_options), arguments[1], pid};
}

// Cuts our flags off the front. The parser never sees the program's arguments, so it cannot take one for its own.
Arguments take_flags(Arguments& arguments) {
  Arguments flags;
  auto next = arguments.begin();
  while (next != arguments.end() && next->starts_with('-')) {
    const std::string flag = *next++;
    if (flag == "--") break;
    if (flag == "-h" || flag == "--help" || flag == "--version") {
      flags.push_back(flag);
      continue;
    }
    const size_t equals = flag.find('=');
    const OptionInfo& option = option_named(std::string_view(flag).substr(0, equals));
    if (equals == std::string::npos && option.value_name.empty()) {
      flags.insert(flags.end(), {flag, "on"});
      continue;
    }
    if (equals == std::string::npos && (next == arguments.end() || next->starts_with("--"))) {
      throw Failure(fmt::format("--{0} needs a value, as in --{0}={1}", option.name, option.value_name));
    }
    flags.push_back(flag.substr(0, equals));
    flags.push_back(equals == std::string::npos ? *next++ : flag.substr(equals + 1));
  }
  arguments.erase(arguments.begin(), next);
  return flags;
}

}  // namespace

Request parse_command_line(Arguments arguments, const std::string& environment_options) {
  if (!arguments.empty() && arguments.front() == "follow") return follow_request(arguments, environment_options);
  const bool installs_kernel = !arguments.empty() && arguments.front() == "install-kernel";
  if (installs_kernel || (!arguments.empty() && arguments.front() == "run")) arguments.erase(arguments.begin());

  Arguments flags = take_flags(arguments);
  CLI::App parser;
  parser.set_version_flag("--version", GPUCHECK_VERSION);
  for (const OptionInfo& row : option_table()) parser.add_option(fmt::format("--{}", row.name))->take_all();
  try {
    std::ranges::reverse(flags);  // CLI11 takes them from the back.
    parser.parse(flags);
  } catch (const CLI::CallForHelp&) {
    return PrintRequest{help_text()};
  } catch (const CLI::CallForVersion&) {
    return PrintRequest{"gpucheck " GPUCHECK_VERSION "\n"};
  }

  Options options = options_from_environment(environment_options);
  for (const OptionInfo& row : option_table()) {
    for (const std::string& value : parser.get_option(fmt::format("--{}", row.name))->results())
      row.set(options, value);
  }
  if (installs_kernel) {
    if (arguments.size() > 1) throw Failure(fmt::format("unexpected '{}'; usage: {}", arguments[1], kInstallUsage));
    return InstallKernelRequest{options, arguments.empty() ? "python3" : arguments.front()};
  }
  if (arguments.empty()) throw Failure(fmt::format("no program to check; usage: {}, or gpucheck --help", kUsage));
  return RunRequest{options, arguments};
}

}  // namespace gpucheck::command
