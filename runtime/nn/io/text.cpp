#include "io/text.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <charconv>

namespace gpucheck::nn {
namespace {

// Besides the control codes: what ends a line, or turns round the text that follows.
bool moves_a_terminal(int32_t code) {
  const utf8proc_property_t& property = *utf8proc_get_property(code);
  return property.category == UTF8PROC_CATEGORY_CC || property.category == UTF8PROC_CATEGORY_ZL ||
         property.category == UTF8PROC_CATEGORY_ZP || (code >= 0x202A && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

std::string escape_controls(std::string_view text) {
  std::string shown;
  detail::for_each_character(text, [&](int32_t code, std::string_view bytes) {
    if (code != detail::kNotUtf8 && !moves_a_terminal(code)) {
      shown += bytes;
      return;
    }
    for (const char byte : bytes) shown += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
  });
  return shown;
}

namespace detail {

int32_t take_character(std::string_view& text) {
  int32_t code = 0;
  const auto length = utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
  text.remove_prefix(length > 0 ? static_cast<size_t>(length) : 1);
  return length > 0 ? code : kNotUtf8;
}

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; });
}

size_t utf8_length(std::string_view text) {
  for (std::string_view rest = text; !rest.empty();) {
    if (take_character(rest) == kNotUtf8) return text.size() - rest.size() - 1;
  }
  return text.size();
}

std::string_view trimmed(std::string_view text) {
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view blank : {" ", "\t", "\u00A0"}) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

std::string in_quotes(std::string_view text, size_t longest) {
  std::string_view rest = text;
  for (size_t characters = 0; characters < longest && !rest.empty(); ++characters) take_character(rest);
  return fmt::format("\"{}{}\"", escape_controls(text.substr(0, text.size() - rest.size())), rest.empty() ? "" : "...");
}

std::optional<double> parse_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double value = 0;
  const char* const last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, value);
  if (error != std::errc{} || end != last) return std::nullopt;
  return value;
}

}  // namespace detail
}  // namespace gpucheck::nn
