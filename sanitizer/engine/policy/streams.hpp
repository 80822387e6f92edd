#pragma once

#include <deque>
#include <unordered_set>

#include "engine/policy/flights.hpp"
#include "engine/policy/summary.hpp"

namespace gpucheck {

// The order of work: waits, events, and which stream last used each buffer.
class Streams : Policy {
 public:
  Streams(const Policy& policy, Flights& flights, Summary& summary)
      : Policy(policy), flights_(flights), summary_(summary) {}

  void on(Waited& wait);
  void on(const StreamWaits& wait);
  void on(const StreamDestroyed& stream) { model.order.forget_stream(stream.handle); }
  void on(const EventCall& call);
  void on(const GraphLaunching& launching) { model.order.stream_waits(launching.queue, launching.last_launch); }
  void on(GraphLaunched& launched);
  void on(CaptureBegins& capture) { capture.earlier_work = model.order.issue(capture.queue); }
  void on(HostWork& work);
  void on(const ContextEnded& end);
  void on(const Allocated& allocated);

  // A launch or a declared operation, and then each of its buffers.
  Stamp work_queued(Queue queue) {
    const Stamp work = model.order.issue(queue);
    if (!landings_.empty() && work_after_landings_.tick == 0) work_after_landings_ = work;
    return events.publish(WorkQueued{work}).work;
  }
  void used_by_kernel(BufferUsed&& use);
  void used(BufferUsed&& use);

  // The last bytes of a blocking upload from pageable memory, which are on their way for some microseconds.
  Stamp upload_lands(Queue queue);

  // A program may use a new block on another stream at once, and the poison must not land on top of that work. This
  // makes the stream wait for the fill, and spares the block's allocation site from then on.
  void await_fill(const Allocation& buffer, Queue queue, Stamp use) {
    if (buffer.fill.is_queued && !model.order.precedes(buffer.born, use.stream)) follow_home(buffer, queue, use);
  }

  // A freed block in the place of this new one, which another stream is still using.
  AllocationPtr predecessor_of(const Allocation& block);
  bool can_fill_in_stream(const Allocation& block) const;
  void block_freed(const AllocationPtr& block);

 private:
  const Order::Frontier& frontier_of(const Awaited& awaited);
  void take_uploads_as_landed();
  void follow_home(const Allocation& buffer, Queue queue, Stamp use);

  Flights& flights_;
  Summary& summary_;
  Order::Frontier awaited_;  // keeps its memory from one wait to the next
  Order::Frontier landings_;
  Stamp work_after_landings_;
  std::deque<AllocationPtr> freed_early_;
  std::unordered_set<const Stack*> shared_sites_;
  std::unordered_set<const Stack*> hasty_sites_;  // which have taken a block that another stream was still using
};

}  // namespace gpucheck
