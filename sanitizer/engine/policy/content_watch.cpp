#include "engine/policy/content_watch.hpp"

#include <algorithm>
#include <utility>

#include "engine/base/host_activity.hpp"

namespace gpucheck {
namespace {

constexpr uint64_t kMaxCpuHashBytes = 16 << 10;
constexpr size_t kMaxContents = 1024;
constexpr size_t kMaxRecordsPerBuffer = 16;
// Streaming many weights through one line is a choice, and sending the same few again is not.
constexpr size_t kLatestPerSite = 4;
// A hash tells nothing without the one before it, so a site's turn covers several copies.
constexpr uint32_t kBurst = 4;
// After this many uploads of new bytes, a site's destination is no longer hashed beforehand, until one repeats.
constexpr uint64_t kManyChanges = 64;

bool is_followed(const CopyPlan& plan) {
  const Allocation* buffer = plan.device_place().allocation.get();
  return !plan.faulty && !plan.may_signal_kernel && !plan.copy.in_graph && buffer != nullptr && buffer->judged &&
         buffer->space == Space::device && !buffer->is_pool && !buffer->is_shared && plan.copy.queue.reaches(*buffer) &&
         plan.stack->origin != Origin::vendor && plan.device_extent().is_contiguous() &&
         plan.device_extent().address % 4 == 0;
}

std::shared_ptr<CopyRecord> same_bytes_before(const CopyPlan& plan) {
  for (const auto& record : plan.device_place().allocation->copies) {
    if (record->extent.address == plan.device_extent().address && record->extent.bytes() == plan.bytes()) return record;
  }
  return nullptr;
}

std::shared_ptr<ScanTicket> hash_on_device(const CopyPlan& plan, ContentWatch::Lock& lock) {
  const Job job{Job::Kind::hash, 0, plan.device_extent()};
  lock.unlock();
  auto ticket = plan.copy.queue.backend->submit(plan.copy.queue.stream, {&job, 1});
  lock.lock();
  return ticket;
}

uint64_t content_of(const ScanResult& result, const Backend* device, uint64_t bytes) {
  return hash_step(hash_step(result.counts.hash, address_of(device)), bytes);
}

}  // namespace

bool ContentWatch::takes_turn(const CopyPlan& plan, Site& site) {
  const Seconds cost = Budget::cost_of_job(2 * plan.bytes());
  // The second half of a round trip must be hashed if the first was.
  const bool returns = plan.is_upload() && std::exchange(last_download_bytes_, 0) == plan.bytes();
  const RecordPtr previous = same_bytes_before(plan);
  if (plan.copy.is_emulated || returns ||
      (previous && previous->is_upload && previous->content && plan.is_download())) {
    return true;
  }
  if (site.burst == 0 && site.turn.take(session_.content_budget, kBurst * cost)) site.burst = kBurst;
  return site.burst != 0 && site.burst-- != 0;
}

void ContentWatch::before(CopyPlan& plan, Lock& lock) {
  if (!is_followed(plan)) return;
  Site& site = sites_[plan.stack];
  plan.is_hashed = plan.has_room && takes_turn(plan, site);
  // A write that went unseen must not make a needed upload look needless.
  if (plan.is_hashed && plan.is_upload() && !plan.copy.deferred && site.changes_in_a_row < kManyChanges &&
      same_bytes_before(plan)) {
    plan.hash_before = hash_on_device(plan, lock);
  }
}

void ContentWatch::after(CopyPlan& plan, Lock& lock) {
  const AllocationPtr buffer = plan.device_place().allocation;
  if (!buffer) return;
  const bool followed = is_followed(plan);
  const RecordPtr previous = followed ? same_bytes_before(plan) : nullptr;
  if (plan.is_upload()) {
    was_written(*buffer, plan.copy.to.extent, plan.replaced());
  } else {
    was_read(*buffer);
  }
  if (!followed) return;

  auto& records = buffer->copies;
  std::erase(records, previous);
  if (records.size() == kMaxRecordsPerBuffer) {
    // Nothing would tell it of a later write.
    retire(*buffer, *records.front(), {}, true);
    records.erase(records.begin());
  }
  const RecordPtr record = records.emplace_back(
      std::make_shared<CopyRecord>(CopyRecord{.extent = plan.device_extent(),
                                              .stack = plan.stack,
                                              .is_upload = plan.is_upload(),
                                              .unread = plan.is_upload() && buffer->allocator != Allocator::symbol,
                                              .launches = session_.launches(),
                                              .unseen_launches = unseen_launches_}));
  sites_[plan.stack].span.note_call(session_, plan.call.start, plan.copy.is_emulated);
  if (previous && plan.is_download()) std::swap(record->counted_in, previous->counted_in);
  if (!plan.is_hashed) return;
  if (plan.is_download()) last_download_bytes_ = plan.bytes();

  const Backend* device = plan.copy.queue.backend;
  const auto finish = [=, this, before = plan.hash_before](const ScanResult& result) {
    record->content = content_of(result, device, record->extent.bytes());
    const bool has_before = before && before->ready();
    judge(record, previous,
          has_before ? std::optional(content_of(before->result(0), device, record->extent.bytes())) : std::nullopt);
  };
  const bool on_cpu = plan.copy.is_emulated ? plan.is_upload()
                                            : plan.host_side_is_settled() && !plan.source_is_settled &&
                                                  plan.bytes() <= kMaxCpuHashBytes && !plan.hash_before;
  if (on_cpu && plan.host_extent().is_contiguous()) {
    finish(run_on_cpu({Job::Kind::hash, 0, plan.host_extent()}, session_.tags));
  } else if (const auto ticket = hash_on_device(plan, lock)) {
    session_.pending.add_optional(device, ticket, [=](bool finished) {
      if (finished) finish(ticket->result(0));
    });
  }
}

void ContentWatch::retire(const Allocation& buffer, CopyRecord& record, const Extent& replaced, bool changed) {
  const bool is_gone =
      replaced.is_contiguous() && replaced.address <= record.extent.address && replaced.end() >= record.extent.end();
  if (std::exchange(record.unread, false) && is_gone && record.unseen_launches == unseen_launches_ &&
      !buffer.is_shared && !host_activity::memory_is_shared) {
    count(record, Redundancy::never_read, nullptr);
  }
  if (!changed) {
    record.live = false;
    return;
  }
  record.intact = false;
  if (uint64_t* counted = std::exchange(record.counted_in, nullptr)) --*counted;
}

ContentWatch::Count& ContentWatch::count(const CopyRecord& record, Redundancy kind, const CopyRecord* earlier) {
  Count& count = sites_[record.stack].counts[static_cast<size_t>(kind)];
  count.bytes_each = (count.bytes_each * count.copies + record.extent.bytes()) / (count.copies + 1);
  ++count.copies;
  if (earlier != nullptr) count.first_sent_at = earlier->stack;
  return count;
}

void ContentWatch::judge(const RecordPtr& record, const RecordPtr& previous, std::optional<uint64_t> content_before) {
  using enum Redundancy;
  Site& site = sites_[record->stack];
  ++site.hashed;
  const auto [known, is_new] = by_content_.try_emplace(*record->content, record);
  const RecordPtr twin = is_new ? nullptr : std::exchange(known->second, record);
  if (is_new) contents_.push_back(*record->content);
  if (contents_.size() > kMaxContents) {
    by_content_.erase(contents_.front());
    contents_.pop_front();
  }

  const bool same_as_previous = previous && previous->content == record->content;
  if (!record->is_upload) {
    // A kernel that wrote the same values again, as with a flag that is polled, leaves the download a needed one.
    if (same_as_previous && previous->intact) {
      count(*record, previous->is_upload ? round_trip : unchanged_download, previous.get());
    }
    if (previous) previous->intact = false;
    return;
  }
  site.changes_in_a_row = same_as_previous ? 0 : site.changes_in_a_row + 1;
  if (same_as_previous && content_before == record->content) {
    count(*record, previous->is_upload ? already_there : round_trip, previous.get());
  } else if (twin && twin->intact && !twin->is_upload && (twin->live || twin->launches == record->launches)) {
    // Offloading frees the first copy too, but it does some work before it sends the bytes back.
    count(*record, round_trip, twin.get());
  } else if (twin && twin->intact && record->intact && twin->is_upload &&
             (twin->live || std::ranges::count(site.latest, twin) != 0)) {
    record->counted_in = &count(*record, twin->live ? duplicate : sent_again, twin.get()).copies;
  }
  site.latest.push_back(record);
  if (site.latest.size() > kLatestPerSite) site.latest.pop_front();
}

// Records point into the sites, so those stay.
void ContentWatch::forget() {
  for (auto& [stack, site] : sites_) site.hashed = site.span.calls = 0;
}

void ContentWatch::advise(std::vector<Advice>& advice) {
  for (const auto& [stack, site] : sites_) {
    std::optional<Advice> best;
    for (size_t index = 0; index < kRedundancies; ++index) {
      const auto kind = static_cast<Redundancy>(index);
      const auto& [counted, bytes_each, first_sent_at] = site.counts[index];
      // Every upload is followed to its first read, but only some are hashed.
      const uint64_t judged = kind == Redundancy::never_read ? site.span.calls : site.hashed;
      // Data that happens to repeat now and then cannot be foreseen by the program.
      if (counted == 0 || counted > judged || (kind != Redundancy::duplicate && 4 * counted < judged)) continue;
      const uint64_t copies = counted * site.span.calls / judged;
      const Cost cost = site.span.cost_of_copies(session_, stack, copies, copies * bytes_each);
      auto found = redundant_transfer(site.span.waste(session_, stack, cost), kind, first_sent_at);
      if (found && (!best || found->cost.time > best->cost.time)) best = std::move(found);
    }
    if (best) advice.push_back(std::move(*best));
  }
}

}  // namespace gpucheck
