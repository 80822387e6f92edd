// Memory that is allocated and freed in stream order, and used on other streams too.
#pragma once

#include <deque>
#include <unordered_set>

#include "engine/policy/session.hpp"

namespace gpucheck {

// Call it with the session's lock held.
class ReuseWatch {
 public:
  explicit ReuseWatch(Session& session) : session_(session) {}

  // False if the block must not be poisoned, because that would itself race with another stream.
  bool handed_out(Allocation& block);
  void block_freed(const AllocationPtr& block);
  void freed_in_stream(const Allocation& buffer, Stamp free, const Stack* stack);

  // A program may use a new block on another stream at once, and the poison must not land on top of that work. This
  // makes the stream wait for the fill, and spares the block's allocation site from then on.
  void await_fill(Allocation& buffer, Queue queue, Stamp use, std::unique_lock<std::mutex>& lock) {
    if (must_await_fill(buffer, use)) follow_home(buffer, queue, use, lock);
  }
  bool must_await_fill(const Allocation& buffer, Stamp use) const {
    return buffer.fill_is_queued && !session_.order.precedes(buffer.born, use.stream);
  }
  void used(Allocation& buffer, Stamp use, const Stack* stack);
  bool is_in_use_elsewhere(const Allocation& buffer, Stamp use) const {
    return unfinished_use(buffer, use.stream) != nullptr;
  }

 private:
  void follow_home(Allocation& buffer, Queue queue, Stamp use, std::unique_lock<std::mutex>& lock);
  const StreamUse* unfinished_use(const Allocation& buffer, uint32_t stream) const;

  Session& session_;
  std::deque<AllocationPtr> freed_early_;
  std::unordered_set<const Stack*> shared_sites_;
};

}  // namespace gpucheck
