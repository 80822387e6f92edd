// Hands each copy, wait and use of a buffer to the watches that follow data and order.
#pragma once

#include "engine/policy/content_watch.hpp"
#include "engine/policy/copy.hpp"
#include "engine/policy/flight_watch.hpp"
#include "engine/policy/reuse_watch.hpp"
#include "engine/policy/session.hpp"
#include "engine/policy/small_copy_watch.hpp"
#include "engine/policy/stall_watch.hpp"

namespace gpucheck {

// How queued work uses a buffer.
struct BufferUse {
  bool may_read = true;
  bool may_write = true;
  bool is_certain = true;  // false for a word among a kernel's arguments that only looks like a pointer
  bool is_argument = false;
  Extent replaces;
  Extent writes;  // if it is known
};

struct Wait {
  enum class Kind { call, query, copy, free };

  Kind kind;
  const Stack* stack;  // null for a query
  Interval call;
  bool is_emulated = false;
};

// Call it with the session's lock held. A function that is given the lock may let go of it for a while.
class Traffic {
 public:
  using Lock = std::unique_lock<std::mutex>;

  explicit Traffic(Session& session)
      : flights(session),
        reuse(session),
        contents(session),
        stalls(session),
        small_copies_(session),
        session_(session) {}

  // A launch or a declared operation, and then each of its buffers.
  Stamp work_queued(Queue queue) {
    const Stamp work = session_.order.issue(queue);
    stalls.queued(work, StallWatch::Yield::nothing);
    return work;
  }
  void used(Allocation& buffer, const BufferUse& use, Stamp work, const Stack* stack);
  // Work that may deal with the host by itself: a write to a flag, a wait for one, or a graph's host function.
  void host_work_queued(Queue queue);
  // Work that may, besides, wait for anything and read anything.
  void unknown_work_queued(Queue queue);

  void place_in_order(CopyPlan& plan, Lock& lock);
  void before_copy(CopyPlan& plan, Lock& lock);
  void after_copy(CopyPlan& plan, Lock& lock);

  // On an emulated device `after_copy` comes before the bytes move, and this after.
  void emulated_copy_ended(CopyPlan& plan);

  void waited(const Wait& wait, const Order::Frontier& awaited);

  Usage usage();
  // Tells the sink of the usage so far, at ever longer intervals, so that a killed run still has a summary.
  void report_usage_if_due(Clock::time_point now);

  // In the child of a fork, which answers only for what it does itself.
  void forget();

  FlightWatch flights;
  ReuseWatch reuse;
  ContentWatch contents;
  StallWatch stalls;

 private:
  void use_sides_of(CopyPlan& plan, Lock& lock);

  SmallCopyWatch small_copies_;
  Session& session_;
  Seconds next_report_{1};
};

}  // namespace gpucheck
