#include "render/html_figures.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/terminal_text.hpp"

namespace gpucheck::report {
namespace {

constexpr double kMapWidth = 1000;
constexpr double kThinnestMark = 2;  // so that one word in a gigabyte shows

std::string legend_key(std::string_view style, std::string_view text) {
  return fmt::format(R"(<span class="key {}">{}</span>)", style, text);
}

std::string chart(std::string_view style, const std::string& caption, const std::vector<uint64_t>& values,
                  size_t steps) {
  const uint64_t most = values.empty() ? 0 : std::ranges::max(values);
  if (most == 0) return "";
  std::string path = "M0 100";
  for (const uint64_t value : values) {
    const double height = value == 0 ? 0 : std::max(1.5, 100 * static_cast<double>(value) / static_cast<double>(most));
    path += fmt::format("V{:.1f}h1", 100 - height);
  }
  return fmt::format(R"(<figure class="chart {0}"><figcaption>{1}, at most {2}</figcaption>)"
                     R"(<svg role="img" aria-label="{1}" viewBox="0 0 {3} 100" preserveAspectRatio="none">)"
                     R"(<path d="{4}V100Z"/></svg></figure>)",
                     style, caption, size_text(most), steps, path);
}

}  // namespace

std::string buffer_map(const Finding& finding) {
  if (!finding.buffer || !finding.buffer->at_fault) return "";
  const BufferInfo& buffer = *finding.buffer;
  const auto [first, end] = *buffer.at_fault;
  // A wild access may lie far outside, and must leave the buffer its share of the bar.
  const double bytes = std::max(1.0, static_cast<double>(buffer.bytes));
  const double low = std::clamp(static_cast<double>(first), -bytes, 0.0);
  const double high = std::clamp(static_cast<double>(end), bytes, 2 * bytes);
  const auto position = [&](double offset) { return (std::clamp(offset, low, high) - low) / (high - low) * kMapWidth; };
  const auto bar = [&](std::string_view style, auto from, auto to, double thinnest = kThinnestMark) {
    const double x = std::min(position(static_cast<double>(from)), kMapWidth - thinnest);
    return fmt::format(R"(<rect class="{}" x="{:.2f}" width="{:.2f}" height="1"/>)", style, x,
                       std::max(thinnest, position(static_cast<double>(to)) - x));
  };

  std::string bars = bar("rest", 0, bytes);
  std::string legend;
  const std::optional<UnwrittenBytes>& unwritten = buffer.unwritten;
  if (!unwritten) {
    bars += bar("at-fault", first, end);
    legend = legend_key("at-fault", "at fault");
  } else if (legend = legend_key("at-fault", counted(unwritten->bytes, "byte", "bytes") + " never written");
             static_cast<double>(unwritten->bytes) >= static_cast<double>(end) - static_cast<double>(first)) {
    bars += bar("at-fault", first, end);
  } else {
    const double thinnest = unwritten->runs.size() < 100 ? kThinnestMark : 0;
    if (const int64_t known_end = std::max(first, unwritten->runs_end); known_end < end) {
      bars += bar("partly", known_end, end);
      legend += legend_key("partly", "holds some of them");
    }
    for (const FaultyBytes& run : unwritten->runs) bars += bar("at-fault", run.first, run.end, thinnest);
  }
  return fmt::format(R"(<figure class="map"><svg role="img" aria-label="The buffer's bytes" viewBox="0 0 {} 1" )"
                     R"(preserveAspectRatio="none">{}</svg><div class="axis"><span>{}</span><span>{}{}</span>)"
                     "<span>{}</span></div></figure>\n",
                     kMapWidth, bars, first < 0 ? std::to_string(first) : "0", legend,
                     legend_key("rest", "the rest of the buffer"),
                     grouped(std::max(buffer.bytes, static_cast<uint64_t>(std::max<int64_t>(0, end)))));
}

std::string history_charts(const History& history) {
  const size_t steps = std::max({history.memory.size(), history.uploaded.size(), history.downloaded.size()});
  const std::string step = duration_text(history.step_seconds);
  const std::string charts = chart("memory", "Device memory in use", history.memory, steps) +
                             chart("up", "Uploaded per " + step, history.uploaded, steps) +
                             chart("down", "Downloaded per " + step, history.downloaded, steps);
  if (charts.empty()) return "";
  const double seconds = history.step_seconds * static_cast<double>(steps);
  return charts + fmt::format(R"(<div class="axis"><span>0</span><span>{}</span><span>{}</span></div>)",
                              duration_text(seconds / 2), duration_text(seconds));
}

}  // namespace gpucheck::report
