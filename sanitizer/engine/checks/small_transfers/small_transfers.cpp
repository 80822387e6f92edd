#include <optional>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "engine/checks/advice.hpp"

namespace gpucheck {
namespace {

struct SmallTransfers : Checker {
  static constexpr uint64_t kMaxBytes = 32 << 10;  // up to here, a copy's time is mostly that of its call
  static constexpr uint64_t kMinRun = 8;           // fewer in a row are a step's several inputs

  // Moving a model takes a few hundred small copies, once.
  static constexpr Threshold kThreshold{500, Seconds{2e-3}, 0.02, 0.001};

  struct Site {
    SiteSpan span;
    Activity kind{};
    Address source_end = 0;
    Address places = 0;
    uint64_t run = 0;
    Cost joined;
  };

  void on(const CopyQueued& copy) {
    const CopyPlan& plan = copy.plan;
    if (plan.copy.is_memset || plan.bytes() > kMaxBytes || plan.copy.deferred || plan.stack->origin == Origin::vendor)
      return;
    Site& site = sites[plan.stack];
    // A launch in between may need the one copy and make the data for the next, unless they walk through a host array.
    const bool walks = plan.is_upload() && plan.copy.from.extent.address == site.source_end;
    const Address places = plan.copy.to.extent.address + plan.copy.from.extent.address;
    const bool polls = std::exchange(site.places, places) == places;
    const bool joins = site.span.calls != 0 && !polls && (walks || site.span.last_launch == reporter.launches());
    site.run = joins ? site.run + 1 : 1;
    if (site.run >= kMinRun)
      site.joined += {site.run == kMinRun ? kMinRun : 1, (site.run == kMinRun ? kMinRun : 1) * plan.bytes()};
    site.source_end = plan.copy.from.extent.end();
    site.kind = plan.activity();
    site.span.note_call(*this, plan.call.start, plan.copy.is_emulated);
  }

  void on(const AdviceWanted& wanted) {
    for (const auto& [stack, site] : sites) {
      if (auto found = site.joined.calls != 0 ? advise(stack, site) : std::nullopt)
        wanted.advice.push_back(std::move(*found));
    }
  }

  std::optional<Advice> advise(const Stack* stack, const Site& site) const {
    const auto [calls, bytes, time] = site.span.cost_of_copies(*this, stack, site.joined.calls, site.joined.bytes);
    const std::optional<double> large_copy_rate =
        site.span.is_emulated ? std::nullopt : costs.large_copy_rate(site.kind);
    const double rate = large_copy_rate.value_or(kTypicalBytesPerSecond);
    const Seconds saved = time - kTypicalCall - Seconds{static_cast<double>(bytes) / rate};
    if (calls == 0 || saved < time / 2) return std::nullopt;

    const std::string_view noun = is_upload(site.kind) ? "uploads" : is_download(site.kind) ? "downloads" : "copies";
    auto advice = site.span.advise(
        *this, stack, {calls, bytes, saved}, kThreshold,
        fmt::format("{} {} of about {} each could be a few large ones", calls, noun, count_of(bytes / calls, "byte")),
        "gather the pieces in one array and copy that; cudaMemcpy2D takes rows with gaps between them.");
    if (!advice) return advice;
    advice->finding.notes.push_back(
        fmt::format("They reached {}/s. One copy would reach about {}/s, {}.",
                    size_text(static_cast<uint64_t>(static_cast<double>(bytes) / time.count())),
                    size_text(static_cast<uint64_t>(rate)),
                    large_copy_rate ? "as this run's large ones did" : "which is typical of PCIe"));
    return advice;
  }

  void on(const Forked&) { sites.clear(); }

  std::unordered_map<const Stack*, Site> sites;
};

}  // namespace

template <>
CheckMaker make_check<"small-transfers"_check> = listening<SmallTransfers>;

}  // namespace gpucheck
