#include "io/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstdlib>

namespace gpucheck::nn::detail {
namespace {

constexpr char32_t kInvalid = 0xFFFFFFFF;

// Removes one character from the front; or one byte, and returns kInvalid.
char32_t take_character(std::string_view& text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const std::string_view whole = text;
  text.remove_prefix(1);
  if (lead < 0x80) return lead;
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || length > whole.size()) return kInvalid;
  char32_t code = lead & (0x7FU >> length);
  for (const char next : whole.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) return kInvalid;
    code = code << 6 | (next & 0x3F);
  }
  constexpr std::array<char32_t, 5> kLowest{0, 0, 0x80, 0x800, 0x10000};
  if (code < kLowest.at(length) || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) return kInvalid;
  text = whole.substr(length);
  return code;
}

// Calls visit(character, its bytes).
template <class Visit>
void for_each_character(std::string_view text, Visit visit) {
  while (!text.empty()) {
    const std::string_view before = text;
    const char32_t code = take_character(text);
    visit(code, before.substr(0, before.size() - text.size()));
  }
}

// Latin-1's accented letters as a plain letter and a combining mark, which is how macOS stores them.
struct Accent {
  std::string_view mark;
  std::u32string_view accented;
  std::string_view plain;
};
constexpr auto kAccents = std::to_array<Accent>({{"\u0300", U"àèìòù", "aeiou"},
                                                 {"\u0301", U"áéíóúý", "aeiouy"},
                                                 {"\u0302", U"âêîôû", "aeiou"},
                                                 {"\u0303", U"ãñõ", "ano"},
                                                 {"\u0308", U"äëïöüÿ", "aeiouy"},
                                                 {"\u030A", U"å", "a"},
                                                 {"\u0327", U"ç", "c"}});

}  // namespace

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    if (take_character(text) == kInvalid) return false;
  }
  return true;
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

std::string with_ascii_forms(std::string_view text) {
  std::string plain;
  for_each_character(text, [&](char32_t code, std::string_view bytes) {
    if (code >= U'！' && code <= U'～') {
      plain += static_cast<char>(code - U'！' + '!');
    } else if (code == U'−') {
      plain += '-';
    } else if (code == 0xA0 || code == 0x2009 || code == 0x202F || code == 0x3000) {
      plain += ' ';
    } else {
      plain += bytes;
    }
  });
  return plain;
}

std::string comparable(std::string_view text) {
  std::string key;
  for_each_character(trimmed(with_ascii_forms(text)), [&](char32_t code, std::string_view bytes) {
    if ((code >= 'A' && code <= 'Z') || (code >= U'À' && code <= U'Þ' && code != U'×')) code += 'a' - 'A';
    if (code < 0x80) {
      key += static_cast<char>(code);
      return;
    }
    for (const Accent& accent : kAccents) {
      const size_t index = accent.accented.find(code);
      if (index == std::u32string_view::npos) continue;
      key.append(1, accent.plain[index]).append(accent.mark);
      return;
    }
    key += bytes;
  });
  if (key.size() > 1 && key.back() == '.') key.pop_back();
  return key;
}

std::string in_quotes(std::string_view text, size_t longest) {
  std::string shown;
  size_t characters = 0;
  for_each_character(text.substr(0, 4 * longest + 4), [&](char32_t code, std::string_view bytes) {
    if (++characters > longest) return;
    const bool is_control = code < 0x20 || (code >= 0x7F && code < 0xA0) || (code >= 0x202A && code <= 0x202E) ||
                            (code >= 0x2066 && code <= 0x2069);
    if (!is_control && code != kInvalid) {
      shown += bytes;
      return;
    }
    for (const char byte : bytes) shown += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
  });
  return fmt::format("\"{}{}\"", shown, characters > longest ? "..." : "");
}

std::optional<double> parse_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double value = 0;
  const char* const last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, value);
  if (error != std::errc{} || end != last) return std::nullopt;
  return value;
}

}  // namespace gpucheck::nn::detail
