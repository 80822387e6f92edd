#include "engine/checks/advice.hpp"

#include <fmt/core.h>

#include <array>

namespace gpucheck {
namespace {

struct Threshold {
  uint64_t calls;
  Seconds time;
  double of_active;
  double of_run;
};

constexpr Threshold kTransferThreshold{1, Seconds{2e-3}, 0.005, 0.001};
// The lost overlap is hard to see in full, so less is asked of a wait.
constexpr Threshold kWaitThreshold{50, Seconds{1e-3}, 0.005, 0.0001};
// Moving a model takes a few hundred small copies, once.
constexpr Threshold kSmallCopyThreshold{500, Seconds{2e-3}, 0.02, 0.001};

struct Words {
  std::string_view message;
  std::string_view fix;
};

constexpr std::array<Words, kRedundancies> kRedundancyWords = {{
    {"{} sent bytes that the destination already held", "upload it once, and again only when it has changed."},
    {"{} sent the same bytes as the one before, whose copy had been freed unchanged",
     "upload it once, outside the loop, and keep that copy."},
    {"{} sent bytes that another live buffer held, and none of the copies was changed",
     "upload it once, and share that buffer."},
    {"{} completed a round trip between the host and the device, with no change in between",
     "go on using the copy that is already on this side."},
    {"{} fetched bytes that had not changed since the last one", "download it once, and keep the host's copy."},
    {"{} sent bytes that were overwritten or freed before anything read them",
     "drop the upload; an output needs memory, but no contents."},
}};

constexpr auto kStallWords = std::to_array<Words>({
    {"the host waited for the device {} times, and used no result",
     "drop the wait. Work on one stream runs in order without it, and a download waits by itself."},
    {"freeing memory made the host wait for the device {} times",
     "allocate once and reuse the buffer, or use cudaMallocAsync and cudaFreeAsync."},
    {"a small download stalled the host on every step, {} times in all",
     "keep the value on the device, add it up there, and download it once or now and then."},
});

std::optional<Advice> advise(Check check, const Waste& waste, const Threshold& least, std::string message,
                             std::string_view fix) {
  const Cost& cost = waste.cost;
  if (cost.calls < least.calls || cost.time < least.time || cost.time < least.of_active * waste.active ||
      cost.time < least.of_run * waste.run) {
    return std::nullopt;
  }
  Advice advice{Finding(check, waste.stack, std::move(message), std::string(fix)), cost};
  advice.finding.occurrences = cost.calls;
  advice.finding.ranges = waste.ranges;
  if (waste.is_emulated) {
    advice.finding.notes.push_back(
        fmt::format("This device is emulated, so the cost assumes a GPU's {} a call and {}/s.",
                    time_text(kTypicalCall.count()), size_text(static_cast<uint64_t>(kTypicalBytesPerSecond))));
  }
  return advice;
}

}  // namespace

std::optional<Advice> redundant_transfer(const Waste& waste, Redundancy kind, const Stack* first_sent_at) {
  // A pristine copy beside a working one is no waste.
  if (kind == Redundancy::duplicate && waste.cost.calls < 2) return std::nullopt;
  const auto& [message, fix] = kRedundancyWords[static_cast<size_t>(kind)];
  const std::string_view noun = kind == Redundancy::unchanged_download ? "download"
                                : kind == Redundancy::round_trip       ? "transfer"
                                                                       : "upload";
  auto advice = advise("redundant-transfer"_check, waste, kTransferThreshold,
                       fmt::format(fmt::runtime(message), count_of(waste.cost.calls, noun)), fix);
  if (advice && first_sent_at != waste.stack) advice->finding.first_sent_at = first_sent_at;
  return advice;
}

std::optional<Advice> redundant_sync(const Waste& waste, Stall kind, Seconds waited) {
  const auto& [message, fix] = kStallWords[static_cast<size_t>(kind)];
  auto advice =
      advise("redundant-sync"_check, waste, kWaitThreshold, fmt::format(fmt::runtime(message), waste.cost.calls), fix);
  if (advice && !waste.is_emulated) {
    advice->finding.notes.push_back(
        fmt::format("The waits took {}. The cost is the part that the host's next work could have overlapped.",
                    time_text(waited.count())));
  }
  return advice;
}

bool runs_every_step(uint64_t calls, uint64_t launches, const SiteTable<uint64_t>& launch_sites) {
  uint64_t sites = 0;
  uint64_t in_step = 0;
  launch_sites.for_each([&](const Stack* /*site*/, uint64_t count) {
    if (5 * count < 4 * calls || 4 * count > 5 * calls) return;
    ++sites;
    in_step += count;
  });
  // A deep net launches from each layer's lines many times a step, but its loss and its optimizer run once.
  return in_step * (sites >= 8 ? 32 : 8) >= launches;
}

std::optional<Advice> small_transfers(Waste waste, Activity kind, std::optional<double> large_copy_rate) {
  const auto [calls, bytes, time] = waste.cost;
  if (calls == 0 || time <= Seconds{0}) return std::nullopt;
  const double rate = waste.is_emulated ? kTypicalBytesPerSecond : large_copy_rate.value_or(kTypicalBytesPerSecond);
  waste.cost.time -= kTypicalCall + Seconds{static_cast<double>(bytes) / rate};
  if (waste.cost.time < time / 2) return std::nullopt;
  const std::string_view noun = is_upload(kind) ? "uploads" : is_download(kind) ? "downloads" : "copies";
  auto advice = advise(
      "small-transfers"_check, waste, kSmallCopyThreshold,
      fmt::format("{} {} of about {} each could be a few large ones", calls, noun, count_of(bytes / calls, "byte")),
      "gather the pieces in one array and copy that; cudaMemcpy2D takes rows with gaps between them.");
  if (!advice) return advice;
  advice->finding.notes.push_back(
      fmt::format("They reached {}/s. One copy would reach about {}/s, {}.",
                  size_text(static_cast<uint64_t>(static_cast<double>(bytes) / time.count())),
                  size_text(static_cast<uint64_t>(rate)),
                  large_copy_rate && !waste.is_emulated ? "as this run's large ones did" : "which is typical of PCIe"));
  return advice;
}

}  // namespace gpucheck
