#include "engine/policy/copy_scans.hpp"

#include <optional>
#include <utility>

#include "engine/policy/fill_site.hpp"
#include "engine/probes/unwritten.hpp"

namespace gpucheck {
namespace {

// Up to here the CPU scans faster than a launch.
constexpr uint64_t kMaxCpuScanBytes = 32 << 10;
// When it stands in for the device, it holds the program up, and for a download the lock too.
constexpr uint64_t kMaxStandInScanBytes = 64 << 20;
constexpr double kCpuScanBytesPerSecond = 5e9;

// So that one busy line does not use up the credit of all.
constexpr uint64_t kCreditPerSite = 8192;

PoisonCopied::Pattern pattern_of(const ScanResult& scan, const Extent& scanned) {
  using enum PoisonCopied::Pattern;
  return is_unset_field(scan, scanned) ? unset_field : is_rounding_of_size(scan, scanned) ? rounding_of_size : plain;
}

// NVIDIA's libraries copy their own half-filled descriptors, but also a user's whole matrix.
bool is_meant(const CopyPlan& plan, const ScanResult& scan, const Extent& scanned) {
  return is_struct_padding(scan, scanned) ||
         (plan.stack->origin == Origin::vendor && 4 * (scan.counts.found + 1) <= scanned.bytes());
}

}  // namespace

bool CopyScans::takes_turn(const CopyPlan& plan) {
  if (plan.copy.is_emulated) return true;
  SiteTurn& turn = sites_[plan.stack];
  if (plan.has_room || plan.bytes() <= kMaxCpuScanBytes)
    return turn.take(budgets.scans, Budget::cost_of_job(plan.bytes()), turn.checks < kCreditPerSite);
  // A few of these would use up the credit.
  const Seconds cost{static_cast<double>(plan.bytes()) / kCpuScanBytesPerSecond};
  return plan.bytes() <= kMaxStandInScanBytes && turn.take(budgets.scans, cost, false);
}

void CopyScans::scan_on_device(CopyPlan& plan, const Job& job,
                               std::function<void(const CopyPlan&, const ScanResult&)> read) {
  probes.submit(plan.copy.queue, {job}, [this, &plan, read = std::move(read)](const Scan& scan) {
    plan.scan = scan.ticket;
    if (!scan.ticket) reporter.count(Counter::copies_unscanned);
    probes.read_later(scan, [plan, read](const Scan& answer) { read(plan, answer.result(0)); });
  });
}

void CopyScans::scan_download(CopyPlan& plan) {
  if (!events.wanted<PoisonDownloaded>()) return;
  Allocation& source = *plan.from.allocation;
  if (!source.contents.may_hold_poison()) {
    if (source.contents.may_hide_unwritten()) reporter.count(Counter::copies_unscanned);
    suspect_if_untouched(source);
    return;
  }
  if (!plan.copy.queue.reaches(source) || !(std::exchange(source.fill.includes_scan, false) || takes_turn(plan)))
    return void(reporter.count(Counter::copies_unscanned));
  plan.scans_destination = !plan.has_room;
  if (plan.scans_destination) return;
  const auto read = [this, generation = source.contents.generation()](const CopyPlan& copied, const ScanResult& scan) {
    Allocation& buffer = *copied.from.allocation;
    read_download(copied, scan, copied.copy.from.extent);
    if (scan.counts.found == 0 && copied.copy.from.extent.bytes() >= buffer.payload().bytes())
      buffer.contents.found_clean(generation);
  };
  scan_on_device(plan, source.scan_of(plan.copy.from.extent), read);
}

// The download counts as unscanned until the look has been taken, which it never is if the program does not wait.
void CopyScans::scan_destination(const CopyPlan& plan) {
  reporter.count(Counter::copies_unscanned);
  // The patterns keep their places only if both sides are aligned alike.
  const Job job = plan.from.allocation->scan_of(plan.copy.to.extent);
  if ((job.extent.address - plan.copy.from.extent.address) % (job.cast.mask != 0 ? 8 : 4) != 0) return;
  const auto look = [this, plan, job] {
    read_download(plan, run_on_cpu(job, tags), job.extent);
    --reporter.sink().tally()[Counter::copies_unscanned];
  };
  if (plan.host_side_is_settled()) {
    look();
  } else {
    flights_.on_landing(plan.stamp, look);
  }
}

void CopyScans::read_download(const CopyPlan& plan, const ScanResult& scan, const Extent& scanned) {
  if (!holds_poison(scan, scanned) || is_meant(plan, scan, scanned)) return;
  events.publish(PoisonDownloaded{{plan, scan, scanned, plan.from.allocation.get(), pattern_of(scan, scanned)}});
}

void CopyScans::scan_upload(CopyPlan& plan) {
  // The host's poison also matters to whatever then reads it on the device.
  if (!options.poison || !(events.wanted<PoisonUploaded>() || follows_poison())) return;
  const Copy& copy = plan.copy;
  const AllocationPtr& to = plan.to.allocation;
  if (to && !to->is_checked && plan.stack->origin == Origin::vendor) return;
  const bool on_device = to && copy.queue.reaches(*to) && !copy.is_emulated && plan.has_room;
  const bool on_cpu =
      plan.host_side_is_settled() && ((plan.bytes() <= kMaxCpuScanBytes && !plan.source_is_settled) || !on_device);
  if (!(on_cpu || on_device) || !takes_turn(plan)) return void(reporter.count(Counter::copies_unscanned));

  const Job job{Job::Kind::scan, 0, on_cpu ? copy.from.extent : copy.to.extent};
  if (on_cpu)
    return probes.scan_on_cpu(
        job, [this, &plan](const ScanResult& scan) { read_upload(plan, scan, plan.copy.from.extent); });
  scan_on_device(plan, job, [this](const CopyPlan& copied, const ScanResult& scan) {
    read_upload(copied, scan, copied.copy.to.extent);
  });
}

void CopyScans::read_upload(const CopyPlan& plan, const ScanResult& scan, const Extent& scanned) {
  if (!holds_poison(scan, scanned)) return;
  if (plan.to.allocation && plan.to.allocation->is_checked) plan.to.allocation->contents.poison_moved_in();
  if (is_meant(plan, scan, scanned)) return;
  const Allocation* source = plan.from.allocation.get();
  const auto heap = source == nullptr ? model.addresses.heap_block_around(plan.copy.from.extent.address) : std::nullopt;
  events.publish(PoisonUploaded{{plan, scan, scanned, heap ? &*heap : source, pattern_of(scan, scanned)}});
}

}  // namespace gpucheck
