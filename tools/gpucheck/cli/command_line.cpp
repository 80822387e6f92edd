#include "cli/command_line.hpp"

#include <fmt/format.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <charconv>

#include "base/failure.hpp"
#include "cli/completion.hpp"
#include "cli/explain.hpp"
#include "cli/help.hpp"
#include "cli/subcommands.hpp"
#include "run/output_paths.hpp"

namespace gpucheck::command {
namespace {

using Arguments = std::vector<std::string>;

bool asks_for_help(const std::string& word) { return word == "-h" || word == "--help"; }

[[noreturn]] void misused(std::string_view subcommand, std::string_view problem) {
  throw Failure(fmt::format("{}; usage: {}", problem, usage_of(subcommand)));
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
  if (arguments.size() == 2) std::from_chars(arguments[1].data(), arguments[1].data() + arguments[1].size(), pid);
  if (pid <= 0 || std::to_string(pid) != arguments[1]) {
    throw Failure("'follow FOLDER PID' is for the engine's own use; to check a program named follow, put -- before it");
  }
  return {options_from_environment(environment_options), arguments[0], pid};
}

// CLI11 reads `--json=` as `--json`, and cannot tell `--json=--x` from `--json --x`. So a value that came after an
// equals sign carries this byte, which no argument can hold.
constexpr char kAttached = '\0';

std::string plain(std::string word) {
  std::erase(word, kAttached);
  return word;
}

[[noreturn]] void lacks_value(const OptionInfo& row) {
  throw Failure(fmt::format("--{0} needs a value, as in --{0}={1}", row.name, row.value_name));
}

struct Leftovers {
  Arguments operands;  // With prefix_command, all the words from the first on, whatever they look like.
  bool wants_help = false;
  bool wants_version = false;
};

// Help is no flag of the parser's, which would take `-html` for `-h` and pass over a mistyped flag beside it.
Leftovers parse_flags(CLI::App& parser, const Arguments& arguments) {
  parser.set_help_flag();
  Arguments words(arguments.rbegin(), arguments.rend());  // CLI11 takes them from the back.
  for (std::string& word : words) {
    const size_t equals = word.find('=');
    if (word.starts_with("--") && equals != std::string::npos) word.insert(equals + 1, 1, kAttached);
  }
  try {
    parser.parse(words);
  } catch (const CLI::ArgumentMismatch&) {
    lacks_value(option_named(arguments.back()));
  }
  Leftovers rest;
  bool flags_ended = false;
  for (const std::string& marked : parser.remaining()) {
    const std::string word = plain(marked);
    if (flags_ended || !word.starts_with('-')) {
      rest.operands.push_back(word);
      flags_ended = flags_ended || parser.get_prefix_command();
    } else if (word == "--") {
      flags_ended = true;
    } else if (word == "--version") {
      rest.wants_version = true;
    } else if (asks_for_help(word)) {
      rest.wants_help = true;
    } else {
      option_named(word.substr(0, word.find('=')));  // It throws, with the names that exist.
    }
  }
  return rest;
}

DoctorRequest doctor_request(const Arguments& arguments) {
  DoctorRequest request;
  for (const std::string& word : arguments) {
    if (word == "--json") {
      request.json = true;
    } else if (word.starts_with('-') || !request.program.empty()) {
      misused("doctor", fmt::format("unexpected '{}'", word));
    } else {
      request.program = word;
    }
  }
  return request;
}

Request request_with_options(const std::string& subcommand, const Arguments& words, const Surroundings& surroundings) {
  CLI::App parser;
  parser.allow_extras()->prefix_command(subcommand == "run");
  for (const OptionInfo& row : option_table()) {
    const std::string flag = fmt::format("--{}", row.name);
    (row.value_name.empty() ? parser.add_flag(flag + "{on}") : parser.add_option(flag))->take_all();
  }
  const auto [arguments, wants_help, wants_version] = parse_flags(parser, words);
  if (wants_version) return PrintRequest{"gpucheck " GPUCHECK_VERSION "\n"};
  if (wants_help) return PrintRequest{help_text()};

  Options options = options_from_environment(surroundings.options);
  // Those outputs are another's: of the runs that are merged, or of the gpucheck that this one runs under.
  if (subcommand == "report" || surroundings.is_checked) options = without_outputs(options);
  for (const OptionInfo& row : option_table()) {
    for (const std::string& value : parser.get_option(fmt::format("--{}", row.name))->results()) {
      if (value.starts_with("--")) lacks_value(row);
      row.set(options, plain(value));
    }
  }
  if (subcommand == "install-kernel") {
    if (arguments.size() > 1) misused(subcommand, fmt::format("unexpected '{}'", arguments[1]));
    return InstallKernelRequest{options, arguments.empty() ? "python3" : arguments.front()};
  }
  if (subcommand == "report") {
    if (arguments.empty()) misused(subcommand, "no report to read");
    if (!options.timeline.empty()) throw Failure("a saved report holds no timeline; give --timeline to the run itself");
    return MergeRequest{options, arguments};
  }
  if (arguments.empty())
    throw Failure(fmt::format("no program to check; usage: {}, or gpucheck --help", usage_of("run")));
  return RunRequest{options, arguments};
}

}  // namespace

Request parse_command_line(const Arguments& arguments, const Surroundings& surroundings) {
  const std::string first = arguments.empty() ? "" : arguments.front();
  const Arguments rest(arguments.begin() + (arguments.empty() ? 0 : 1), arguments.end());
  // The engine and the packages' build use these three, and the help leaves them out.
  if (first == "follow") return follow_request(rest, surroundings.options);
  if (first == "manual" && rest.empty()) return PrintRequest{manual_page()};
  if (first == "completion") return PrintRequest{completion_script(rest.empty() ? "" : rest.front())};

  if (std::ranges::count(kSubcommands, first, &SubcommandInfo::name) == 0) {
    return request_with_options("run", arguments, surroundings);
  }
  if (first != "doctor" && first != "explain") return request_with_options(first, rest, surroundings);
  if (std::ranges::any_of(rest, asks_for_help)) return PrintRequest{help_text()};
  if (first == "doctor") return doctor_request(rest);
  if (rest.size() != 1) misused(first, "name one of the checks that --help lists");
  return PrintRequest{explanation_of(rest.front())};
}

}  // namespace gpucheck::command
