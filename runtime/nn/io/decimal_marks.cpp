#include "io/decimal_marks.hpp"

#include <algorithm>
#include <cmath>

#include "io/quantity.hpp"

namespace gpucheck::nn::detail {
namespace {

// How many cells can be read with only one of the two marks.
struct MarkVotes {
  size_t point = 0;
  size_t comma = 0;

  void add(bool for_point) { ++(for_point ? point : comma); }
  char majority() const { return comma > point ? ',' : point > 0 ? '.' : '\0'; }
  char unanimous() const { return point == 0 || comma == 0 ? majority() : '\0'; }
};

struct FileVotes {
  MarkVotes all;
  MarkVotes bare;  // A column of bare numbers asks these first: saved models learnt it by their vote alone.
};

struct MarkEvidence {
  MarkVotes votes;
  bool doubt_has_unit = false;  // other than %
  char customary = 0;
};

MarkEvidence evidence_in(const Table::Column& column, FileVotes& file) {
  MarkEvidence evidence;
  for (const std::string& cell : column.cells) {
    const std::optional<Quantity> with_point = cell_quantity(cell, '.');
    const std::optional<Quantity> with_comma = cell_quantity(cell, ',');
    if (!with_point && !with_comma) continue;
    const UnitKind kind = (with_point ? with_point : with_comma)->kind();
    if (!with_point || !with_comma) {
      evidence.votes.add(with_point.has_value());
      file.all.add(with_point.has_value());
      if (kind == UnitKind::none) file.bare.add(with_point.has_value());
    } else if (with_point->value != with_comma->value && (kind == UnitKind::currency || kind == UnitKind::word)) {
      evidence.doubt_has_unit = true;
      // "$81,000" and "81.000 €" are how thousands are written, whereas "$3.499" may be a price of fuel.
      const bool point_groups = std::abs(with_comma->value) > std::abs(with_point->value);
      if (kind == UnitKind::currency && point_groups != with_point->unit_comes_first) {
        evidence.customary = point_groups ? ',' : '.';
      }
    }
  }
  return evidence;
}

char mark_of(const Table::Column& column, const MarkEvidence& own, const FileVotes& file, char separator) {
  if (const char mark = own.votes.majority()) return mark;
  const char elsewhere = file.all.unanimous();
  if (own.customary != 0) return elsewhere == 0 || elsewhere == own.customary ? own.customary : '\0';
  if (own.doubt_has_unit) return elsewhere;
  if (const char mark = file.bare.unanimous()) return mark;
  const auto has_comma = [](const std::string& cell) { return cell.find(',') != std::string::npos; };
  return separator == ',' && std::ranges::none_of(column.cells, has_comma) ? '.' : elsewhere;
}

}  // namespace

void settle_decimal_marks(Table& table, char separator) {
  FileVotes file;
  std::vector<MarkEvidence> evidence;
  evidence.reserve(table.columns.size());
  for (const Table::Column& column : table.columns) evidence.push_back(evidence_in(column, file));
  for (size_t index = 0; index < evidence.size(); ++index) {
    table.columns[index].decimal_mark = mark_of(table.columns[index], evidence[index], file, separator);
  }
}

}  // namespace gpucheck::nn::detail
