#include "io/column_index.hpp"

#include <algorithm>

#include "io/spelling.hpp"
#include "io/text.hpp"

namespace gpucheck::nn {
namespace detail {

ColumnIndex::ColumnIndex(const Table& table) : table_(table) {
  for (const Table::Column& column : table.columns) {
    strict_.emplace(comparable(column.name, Matching::latin1), &column);
    loose_.emplace(comparable(column.name, Matching::unicode), &column);
  }
}

const Table::Column& ColumnIndex::find(const std::string& name) const {
  if (const auto found = strict_.find(comparable(name, Matching::latin1)); found != strict_.end()) {
    return *found->second;
  }
  const auto [first, last] = loose_.equal_range(comparable(name, Matching::unicode));
  if (std::distance(first, last) == 1) return *first->second;

  constexpr size_t kMostListed = 30;
  std::string names;
  for (size_t index = 0; index < std::min(table_.columns.size(), kMostListed); ++index) {
    names += (index == 0 ? "" : ", ") + in_quotes(table_.columns[index].name);
  }
  throw file_error("{}: there is {} column {}. The columns are {}{}.", table_.path,
                   first == last ? "no" : "more than one", in_quotes(name), names,
                   table_.columns.size() > kMostListed ? " and more" : "");
}

}  // namespace detail

const Table::Column& Table::column(const std::string& name) const {
  const auto exact = std::ranges::find(columns, name, &Column::name);
  return exact != columns.end() ? *exact : detail::ColumnIndex(*this).find(name);
}

}  // namespace gpucheck::nn
