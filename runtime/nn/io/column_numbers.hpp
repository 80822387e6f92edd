// Reads a whole column as numbers of one unit.
#pragma once

#include "gpucheck/nn/csv.hpp"

namespace gpucheck::nn::detail {

bool holds_numbers(const Table::Column& column);

// The commonest one, which may be none.
std::string unit_of(const Table::Column& column);

// As Table::numbers. A cell that cannot be in `unit` is an error.
std::vector<double> numbers_in_unit(const Table& table, const Table::Column& column, std::string unit);

}  // namespace gpucheck::nn::detail
