#include "engine/checks/leak.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace gpucheck {
namespace {

constexpr uint64_t kMinGrowthSteps = 512;
constexpr Seconds kMinGrowthTime{30};
// Two could be a double buffer.
constexpr size_t kMinAbandonedAtReset = 3;

std::vector<std::vector<AllocationPtr>> by_site(const std::vector<AllocationPtr>& live) {
  std::map<const Stack*, size_t> index_of_site;
  std::vector<std::vector<AllocationPtr>> sites;
  for (const AllocationPtr& buffer : live) {
    const size_t index = index_of_site.try_emplace(buffer->allocated_at, sites.size()).first->second;
    sites.resize(std::max(sites.size(), index + 1));
    sites[index].push_back(buffer);
  }
  return sites;
}

Finding leak_of(const std::vector<AllocationPtr>& buffers, std::string_view what_happened) {
  uint64_t bytes = 0;
  for (const AllocationPtr& buffer : buffers) bytes += buffer->bytes;
  Finding finding("leak"_check, buffers.front()->allocated_at,
                  fmt::format("{} in {} from here {}", count_of(bytes, "byte"), count_of(buffers.size(), "allocation"),
                              what_happened),
                  "free each buffer when it is done with, or allocate it once and reuse it.");
  finding.about(*buffers.front()).allocated_at = nullptr;
  finding.occurrences = buffers.size();
  return finding;
}

}  // namespace

std::vector<Finding> leaks_at_exit(const std::vector<AllocationPtr>& live,
                                   const std::function<bool(const Allocation&)>& held_by_global) {
  std::vector<Finding> findings;
  for (const auto& buffers : by_site(live)) {
    Finding& finding = findings.emplace_back(leak_of(buffers, "were never freed"));
    // CUDA shuts down before the destructors of early statics run, and the frees that they make never reach us.
    if (std::ranges::all_of(buffers, [&](const AllocationPtr& buffer) { return held_by_global(*buffer); })) {
      finding.severity = Severity::advice;
      finding.notes.emplace_back("A static variable still points to the memory, so it may be meant to last.");
    }
  }
  return findings;
}

std::vector<Finding> leaks_at_reset(const std::vector<AllocationPtr>& live) {
  std::vector<Finding> findings;
  for (auto& buffers : by_site(live)) {
    std::ranges::sort(buffers, {}, &Allocation::allocated_tick);
    // Each was used on its own step, and never after the next had been allocated.
    size_t abandoned = 0;
    for (size_t i = 0; i + 1 < buffers.size(); ++i) {
      const uint64_t used = buffers[i]->last_use_tick();
      if (used != 0 && used <= buffers[i + 1]->allocated_tick &&
          buffers[i]->used_launch <= buffers[i + 1]->allocated_launch)
        ++abandoned;
    }
    if (abandoned + 1 < kMinAbandonedAtReset || 2 * abandoned < buffers.size()) continue;
    Finding& finding = findings.emplace_back(leak_of(buffers, "piled up until the device was reset"));
    finding.notes.emplace_back("The reset freed them, but a longer run would have needed ever more memory.");
  }
  return findings;
}

bool GrowthWatch::allocated(uint64_t launches, Clock::time_point now) {
  if (launches == last_launch_) return false;
  last_launch_ = launches;
  if (steps_++ == 0) since_ = now;
  if (steps_ < std::max(kMinGrowthSteps, next_look_) || now - since_ < kMinGrowthTime) return false;
  next_look_ = 2 * steps_;
  return true;
}

std::optional<Finding> growing_leak(std::vector<AllocationPtr> live) {
  std::ranges::sort(live, {}, &Allocation::allocated_launch);
  size_t abandoned = 0;
  for (size_t i = 0; i + 2 < live.size(); ++i) {
    if (live[i]->used_launch <= live[i + 2]->allocated_launch) ++abandoned;
  }
  if (live.empty() || abandoned * 10 < live.size() * 9) return std::nullopt;
  return leak_of(live, "are live and no longer used, and more keep coming");
}

}  // namespace gpucheck
