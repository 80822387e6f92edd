#include "engine/probes/unwritten.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>
#include <vector>

namespace gpucheck {
namespace {

constexpr uint64_t kMaxStructWords = 128;
constexpr uint64_t kMaxLoneStructWords = 64;
// A gap at the very end could as well be an off-by-one, or a matrix's last column, so it passes only in small structs.
constexpr uint64_t kMaxTailPaddedWords = 16;
constexpr uint64_t kMaxLoneTailPaddedWords = 8;
// With fewer records, or in a longer one, a gap at the end could as well be the right edge of a small matrix.
constexpr uint64_t kMinRecords = 8;
constexpr uint64_t kMaxTailUnsetWords = 64;
// Sizes are rounded to a page at most. A tail of one element is likelier an off-by-one, and one that begins after whole
// blocks of threads, or is a simple fraction of the buffer, is likelier a wrong grid or a wrong element size.
constexpr uint64_t kMaxRoundingBytes = 4096;
constexpr uint64_t kMaxElementBytes = 8;
constexpr uint64_t kBlockBytes = 512;
constexpr uint64_t kMaxSimpleFraction = 8;

// Padding of a word or more comes before an 8- or 16-byte boundary, and is shorter than that alignment.
bool is_padded_layout(const std::vector<bool>& unwritten, uint64_t max_tail_padded_words) {
  const uint64_t words = unwritten.size();
  const auto gap_words = static_cast<uint64_t>(std::count(unwritten.begin(), unwritten.end(), true));
  if (words % 2 != 0 || gap_words == 0 || 2 * gap_words >= words) return false;
  uint64_t run = 0;
  for (uint64_t end = 1; end <= words; ++end) {
    run = unwritten[end - 1] ? run + 1 : 0;
    if (run == 0 || (end < words && unwritten[end])) continue;
    if (run > 3 || end % (run == 1 ? 2 : 4) != 0) return false;
    if (end == words && run == gap_words && words > max_tail_padded_words) return false;
  }
  return true;
}

// Which words of each period are unwritten, if the poison repeats with that period.
std::optional<std::vector<bool>> repeating_layout(const ScanResult& scan, const Extent& scanned, uint64_t first,
                                                  uint64_t period) {
  // Only the ends of a large host block are poisoned, so the pattern may stop early.
  uint64_t window = scan.sample_words;
  while (window > 0 && !scan.sampled_unwritten(window - 1)) --window;
  if (window < 4 * period) window = scan.sample_words;
  if (first >= period || first + window < 2 * period) return std::nullopt;

  std::vector<uint64_t> seen(period);
  std::vector<uint64_t> hits(period);
  for (uint64_t i = 0; i < window; ++i) {
    ++seen[(first + i) % period];
    if (scan.sampled_unwritten(i)) ++hits[(first + i) % period];
  }
  // A small field shares its word with padding, and now and then equals the poison that it replaced.
  std::vector<bool> layout(period);
  uint64_t in_layout = 0;
  for (uint64_t column = 0; column < period; ++column) {
    layout[column] = hits[column] == seen[column] && (column >= first || seen[column] > 1) && hits[column] != 0;
    if (layout[column]) in_layout += hits[column];
  }
  const uint64_t sampled = std::accumulate(hits.begin(), hits.end(), uint64_t{0});
  const uint64_t expected = std::count(layout.begin(), layout.end(), true) * (scanned.bytes() / 4 / period + 1);
  if ((sampled - in_layout) * 20 > sampled || scan.counts.found > expected + expected / 20) return std::nullopt;
  return layout;
}

}  // namespace

bool holds_poison(const ScanResult& scan, const Extent& scanned) {
  const ScanCounts& counts = scan.counts;
  if (counts.found == 0) return false;
  if (counts.solid_chunks != 0 || counts.lookalikes == 0) return true;
  const bool dense_with_lookalikes = counts.lookalikes * 64 > scanned.bytes() / 4;
  return counts.pairs != 0 && !dense_with_lookalikes;
}

bool is_unset_field(const ScanResult& scan, const Extent& scanned) {
  if (!scanned.is_contiguous()) return false;
  const uint64_t first = (scan.counts.first - scanned.address) / 4;
  const uint64_t words = scanned.row_bytes / 4;
  for (uint64_t period = 2; period <= std::min(kMaxStructWords, words / kMinRecords); ++period) {
    const auto layout = words % period == 0 ? repeating_layout(scan, scanned, first, period) : std::nullopt;
    if (!layout) continue;
    const auto unset = static_cast<uint64_t>(std::count(layout->begin(), layout->end(), true));
    const bool is_only_at_end = std::is_sorted(layout->begin(), layout->end());
    // Rows that are missing altogether add to the count.
    return unset < period && scan.counts.found <= unset * (words / period) &&
           (!is_only_at_end || period <= kMaxTailUnsetWords);
  }
  return false;
}

bool is_rounding_of_size(const ScanResult& scan, const Extent& scanned) {
  const uint64_t bytes = scanned.bytes();
  const uint64_t tail = 4 * scan.counts.found;
  if (!scanned.is_contiguous() || scan.counts.first + tail != scanned.end()) return false;
  const uint64_t unit = std::min(uint64_t{1} << std::countr_zero(bytes), kMaxRoundingBytes);
  const bool is_simple_fraction = bytes % tail == 0 && bytes / tail <= kMaxSimpleFraction;
  return tail < unit && tail > kMaxElementBytes && 2 * tail < bytes && (bytes - tail) % kBlockBytes != 0 &&
         !is_simple_fraction;
}

bool is_struct_padding(const ScanResult& scan, const Extent& scanned) {
  if (scan.counts.found == 0 || scan.counts.solid_chunks != 0) return false;
  const uint64_t first = (scan.counts.first - scanned.address) / 4;
  const uint64_t words = scanned.row_bytes / 4;
  if (scanned.is_contiguous() && words <= kMaxLoneStructWords) {
    std::vector<bool> layout(words);
    for (uint64_t i = 0; i < scan.sample_words && first + i < words; ++i) layout[first + i] = scan.sampled_unwritten(i);
    if (is_padded_layout(layout, kMaxLoneTailPaddedWords)) return true;
  }
  for (uint64_t period = 4; period <= kMaxStructWords; period += 2) {
    if (const auto layout = repeating_layout(scan, scanned, first, period)) {
      return is_padded_layout(*layout, kMaxTailPaddedWords);
    }
  }
  return false;
}

}  // namespace gpucheck
