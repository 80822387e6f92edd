// Works out whether each column writes its decimals with a point or a comma.
#pragma once

#include "gpucheck/nn/csv.hpp"

namespace gpucheck::nn::detail {

// A column's own cells decide, then the rest of the file. Only the likes of "1,234" and "1.234" can be left open.
void settle_decimal_marks(Table& table, char separator);

}  // namespace gpucheck::nn::detail
