#include "io/cell.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "io/spelling.hpp"
#include "io/text.hpp"

namespace gpucheck::nn::detail {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

// "1,234,567" as "1234567". Empty unless one mark splits the digits into proper groups.
std::optional<std::string> ungrouped(std::string_view whole, char decimal_mark) {
  const auto lead = static_cast<size_t>(std::ranges::find_if_not(whole, is_digit) - whole.begin());
  if (lead == whole.size()) return std::string(whole);
  const char mark = whole[lead];
  const bool is_group_mark = mark == ' ' || mark == '\'' || mark == (decimal_mark == '.' ? ',' : '.');
  if (!is_group_mark || lead == 0 || lead > 3 || whole[0] == '0') return std::nullopt;
  std::string digits(whole.substr(0, lead));
  for (whole.remove_prefix(lead); !whole.empty(); whole.remove_prefix(4)) {
    if (whole.size() < 4 || whole[0] != mark || !std::ranges::all_of(whole.substr(1, 3), is_digit)) return std::nullopt;
    digits += whole.substr(1, 3);
  }
  return digits;
}

}  // namespace

bool means_missing(std::string_view cell) {
  constexpr auto kMarkers = std::to_array<std::string_view>({"na", "n/a", "#n/a", "nan", "null", "?", "-", "."});
  if (cell.empty()) return true;
  return cell.size() <= 4 && !is_digit(cell[0]) &&
         std::ranges::count(kMarkers, comparable(cell, Matching::latin1)) != 0;
}

std::optional<double> cell_number(std::string_view cell, char decimal_mark) {
  if (const auto usual = decimal_mark == '.' ? parse_number(cell) : std::nullopt) return usual;
  const std::string plain = with_plain_forms(cell, Matching::latin1);
  std::string_view text = plain;
  const bool bracketed = text.starts_with('(') && text.ends_with(')');
  const bool negative = bracketed || text.starts_with('-') || text.ends_with('-');
  if (bracketed) {
    text = text.substr(1, text.size() - 2);
  } else if (text.starts_with('-') || (!negative && text.starts_with('+'))) {
    text.remove_prefix(1);
  } else if (negative) {
    text.remove_suffix(1);
  }

  const size_t whole_end = std::min({text.find(decimal_mark), text.find_first_of("eE"), text.size()});
  std::optional<std::string> number = ungrouped(text.substr(0, whole_end), decimal_mark);
  if (!number) return std::nullopt;
  const size_t digits = number->size();
  *number += text.substr(whole_end);
  if (digits < number->size() && (*number)[digits] == decimal_mark) (*number)[digits] = '.';
  const std::optional<double> value = parse_number(*number);
  return value && negative ? -*value : value;
}

}  // namespace gpucheck::nn::detail
