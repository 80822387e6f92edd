// Finds a table's columns by name.
#pragma once

#include <unordered_map>

#include "gpucheck/nn/csv.hpp"

namespace gpucheck::nn::detail {

class ColumnIndex {
 public:
  explicit ColumnIndex(const Table& table);

  // As Table::column.
  const Table::Column& find(const std::string& name) const;

 private:
  const Table& table_;
  // The stricter match comes first, since a saved model may have both a column Ø and a column ø.
  std::unordered_map<std::string, const Table::Column*> strict_;
  std::unordered_multimap<std::string, const Table::Column*> loose_;
};

}  // namespace gpucheck::nn::detail
