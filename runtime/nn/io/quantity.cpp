#include "io/quantity.hpp"

#include <utf8proc.h>

#include <algorithm>

#include "io/cell.hpp"
#include "io/spelling.hpp"
#include "io/text.hpp"

namespace gpucheck::nn::detail {
namespace {

constexpr std::string_view kDigits = "0123456789";

// The sign may follow a country's letters, as in US$ and R$.
bool is_currency(std::string_view unit) {
  const size_t letters = unit.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ");
  if (letters > 3) return false;
  unit.remove_prefix(letters);
  const int32_t sign = take_character(unit);
  return unit.empty() && utf8proc_category(sign) == UTF8PROC_CATEGORY_SC;
}

// It begins with a letter or a symbol such as °.
bool is_word(std::string_view text) {
  if (text.empty()) return false;
  const utf8proc_category_t first = utf8proc_category(take_character(text));
  return (first >= UTF8PROC_CATEGORY_LU && first <= UTF8PROC_CATEGORY_LO) || first == UTF8PROC_CATEGORY_SO;
}

std::optional<double> amount_in(std::string_view text, char decimal_mark) {
  // "5,-" is five with no cents, and not minus five.
  if (text.ends_with(std::string{decimal_mark, '-'})) text.remove_suffix(2);
  return cell_number(text, decimal_mark);
}

// Signs and brackets may stand on either side of the unit: -$5, $-5, (5 €). They stay in `affix`.
std::string take_unit(std::string& affix) {
  constexpr const char* kOfTheNumber = " +-().,";
  const size_t begin = std::min(affix.find_first_not_of(kOfTheNumber), affix.size());
  const std::string unit = affix.substr(begin, affix.find_first_of(kOfTheNumber, begin) - begin);
  affix.erase(begin, unit.size());
  std::erase(affix, ' ');
  return unit;
}

std::optional<Quantity> with_symbol(std::string_view text, char decimal_mark) {
  const size_t begin = text.find_first_of(kDigits);
  const size_t end = text.find_last_of(kDigits) + 1;
  if (begin == 0 && end == text.size()) return std::nullopt;
  std::string before(text.substr(0, begin));
  std::string after(text.substr(end));
  const std::string first = take_unit(before);
  const std::string last = take_unit(after);
  if (first.empty() == last.empty() || kind_of_unit(first + last) == UnitKind::word) return std::nullopt;
  const std::optional<double> value = amount_in(before.append(text.substr(begin, end - begin)) + after, decimal_mark);
  if (!value) return std::nullopt;
  return Quantity{*value, first + last, last.empty()};
}

// Only after a space, since "1st" and "Room 5" are labels.
std::optional<Quantity> with_word(std::string_view text, char decimal_mark) {
  const size_t space = text.rfind(' ');
  if (space == std::string_view::npos || !is_word(text.substr(space + 1))) return std::nullopt;
  const std::optional<double> value = amount_in(trimmed(text.substr(0, space)), decimal_mark);
  if (!value) return std::nullopt;
  return Quantity{*value, std::string(text.substr(space + 1))};
}

}  // namespace

UnitKind kind_of_unit(std::string_view unit) {
  if (unit.empty()) return UnitKind::none;
  if (unit == "%") return UnitKind::percent;
  return is_currency(unit) ? UnitKind::currency : UnitKind::word;
}

std::optional<Quantity> cell_quantity(std::string_view cell, char decimal_mark) {
  if (const auto usual = decimal_mark == '.' ? parse_number(cell) : std::nullopt) return Quantity{*usual, {}};
  // Most labels have no digit, and folding them is slow. A full-width digit begins with this byte.
  if (std::ranges::none_of(cell, [](char byte) { return (byte >= '0' && byte <= '9') || byte == '\xEF'; }))
    return std::nullopt;
  const std::string plain = with_plain_forms(cell, Matching::unicode);
  const std::string_view text = trimmed(plain);
  if (const auto bare = amount_in(text, decimal_mark)) return Quantity{*bare, {}};
  if (text.find_first_of(kDigits) == std::string_view::npos) return std::nullopt;
  if (auto quantity = with_symbol(text, decimal_mark)) return quantity;
  return with_word(text, decimal_mark);
}

std::optional<Quantity> any_quantity(std::string_view cell, char likelier) {
  if (auto quantity = cell_quantity(cell, likelier == ',' ? ',' : '.')) return quantity;
  return cell_quantity(cell, likelier == ',' ? '.' : ',');
}

}  // namespace gpucheck::nn::detail
