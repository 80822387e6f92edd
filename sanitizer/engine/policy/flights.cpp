#include "engine/policy/flights.hpp"

#include <algorithm>

namespace gpucheck {

void Flights::end_if(How how, const Stack* stack, auto ends) {
  for (auto flight = flights_.begin(); flight != flights_.end();) {
    if (!ends(*flight)) {
      ++flight;
      continue;
    }
    events.publish(FlightEnded{*flight, how, stack});
    if (how == How::landed && flight->look && flight->buffer->is_live()) flight->look();
    flight = flights_.erase(flight);
  }
}

void Flights::make_way_for(const CopyPlan& plan, bool is_queued) {
  if (flights_.empty()) return;
  events.publish(FlightsCrossed{plan, is_queued});
  // A newer upload of the same bytes takes over, so that sending one buffer many times costs one look each.
  end_if(How::landed, plan.stack, [&](Entry& flight) {
    if (spans_meet(flight.host, plan.copy.to.extent)) flight.look = nullptr;
    return flight.is_upload && spans_meet(flight.host, plan.copy.from.extent);
  });
}

void Flights::begin(CopyPlan& plan) {
  const AllocationPtr& buffer = plan.host_place().allocation;
  const Extent& host = plan.host_extent();
  // The copies of a graph or a batch were all planned before the first of them got here.
  if (plan.copy.deferred) make_way_for(plan, true);
  std::erase_if(shared_work_, [&](Stamp work) { return model.order.is_awaited(work); });
  if (flights_.size() == kMaxFlights && events.wanted<FlightBegan>()) reporter.count(Counter::races_unwatched);
  if (plan.faulty || !shared_work_.empty() || lock_free.host_functions != 0 || plan.stack->origin == Origin::vendor ||
      flights_.size() == kMaxFlights ||
      (buffer->allocator != Allocator::pinned && buffer->allocator != Allocator::registered)) {
    // A download that is not followed must not pass for the host's write later.
    if (!plan.is_upload()) distrust_until(plan.stamp);
    return;
  }

  const auto writes_it = [&](const Flight& other) { return !other.is_upload && spans_meet(other.host, host); };
  const bool is_settled = plan.is_upload() && std::ranges::none_of(flights_, writes_it);
  plan.source_is_settled = is_settled && !plan.copy.in_graph;
  if (buffer->allocator == Allocator::registered) model.addresses.watch_heap_block(buffer->address);
  flights_.push_back({{host, buffer, plan.stamp, plan.stack, plan.is_upload()}});
  events.publish(FlightBegan{flights_.back(), plan.copy.is_emulated, is_settled});
}

void Flights::on_landing(Stamp work, std::function<void()> look) {
  if (!flights_.empty() && flights_.back().stamp.tick == work.tick) flights_.back().look = std::move(look);
}

void Flights::land(const Stack* stack) {
  end_if(How::landed, stack, [&](const Flight& flight) { return model.order.is_awaited(flight.stamp); });
}

void Flights::end_all() {
  end_if(How::abandoned, nullptr, [](const Flight& /*flight*/) { return true; });
}

void Flights::freeing(const Extent& memory, How how, const Stack* stack) {
  end_if(how, stack, [&](const Flight& flight) { return spans_meet(flight.buffer->whole(), memory); });
}

void Flights::host_is_shared_with(Stamp work) {
  ++lock_free.sleep.host_sharings;
  end_if(How::landed, nullptr, [&](Entry& flight) {
    if (!flight.is_upload) distrust_until(flight.stamp);
    flight.look = nullptr;
    return true;
  });
  distrust_until(work);
}

void Flights::distrust_until(Stamp work) {
  const auto same_stream = std::ranges::find(shared_work_, work.stream, &Stamp::stream);
  if (same_stream == shared_work_.end()) {
    shared_work_.push_back(work);
  } else {
    same_stream->tick = std::max(same_stream->tick, work.tick);
  }
}

}  // namespace gpucheck
