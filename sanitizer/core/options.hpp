// The one table of options, read by the command's parser and from GPUCHECK_OPTIONS.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include "core/check_table.hpp"

namespace gpucheck {

enum class TraceMode { first, all, none };
enum class ColorMode { automatic, always, never };

struct Options {
  std::string json;
  std::optional<Severity> fail_on = Severity::error;  // empty: never
  int error_exitcode = 1;
  ColorMode color = ColorMode::automatic;
  bool poison = true;
  TraceMode trace = TraceMode::first;
  double budget = 0.02;  // a share of wall time; typed as a percentage
  size_t quarantine_mib = 64;
  size_t stack_depth = 64;
  std::string tracer_library;
};

struct OptionError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct OptionInfo {
  std::string_view name;
  std::string_view value_name;
  std::string_view meaning;
  void (*set)(Options&, std::string_view);  // throws OptionError
  std::string (*get)(const Options&);
};

std::span<const OptionInfo> option_table();

// The row for a flag such as `--trace`. Throws OptionError.
const OptionInfo& option_named(std::string_view flag);

// Applies text such as `--trace=all --json "my report.json"` on top of `options`. Throws OptionError.
Options parse_options(std::string_view text, Options options = {});

// The text that parse_options turns back into these options.
std::string to_text(const Options& options);

}  // namespace gpucheck
