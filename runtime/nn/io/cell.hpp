// What the text of one cell means: nothing, or a number as people write them.
#pragma once

#include <optional>
#include <string_view>

namespace gpucheck::nn::detail {

bool means_missing(std::string_view cell);

// Allows groups of thousands, an exponent, and a minus sign before, after or as brackets. Empty if the cell is not a
// number with this decimal mark. The labels of saved models depend on it, so new forms go in cell_quantity.
std::optional<double> cell_number(std::string_view cell, char decimal_mark);

inline bool looks_numeric(std::string_view cell) { return cell_number(cell, '.') || cell_number(cell, ','); }

}  // namespace gpucheck::nn::detail
