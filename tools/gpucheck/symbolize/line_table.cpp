#include "symbolize/line_table.hpp"

#include <elfutils/libdw.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <new>
#include <span>

namespace gpucheck::report {
namespace {

// libdw wants one address space, so each section gets a range of its own.
constexpr unsigned kSectionShift = 32;

uint64_t flat_address(SectionAddress address) { return (address.section << kSectionShift) + address.offset; }

// libdw relocates only for the processors that it knows.
std::string relocated(std::string_view cubin) {
  const ElfImage image(cubin);
  const std::string_view lines = image.section(".debug_line");
  std::string copy(cubin);
  for (const auto& [field, target, is_to_code] : image.relocations_of(".debug_line")) {
    const std::string_view bytes = ByteReader(lines).from(field).take(is_to_code ? 8 : 4);
    uint64_t value = 0;
    std::memcpy(&value, bytes.data(), bytes.size());
    value += is_to_code ? flat_address(target) : target.offset;
    std::memcpy(copy.data() + (bytes.data() - cubin.data()), &value, bytes.size());
  }
  return copy;
}

// libdw's own handler would exit with 1, which stands for findings.
__attribute__((noreturn)) void fail_as_new_does() {
  if (const std::new_handler handler = std::get_new_handler()) handler();
  std::abort();
}

struct LineRow {
  Dwarf_Line* line = nullptr;
  Dwarf_Addr address = 0;
  bool ends_sequence = false;
};

std::vector<LineRow> rows_of(Dwarf_Lines* table, size_t count) {
  std::vector<LineRow> rows(count);
  for (size_t i = 0; i < count; ++i) {
    rows[i].line = dwarf_onesrcline(table, i);
    dwarf_lineaddr(rows[i].line, &rows[i].address);
    dwarf_lineendsequence(rows[i].line, &rows[i].ends_sequence);
  }
  return rows;
}

std::vector<SourcePosition> positions_in(Dwarf* dwarf, Dwarf_Lines* table, std::span<const LineRow> rows,
                                         uint64_t address) {
  // Rows that share an address go from the outermost call to the innermost, so the last one counts.
  const auto next = std::ranges::upper_bound(rows, address, {}, &LineRow::address);
  const auto is_inside = [&](const LineRow& row) { return row.address >> kSectionShift == address >> kSectionShift; };
  auto first = next;  // of the sequence
  while (first != rows.begin() && is_inside(first[-1]) && !first[-1].ends_sequence) --first;
  if (first == next || next == rows.end() || !is_inside(*next)) return {};

  std::vector<SourcePosition> positions;
  for (Dwarf_Line* line = next[-1].line; positions.size() < kMaxInlineDepth;) {
    const char* const file = dwarf_linesrc(line, nullptr, nullptr);
    int number = 0;
    if (!file || dwarf_lineno(line, &number) != 0) break;
    positions.push_back({std::filesystem::path(file).lexically_normal(), static_cast<uint32_t>(number)});
    const Dwarf_Line* const context = dwarf_linecontext(table, line);
    if (!context) return positions;
    // nvcc counts the calling row from the start of its sequence, and libdw from the start of the table.
    const auto caller = std::ranges::find(rows, context, &LineRow::line) - rows.begin();
    const char* const function = dwarf_linefunctionname(dwarf, line);
    if (!function || caller >= rows.end() - first) break;
    positions.back().inlined_function = function;
    line = first[caller].line;
  }
  throw MalformedData("a row of the line table is damaged");
}

}  // namespace

std::vector<SourcePosition> source_positions(std::string_view cubin, SectionAddress address) {
  const std::string bytes = relocated(cubin);
  const ElfImage image(bytes);
  const std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf(dwarf_begin_elf(image.handle(), DWARF_C_READ, nullptr),
                                                      dwarf_end);
  if (!dwarf) return {};
  dwarf_new_oom_handler(dwarf.get(), fail_as_new_does);
  Dwarf_CU* unit = nullptr;
  Dwarf_Lines* table = nullptr;
  size_t count = 0;
  for (Dwarf_Off at = 0; dwarf_next_lines(dwarf.get(), at, &at, &unit, nullptr, nullptr, &table, &count) == 0;) {
    auto positions = positions_in(dwarf.get(), table, rows_of(table, count), flat_address(address));
    if (!positions.empty()) return positions;
  }
  return {};
}

}  // namespace gpucheck::report
