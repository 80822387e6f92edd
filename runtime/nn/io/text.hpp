// Small operations on users' UTF-8 text.
#pragma once

#include <fmt/core.h>

#include <optional>
#include <string>
#include <string_view>

#include "gpucheck/error.hpp"
#include "gpucheck/nn/csv_output.hpp"

namespace gpucheck::nn::detail {

inline constexpr int32_t kNotUtf8 = -1;

// Removes one character from the front; or one byte, and returns kNotUtf8.
int32_t take_character(std::string_view& text);

// Calls visit(character, its bytes).
template <class Visit>
void for_each_character(std::string_view text, Visit visit) {
  while (!text.empty()) {
    const std::string_view before = text;
    const int32_t code = take_character(text);
    visit(code, before.substr(0, before.size() - text.size()));
  }
}

bool is_ascii(std::string_view text);

// How many bytes come before the first that is not UTF-8.
size_t utf8_length(std::string_view text);
inline bool is_utf8(std::string_view text) { return utf8_length(text) == text.size(); }

// Without spaces, tabs and no-break spaces at either end.
std::string_view trimmed(std::string_view text);

// For a message: in quotes, cut if long, with nothing that a terminal would act on.
std::string in_quotes(std::string_view text, size_t longest = 60);

// An error that is safe to print, whatever the name of the file in it holds.
template <class... Values>
Error file_error(fmt::format_string<const Values&...> format, const Values&... values) {
  return Error(escape_controls(fmt::format(format, values...)));
}

// A whole string in C's notation, with an optional plus sign. It may be infinite or NaN.
std::optional<double> parse_number(std::string_view text);

}  // namespace gpucheck::nn::detail
