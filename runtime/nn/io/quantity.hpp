// A number with the unit that people type beside it: $81000, 81.000 €, 12% or 3.5 kg.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace gpucheck::nn::detail {

enum class UnitKind { none, currency, percent, word };

UnitKind kind_of_unit(std::string_view unit);

struct Quantity {
  double value;  // as written: 12 for 12%
  std::string unit;
  bool unit_comes_first = false;

  UnitKind kind() const { return kind_of_unit(unit); }
};

// Empty if the cell is not a number with this decimal mark. The unit may be absent.
std::optional<Quantity> cell_quantity(std::string_view cell, char decimal_mark);

// With `likelier` as the decimal mark if the cell allows that, and otherwise with the other one.
std::optional<Quantity> any_quantity(std::string_view cell, char likelier = '.');

}  // namespace gpucheck::nn::detail
