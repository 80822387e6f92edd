#include "core/options.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <vector>

namespace gpucheck {
namespace {

constexpr size_t kMaxTextBytes = size_t{64} << 10;
constexpr std::string_view kBlanks = " \t\r\n";
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

constexpr std::array<std::string_view, 4> kFailOnNames = {"advice", "warning", "error", "never"};
constexpr std::array<std::string_view, 3> kColorNames = {"auto", "always", "never"};
constexpr std::array<std::string_view, 3> kTraceNames = {"first", "all", "none"};
constexpr std::array<std::string_view, 2> kSwitchNames = {"on", "off"};

std::string_view trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(kBlanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kBlanks) + 1 - first);
}

// Not tolower: the engine runs in the program's locale.
std::string lowercase(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return result;
}

[[noreturn]] void reject(std::string_view option, std::string_view value, std::string_view wanted) {
  throw OptionError(fmt::format("--{} takes {}, not '{}'", option, wanted, value));
}

size_t choice(std::string_view option, std::string_view value, std::span<const std::string_view> names) {
  const auto found = std::ranges::find(names, lowercase(trimmed(value)));
  if (found != names.end()) return static_cast<size_t>(found - names.begin());
  reject(option, value, fmt::format("{} or {}", fmt::join(names.first(names.size() - 1), ", "), names.back()));
}

template <typename Number>
Number number(std::string_view option, std::string_view value, Number low, Number high, std::string_view what,
              std::string_view unit = "") {
  const std::string text = lowercase(trimmed(value));
  Number result{};
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), result);
  const std::string_view suffix = trimmed(stop);
  const bool in_range = result >= low && result <= high;  // false for NaN
  if (error == std::errc{} && in_range && (suffix.empty() || suffix == unit)) return result;
  reject(option, value, fmt::format("{} from {} to {}", what, low, high));
}

constexpr auto kOptions = std::to_array<OptionInfo>({
    {"json", "FILE", "Save the report as JSON, and keep it up to date while the program runs.",
     [](Options& o, std::string_view v) { o.json = v; }, [](const Options& o) { return o.json; }},
    {"fail-on", "advice|warning|error|never", "The mildest finding that fails a run in which the program exits with 0.",
     [](Options& o, std::string_view v) {
       const size_t index = choice("fail-on", v, kFailOnNames);
       o.fail_on.reset();
       if (index < kSeverityNames.size()) o.fail_on = static_cast<Severity>(index);
     },
     [](const Options& o) { return std::string(o.fail_on ? name_of(*o.fail_on) : kFailOnNames.back()); }},
    {"error-exitcode", "N", "The exit status of a run that fails because of its findings.",
     [](Options& o, std::string_view v) { o.error_exitcode = number("error-exitcode", v, 0, 255, "a whole number"); },
     [](const Options& o) { return std::to_string(o.error_exitcode); }},
    {"color", "auto|always|never", "Colour the text report. With auto, only on a terminal and without NO_COLOR.",
     [](Options& o, std::string_view v) { o.color = static_cast<ColorMode>(choice("color", v, kColorNames)); },
     [](const Options& o) { return std::string(kColorNames[static_cast<size_t>(o.color)]); }},
    {"poison", "on|off", "Fill fresh memory with NaN. Without that, reads of unwritten memory are not found.",
     [](Options& o, std::string_view v) { o.poison = choice("poison", v, kSwitchNames) == 0; },
     [](const Options& o) { return std::string(kSwitchNames[o.poison ? 0 : 1]); }},
    {"trace", "first|all|none", "Which launches have every memory access checked: the first of each kind, all or none.",
     [](Options& o, std::string_view v) { o.trace = static_cast<TraceMode>(choice("trace", v, kTraceNames)); },
     [](const Options& o) { return std::string(kTraceNames[static_cast<size_t>(o.trace)]); }},
    {"budget", "PERCENT", "The share of wall time spent on checking repeated work again.",
     [](Options& o, std::string_view v) { o.budget = number("budget", v, 0.0, 100.0, "a percentage", "%") / 100; },
     [](const Options& o) { return fmt::format("{:.12g}", o.budget * 100); }},
    {"quarantine", "MIB", "How much freed device memory is held back to catch later uses.",
     [](Options& o, std::string_view v) {
       o.quarantine_mib = number<size_t>("quarantine", v, 0, size_t{1} << 20, "a whole number of MiB", "mib");
     },
     [](const Options& o) { return std::to_string(o.quarantine_mib); }},
    {"stack-depth", "N", "Frames kept for each recorded stack.",
     [](Options& o, std::string_view v) { o.stack_depth = number<size_t>("stack-depth", v, 1, 256, "a whole number"); },
     [](const Options& o) { return std::to_string(o.stack_depth); }},
    {"tracer-library", "FILE", "NVIDIA's libsanitizer-public.so, if gpucheck does not find it by itself.",
     [](Options& o, std::string_view v) { o.tracer_library = v; }, [](const Options& o) { return o.tracer_library; }},
});

