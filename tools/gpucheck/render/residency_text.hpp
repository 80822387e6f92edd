// Where the data lived and what moving it took, as printable text.
#pragma once

#include <string>
#include <vector>

#include "base/report.hpp"
#include "base/terminal_text.hpp"

namespace gpucheck::report {

struct ResidencyRow {
  struct Line {
    const Frame* frame;
    std::string amount;
  };

  std::string title;
  std::string calls;
  std::string bytes;
  std::string time;
  std::vector<Line> top;
};

// A row for each activity that took place.
std::vector<ResidencyRow> residency_rows(const Residency& residency);

// What the table's numbers are of.
std::string residency_caption(const Residency& residency, uint64_t processes);

// The table, for the summary.
std::vector<std::string> residency_lines(const Residency& residency, uint64_t processes, const Palette& palette);

}  // namespace gpucheck::report
