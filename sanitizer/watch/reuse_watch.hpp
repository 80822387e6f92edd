// Memory that is allocated and freed in stream order, and used on other streams too.
#pragma once

#include <deque>
#include <unordered_set>

#include "core/session.hpp"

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
  // waits for the fill, without the lock, and spares the block's allocation site from then on.
  void await_fill(Allocation& buffer, Stamp use, std::unique_lock<std::mutex>& lock) {
    if (buffer.fill_is_queued && buffer.born.stream != use.stream &&
        !session_.order.precedes(buffer.born, use.stream)) {
      wait_for_home(buffer, lock);
    }
  }
  void used(Allocation& buffer, Stamp use, const Stack* stack);

 private:
  void wait_for_home(Allocation& buffer, std::unique_lock<std::mutex>& lock);
  const StreamUse* unfinished_use(const Allocation& buffer, uint32_t stream) const;

  Session& session_;
  std::deque<AllocationPtr> freed_early_;
  std::unordered_set<const Stack*> shared_sites_;
};

}  // namespace gpucheck