// Splits as a shell does, without any expansion.
std::vector<std::string> split_words(std::string_view text) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (!quote && kBlanks.find(c) != std::string_view::npos) {
      in_word = false;
      continue;
    }
    if (!in_word) words.emplace_back();
    in_word = true;
    if (quote ? c == quote : c == '"' || c == '\'') {
      quote = quote ? '\0' : c;
    } else if (c == '\\' && quote != '\'' && i + 1 < text.size()) {
      words.back() += text[++i];
    } else {
      words.back() += c;
    }
  }
  if (quote) throw OptionError(fmt::format("the quote {} before '{}' is never closed", quote, words.back()));
  return words;
}

// An env file or a job script can leave its quotes around the whole value, which then looks like one word.
bool is_quoted_list(std::string_view text, const std::vector<std::string>& words) {
  if (words.size() != 1 || (text.front() != '"' && text.front() != '\'')) return false;
  const std::string& word = words.front();
  return word.find(" --") != std::string::npos || word.find(' ') < word.find('=');
}

std::string shell_quoted(std::string_view value) {
  if (!value.empty() && value.find_first_of(" \t\r\n\"'\\") == std::string_view::npos) return std::string(value);
  std::string result = "\"";
  for (const char c : value) {
    if (c == '"' || c == '\\') result += '\\';
    result += c;
  }
  return result + '"';
}

}  // namespace

std::span<const OptionInfo> option_table() { return kOptions; }

const OptionInfo& option_named(std::string_view flag) {
  std::string known;
  for (const OptionInfo& row : kOptions) {
    if (flag.starts_with("--") && flag.substr(2) == row.name) return row;
    known += fmt::format("{}--{}", known.empty() ? "" : ", ", row.name);
  }
  throw OptionError(fmt::format("unknown option '{}'; the options are {}", flag, known));
}

Options parse_options(std::string_view text, Options options) {
  if (text.size() > kMaxTextBytes) {
    throw OptionError(fmt::format("the options take {} bytes, and the limit is {}", text.size(), kMaxTextBytes));
  }
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  std::vector<std::string> words = split_words(text);
  if (is_quoted_list(trimmed(text), words)) words = split_words(words.front());

  for (size_t i = 0; i < words.size(); ++i) {
    const std::string_view word = words[i];
    if (word.empty()) continue;
    const size_t equals = word.find('=');
    const OptionInfo& option = option_named(word.substr(0, equals));
    if (equals != std::string_view::npos) {
      option.set(options, word.substr(equals + 1));
    } else if (i + 1 < words.size() && !words[i + 1].starts_with("--")) {
      option.set(options, words[++i]);
    } else {
      throw OptionError(fmt::format("--{0} needs a value, as in --{0}={1}", option.name, option.value_name));
    }
  }
  return options;
}

std::string to_text(const Options& options) {
  std::string text;
  for (const OptionInfo& row : kOptions) {
    const std::string value = row.get(options);
    if (value == row.get(Options{})) continue;
    text += fmt::format("{}--{}={}", text.empty() ? "" : " ", row.name, shell_quoted(value));
  }
  return text;
}

}  // namespace gpucheck
