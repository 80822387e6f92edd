#include "engine/policy/flight_watch.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>

#include "engine/checks/async_race.hpp"

namespace gpucheck {
namespace {

constexpr Seconds kClosingCost{25e-6};
constexpr uint64_t kWholeFingerprintBytes = 256 << 10;
constexpr uint64_t kSamples = 512;
constexpr uint64_t kSampleBytes = 128;

// A large source is sampled, ends included: a buffer that is refilled changes all over.
uint64_t fingerprint_of(const Extent& source) {
  if (source.row_bytes <= kWholeFingerprintBytes) return XXH3_64bits(pointer_to(source.address), source.row_bytes);
  const auto sample = [&](uint64_t i) {
    return source.address + (source.row_bytes - kSampleBytes) * i / (kSamples - 1);
  };
  // Each lies on a page of its own, and all are asked for at once so that the misses overlap.
  for (uint64_t i = 0; i < kSamples; ++i) {
    for (const uint64_t offset : {uint64_t{0}, kSampleBytes / 2, kSampleBytes - 1})
      __builtin_prefetch(pointer_to(sample(i) + offset), 0, 2);
  }
  uint64_t hash = 0;
  for (uint64_t i = 0; i < kSamples; ++i) hash = XXH3_64bits_withSeed(pointer_to(sample(i)), kSampleBytes, hash);
  return hash;
}

// A system call that meets a closed page fails, so no page is closed that holds other data of the program's.
Extent pages_to_close(const Extent& destination, const Allocation& buffer) {
  // A framework keeps one array in each block, and rounds the block's size up to a power of two.
  const bool is_alone = destination.address == buffer.address &&
                        (destination.bytes() == buffer.bytes ||
                         (buffer.allocated_at->origin == Origin::framework && 2 * destination.bytes() > buffer.bytes));
  const Address first = round_up(destination.address, kHostPageBytes);
  const Address end = is_alone && buffer.owns_its_pages ? round_up(destination.end(), kHostPageBytes)
                                                        : destination.end() / kHostPageBytes * kHostPageBytes;
  return first < end ? Extent{first, end - first} : Extent{};
}

}  // namespace

template <class Visit>
void FlightWatch::end_if(Visit ends) {
  for (auto flight = flights_.begin(); flight != flights_.end();) {
    if (ends(*flight)) {
      open(*flight);
      flight = flights_.erase(flight);
    } else {
      ++flight;
    }
  }
}

void FlightWatch::open(Flight& flight) {
  if (flight.closed.empty()) return;
  session_.addresses.close_pages(flight.closed, false);
  closed_pages_[flight.slot][1] = 0;
  opened_lately_[opened_++ % opened_lately_.size()] = std::exchange(flight.closed, {});
  --closed_;
}

void FlightWatch::report(const Flight& flight, Finding finding) {
  if (flight.stamp.tick <= excused_up_to_) return;
  finding.about(*flight.buffer, flight.host.address, flight.host.end()).last_written_at = nullptr;
  finding.ranges = flight.ranges.names();
  if (const auto launch = unknown_launch_.lock(); launch && !flight.is_upload) {
    launch->push_back(std::move(finding));
  } else {
    session_.reporter.report(std::move(finding));
  }
}

std::shared_ptr<FlightWatch::UnknownLaunch> FlightWatch::unknown_launch_begins() {
  auto launch = closed_ != 0 ? std::make_shared<UnknownLaunch>() : nullptr;
  if (launch) unknown_launch_ = launch;
  return launch;
}

void FlightWatch::unknown_launch_ended(std::shared_ptr<UnknownLaunch> launch, bool signalled) {
  if (!launch) return;
  if (signalled) return excuse_all();
  for (Finding& finding : *launch) session_.reporter.report(std::move(finding));
}

void FlightWatch::check_source(Flight& flight, const Stack* noticed_at) {
  const auto hides_it = [&](const Flight& other) { return spans_meet(other.closed, flight.host); };
  if (!flight.fingerprint || !flight.buffer->is_live() || (closed_ != 0 && std::ranges::any_of(flights_, hides_it)) ||
      *flight.fingerprint == fingerprint_of(flight.host)) {
    return;
  }
  flight.fingerprint.reset();
  report(flight, source_changed(flight.stack, noticed_at));
}

void FlightWatch::make_way_for(const CopyPlan& plan) {
  const Extent& written = plan.copy.to.extent;
  const Extent& read = plan.copy.from.extent;
  for (Flight& flight : flights_) {
    if (spans_meet(flight.closed, read) || spans_meet(flight.closed, written)) open(flight);
    if (!spans_meet(flight.host, written)) continue;
    check_source(flight, plan.stack);
    flight.fingerprint.reset();
    flight.look = nullptr;
  }
  // A newer upload of the same bytes takes over, so that sending one buffer many times costs one look each.
  end_if([&](Flight& flight) {
    if (!flight.is_upload || !spans_meet(flight.host, read)) return false;
    check_source(flight, plan.stack);
    return true;
  });
}

void FlightWatch::launched(CopyPlan& plan) {
  const AllocationPtr& buffer = plan.host_place().allocation;
  const Extent& host = plan.host_extent();
  // The copies of a graph or a batch were all planned before the first of them got here.
  if (plan.copy.deferred) {
    for (Flight& flight : flights_) {
      if (spans_meet(flight.host, plan.copy.to.extent)) flight.fingerprint.reset();
    }
    make_way_for(plan);
  }
  std::erase_if(shared_work_, [&](Stamp work) { return session_.order.is_awaited(work); });
  if (flights_.size() == kMaxFlights) session_.count(Counter::races_unwatched);
  if (plan.faulty || !shared_work_.empty() || host_functions_ != 0 || plan.stack->origin == Origin::vendor ||
      flights_.size() == kMaxFlights ||
      (buffer->allocator != Allocator::pinned && buffer->allocator != Allocator::registered)) {
    // A download that is not followed must not pass for the host's write later.
    if (!plan.is_upload()) distrust_until(plan.stamp);
    return;
  }
  Flight flight{host, buffer, plan.stamp, plan.stack, current_ranges(), plan.is_upload()};
  const auto takes_turn = [&](Seconds cost) {
    return plan.copy.is_emulated || sites_[plan.stack].take(session_.race_budget, cost);
  };
  if (plan.is_upload()) {
    const auto writes_it = [&](const Flight& other) { return !other.is_upload && spans_meet(other.host, host); };
    const Seconds cost{2 * static_cast<double>(std::min(host.bytes(), kWholeFingerprintBytes)) / 10e9};
    plan.source_is_settled = !plan.copy.in_graph && std::ranges::none_of(flights_, writes_it);
    if (host.is_contiguous() && std::ranges::none_of(flights_, writes_it) && takes_turn(cost)) {
      flight.fingerprint = fingerprint_of(host);
    }
  } else if (const Extent pages = host.is_contiguous() ? pages_to_close(host, *buffer) : Extent{}; !pages.empty()) {
    ever_closed_ = true;
    const bool is_due = takes_turn(kClosingCost + Seconds{static_cast<double>(pages.bytes()) / 50e9});
    if (is_due && !session_.addresses.close_pages(pages, true)) {
      session_.count(Counter::races_unwatched);
    } else if (is_due) {
      flight.closed = pages;
      while (closed_pages_[flight.slot][1] != 0) ++flight.slot;
      closed_pages_[flight.slot][0] = pages.address;
      closed_pages_[flight.slot][1] = pages.end();
      ++closed_;
    }
  }
  if (buffer->allocator == Allocator::registered) session_.addresses.watch_heap_block(buffer->address);
  latest_tick_ = std::max(latest_tick_.load(), plan.stamp.tick);
  flights_.push_back(std::move(flight));
}

void FlightWatch::land(const Stack* noticed_at) {
  end_if([&](Flight& flight) {
    if (!session_.order.is_awaited(flight.stamp)) return false;
    check_source(flight, noticed_at);
    open(flight);
    if (flight.look && flight.buffer->is_live()) flight.look();
    return true;
  });
}

void FlightWatch::on_landing(Stamp work, std::function<void()> look) {
  if (!flights_.empty() && flights_.back().stamp.tick == work.tick) flights_.back().look = std::move(look);
}

void FlightWatch::land_all() {
  end_if([](const Flight& /*flight*/) { return true; });
}

void FlightWatch::distrust_until(Stamp work) {
  const auto same_stream = std::ranges::find(shared_work_, work.stream, &Stamp::stream);
  if (same_stream == shared_work_.end()) {
    shared_work_.push_back(work);
  } else {
    same_stream->tick = std::max(same_stream->tick, work.tick);
  }
}

void FlightWatch::host_is_shared_with(Stamp work) {
  end_if([&](Flight& flight) {
    check_source(flight, nullptr);
    if (!flight.is_upload) distrust_until(flight.stamp);
    return true;
  });
  distrust_until(work);
}

bool FlightWatch::is_closed(const Extent& bytes) const {
  return closed_.load(std::memory_order_relaxed) != 0 && std::ranges::any_of(closed_pages_, [&](const auto& pages) {
           return pages[0] < bytes.end() && bytes.address < pages[1];
         });
}

void FlightWatch::touched(const Extent& accessed, bool wrote, const Stack* stack) {
  for (Flight& flight : flights_) {
    if (!spans_meet(flight.closed, accessed)) continue;
    open(flight);
    if (stack != nullptr && spans_meet(flight.host, accessed))
      report(flight, destination_touched(flight.stack, wrote, stack));
  }
}

bool FlightWatch::was_closed_lately(Address address) const {
  return std::ranges::any_of(opened_lately_, [&](const Extent& pages) { return spans_meet(pages, {address, 1}); });
}

void FlightWatch::freeing(const Extent& memory, bool driver_waits, const Stack* stack) {
  end_if([&](Flight& flight) {
    if (!spans_meet(flight.buffer->whole(), memory)) return false;
    check_source(flight, stack);
    report(flight, freed_in_flight(flight.stack, driver_waits, stack));
    return true;
  });
}

}  // namespace gpucheck
