// Small operations on users' UTF-8 text.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace gpucheck::nn::detail {

bool is_utf8(std::string_view text);

// Without spaces, tabs and no-break spaces at either end.
std::string_view trimmed(std::string_view text);

// With full-width letters and digits, the typographic minus and unusual spaces as their ASCII counterparts.
std::string with_ascii_forms(std::string_view text);

// The same for two spellings that people take for one label: see docs/data.md.
std::string comparable(std::string_view text);

// For a message: in quotes, cut if long, with nothing that a terminal would act on.
std::string in_quotes(std::string_view text, size_t longest = 60);

// A whole string in C's notation, with an optional plus sign. It may be infinite or NaN.
std::optional<double> parse_number(std::string_view text);

}  // namespace gpucheck::nn::detail
