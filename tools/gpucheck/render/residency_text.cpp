#include "render/residency_text.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "render/stack_text.hpp"

namespace gpucheck::report {
namespace {

constexpr size_t kSitesInSummary = 2;

std::string amount_text(Measure measure, const Work& work) {
  if (measure == Measure::seconds && work.seconds > 0) return duration_text(work.seconds);
  return measure == Measure::bytes ? size_text(work.bytes) : grouped(work.calls);
}

}  // namespace

std::vector<ResidencyRow> residency_rows(const Residency& residency) {
  std::vector<ResidencyRow> rows;
  for (const ActivityInfo& activity : kActivities) {
    const auto& [work, sites] = residency[activity.activity];
    if (work.calls == 0 && work.bytes == 0) continue;
    ResidencyRow row{.title = std::string(activity.title), .calls = counted(work.calls, activity.one, activity.many)};
    if (activity.measure == Measure::bytes) row.bytes = size_text(work.bytes);
    if (work.seconds > 0) row.time = duration_text(work.seconds);
    for (const Site& site : sites) row.top.push_back({&site.frame, amount_text(activity.measure, site.work)});
    rows.push_back(std::move(row));
  }
  return rows;
}

std::string residency_caption(const Residency& residency, uint64_t processes) {
  return fmt::format("{} since the first GPU call{}", duration_text(residency.seconds),
                     processes > 1 ? ", summed over processes, with the largest one's peak" : "");
}

std::vector<std::string> residency_lines(const Residency& residency, uint64_t processes, const Palette& palette) {
  const std::vector<ResidencyRow> rows = residency_rows(residency);
  if (rows.empty()) return {};
  const auto width = [&](std::string ResidencyRow::*column) {
    size_t widest = 0;
    for (const ResidencyRow& row : rows) widest = std::max(widest, (row.*column).size());
    return widest;
  };
  std::vector<std::string> lines = {"Residency:   " + residency_caption(residency, processes)};
  for (const ResidencyRow& row : rows) {
    std::string line = fmt::format("  {:<{}}  {:>{}}  {:>{}}  {:>{}}", row.title, width(&ResidencyRow::title),
                                   row.calls, width(&ResidencyRow::calls), row.bytes, width(&ResidencyRow::bytes),
                                   row.time, width(&ResidencyRow::time));
    for (size_t i = 0; i < std::min(row.top.size(), kSitesInSummary); ++i) {
      const std::string place = place_of(*row.top[i].frame);
      line += (i == 0 ? "  " : ", ") + palette.place(place.substr(place.rfind('/') + 1));
      if (row.top.size() > 1) line += " (" + row.top[i].amount + ')';
    }
    lines.push_back(line.substr(0, line.find_last_not_of(' ') + 1));
  }
  return lines;
}

}  // namespace gpucheck::report
