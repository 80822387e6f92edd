#include "engine/policy/tripwires.hpp"

#include <algorithm>
#include <utility>

namespace gpucheck {
namespace {

constexpr uint64_t kMiB = 1 << 20;
constexpr uint64_t kDriverAlignment = 512;

// An overrun is seldom longer than a block of threads, or a row.
constexpr uint64_t kMinRedZone = 256, kMaxRedZone = 64 << 10, kBytesPerRedZoneByte = 8;

// So that a program which fits the device natively still does.
constexpr uint64_t kMaxRedZoneFootprint = 64 * kMiB;

// The device memory that the driver really takes: small buffers share pages, and larger ones get whole pages.
uint64_t footprint(uint64_t bytes) {
  if (bytes > kMiB) return round_up(bytes, kDevicePageBytes);
  return kDevicePageBytes / (kDevicePageBytes / round_up(std::max<uint64_t>(bytes, 1), kDriverAlignment));
}

uint64_t red_zone_footprint(uint64_t bytes, uint64_t red_zone) {
  return red_zone == 0 ? 0 : footprint(bytes + red_zone) - footprint(bytes);
}

}  // namespace

uint64_t Tripwires::footprint_of(const Allocation& buffer) { return red_zone_footprint(buffer.bytes, buffer.red_zone); }

uint64_t Tripwires::ideal_red_zone(uint64_t bytes) {
  if (bytes == 0 || bytes > UINT64_MAX / 2) return 0;
  return round_up(bytes + std::clamp(bytes / kBytesPerRedZoneByte, kMinRedZone, kMaxRedZone), kDriverAlignment) - bytes;
}

// Also with no check to look at it: an overrun would otherwise land in a neighbour, and pass for another fault.
void Tripwires::on(RedZoneWanted& wanted) const {
  // A framework's allocations are its pools, whose sizes it has chosen with care.
  const uint64_t ideal = wanted.stack->origin == Origin::program ? ideal_red_zone(wanted.bytes) : 0;
  if (ideal == 0) return;
  const bool affordable = footprint_ + red_zone_footprint(wanted.bytes, ideal) <= kMaxRedZoneFootprint;
  wanted.granted = affordable ? ideal : round_up(wanted.bytes, kDriverAlignment) - wanted.bytes;
}

void Tripwires::on(LastLook& look) {
  std::vector<Step> steps;
  const auto is_reached = [&](const Allocation& buffer) { return look.queue.reaches(buffer); };
  for (const AllocationPtr& buffer : model.allocations.outer(is_reached)) add_look(buffer, steps);
  run(look.queue, steps, look.ticket);
}

void Tripwires::add_look(const AllocationPtr& buffer, std::vector<Step>& steps) const {
  if (buffer->is_live() && buffer->armed.red_zone) {
    steps.push_back({{Job::Kind::verify, tags.red_zone, buffer->red_zone_extent()}, buffer});
  } else if (buffer->life == Life::held && buffer->armed.freed) {
    steps.push_back({{Job::Kind::verify, tags.freed, buffer->whole()}, buffer});
  }
}

void Tripwires::run(Queue queue, const std::vector<Step>& steps, std::shared_ptr<ScanTicket>& last) {
  for (auto next = steps.begin(); next != steps.end();) {
    const auto first = std::exchange(next, next + std::min<ptrdiff_t>(kMaxJobs, steps.end() - next));
    std::vector<Job> jobs;
    std::transform(first, next, std::back_inserter(jobs), std::mem_fn(&Step::job));
    probes.submit(queue, std::move(jobs), [this, &last, part = std::vector(first, next)](const Scan& scan) {
      if (!scan.ticket) return void(reporter.count(Counter::checks_unfinished));
      last = scan.ticket;
      for (const auto& [job, buffer] : part) buffer->armed.freed |= job.kind == Job::Kind::fill;
      probes.read_later(scan, [this, part](const Scan& answer) {
        for (size_t i = 0; i < part.size(); ++i) read(part[i], answer.result(i).counts);
      });
    });
  }
}

void Tripwires::read(const Step& step, const ScanCounts& damage) {
  if (step.job.kind != Job::Kind::verify || damage.found == 0) return;
  // Neither is armed any more when a trace has already told this story.
  if (step.job.tag == tags.freed && step.buffer->armed.freed) events.publish(FreedMemoryChanged{*step.buffer, damage});
  if (step.job.tag != tags.freed && step.buffer->armed.red_zone) events.publish(RedZoneChanged{*step.buffer, damage});
}

}  // namespace gpucheck
