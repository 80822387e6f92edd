#include "base/terminal_text.hpp"

#include <fmt/format.h>

#include <bit>

namespace gpucheck::report {
namespace {

// The length of the character that starts the text, or 0 if it is malformed or would steer the terminal.
size_t safe_character_bytes(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7F ? 1 : 0;
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || length > text.size()) return 0;
  uint32_t code = lead & (0x7FU >> length);
  for (const char c : text.substr(1, length - 1)) {
    if ((c & 0xC0) != 0x80) return 0;
    code = code << 6 | (c & 0x3F);
  }
  constexpr uint32_t kSmallest[] = {0xA0, 0x800, 0x10000};  // Below are controls and overlong forms.
  const bool valid = code >= kSmallest[length - 2] && code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF);
  const bool reorders = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return valid && !reorders ? length : 0;
}

}  // namespace

std::string printable(std::string_view text, size_t max_characters) {
  std::string result;
  for (size_t characters = 0; !text.empty(); ++characters) {
    if (characters == max_characters) return result + "...";
    const size_t length = safe_character_bytes(text);
    if (length) {
      result += text.substr(0, length);
    } else {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    }
    text.remove_prefix(length ? length : 1);
  }
  return result;
}

std::string Palette::severity(Severity severity, const std::string& text) const {
  constexpr std::array<const char*, kSeverityNames.size()> kCodes = {"1;34", "1;33", "1;31"};
  return paint(kCodes.at(static_cast<size_t>(severity)), text);
}

std::string Palette::paint(const char* code, const std::string& text) const {
  return enabled_ ? fmt::format("\x1b[{}m{}\x1b[0m", code, text) : text;
}

std::string counted(uint64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", grouped(count), count == 1 ? one : many);
}

std::string size_text(uint64_t bytes) {
  if (bytes < 1024) return counted(bytes, "byte", "bytes");
  double size = static_cast<double>(bytes) / 1024;
  std::string_view prefixes = "KMGTPE";
  for (; size >= 1024; size /= 1024) prefixes.remove_prefix(1);
  return fmt::format("{:.1f} {}iB", size, prefixes.front());
}

std::string duration_text(double seconds) {
  if (seconds < 1e-3) return fmt::format("{:.0f} us", seconds * 1e6);
  return seconds < 1 ? fmt::format("{:.1f} ms", seconds * 1e3) : fmt::format("{:.2f} s", seconds);
}

std::string grouped(uint64_t number) {
  std::string digits = std::to_string(number);
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, ",");
  return digits;
}

}  // namespace gpucheck::report
