#include "io/spelling.hpp"

#include <utf8proc.h>

#include <cstdlib>
#include <memory>

#include "io/text.hpp"

namespace gpucheck::nn::detail {
namespace {

// Bytes that are not UTF-8 come back as they are.
std::string mapped(std::string_view text, int options) {
  uint8_t* bytes = nullptr;
  const auto length = utf8proc_map(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &bytes,
                                   static_cast<utf8proc_option_t>(options));
  const std::unique_ptr<uint8_t, void (*)(void*)> owner(bytes, std::free);
  if (length == UTF8PROC_ERROR_NOMEM) throw std::bad_alloc();
  return length < 0 ? std::string(text) : std::string(bytes, bytes + length);
}

template <class Chosen>
std::string mapped_where(std::string_view text, int options, Chosen chosen) {
  std::string result;
  for_each_character(text, [&](int32_t code, std::string_view bytes) {
    if (code >= 0x80 && chosen(code)) {
      result += mapped(bytes, options);
    } else {
      result += bytes;
    }
  });
  return result;
}

// Not every compatibility form, since then 10² would be 102.
bool differs_only_in_width(int32_t code) {
  const auto type = utf8proc_get_property(code)->decomp_type;
  return type == UTF8PROC_DECOMP_TYPE_WIDE || type == UTF8PROC_DECOMP_TYPE_NARROW;
}

bool is_plain_form_in_latin1_matching(int32_t code) {
  const bool is_full_width_ascii = code >= 0xFF01 && code <= 0xFF5E;
  const bool is_space = code == 0xA0 || code == 0x2009 || code == 0x202F || code == 0x3000;
  return is_full_width_ascii || is_space || code == int32_t{U'−'};
}

// Letters such as Ø and Æ have no accent to take off.
bool is_accented_latin1(int32_t code) {
  return code >= 0xC0 && code <= 0xFF && utf8proc_get_property(code)->decomp_seqindex != UINT16_MAX;
}

}  // namespace

std::string with_plain_forms(std::string_view text, Matching matching) {
  if (is_ascii(text)) return std::string(text);
  constexpr int kCompatible = UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT;
  if (matching == Matching::latin1) {
    return mapped_where(text, kCompatible | UTF8PROC_LUMP, is_plain_form_in_latin1_matching);
  }
  return mapped(mapped_where(text, kCompatible, differs_only_in_width), UTF8PROC_COMPOSE | UTF8PROC_LUMP);
}

std::string comparable(std::string_view text, Matching matching) {
  std::string key(trimmed(with_plain_forms(text, matching)));
  for (char& letter : key) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  if (!is_ascii(key)) {
    constexpr int kFolded = UTF8PROC_DECOMPOSE | UTF8PROC_CASEFOLD;
    key = matching == Matching::latin1 ? mapped_where(key, kFolded, is_accented_latin1) : mapped(key, kFolded);
  }
  if (key.size() > 1 && key.back() == '.') key.pop_back();
  return key;
}

}  // namespace gpucheck::nn::detail
