#include "engine/policy/reuse_watch.hpp"

#include <algorithm>

#include "engine/checks/async_race.hpp"

namespace gpucheck {
namespace {

constexpr size_t kMaxFreedEarly = 256;

}  // namespace

const StreamUse* ReuseWatch::unfinished_use(const Allocation& buffer, uint32_t stream) const {
  for (const StreamUse& use : buffer.uses) {
    if (use.stack != nullptr && !session_.order.precedes(use.stamp, stream)) return &use;
  }
  return nullptr;
}

bool ReuseWatch::handed_out(Allocation& block) {
  const uint32_t home = block.born.stream;
  std::erase_if(freed_early_, [&](const AllocationPtr& freed) { return !unfinished_use(*freed, freed->born.stream); });
  const auto is_in_the_way = [&](const auto& freed) {
    return freed != nullptr && freed->allocator == Allocator::pool_block && !freed->is_live() &&
           freed->address < block.end() && block.address < freed->end() && unfinished_use(*freed, home) != nullptr;
  };
  if (const auto freed = std::ranges::find_if(freed_early_, is_in_the_way); freed != freed_early_.end()) {
    block.predecessor = *freed;
  } else if (session_.order.has_many_streams()) {
    // Some pools move a block from one stream to another.
    const Allocation* last = session_.allocations.peek(block.address);
    if (is_in_the_way(last)) block.predecessor = AllocationMap::share(last);
  }
  // Other threads could not be made to wait for a fill on this thread's default stream.
  const bool is_private = session_.order.has_many_streams() && session_.order.queue_of(block.born).backend == nullptr;
  return !block.predecessor && !is_private && (shared_sites_.empty() || !shared_sites_.contains(block.allocated_at));
}

void ReuseWatch::block_freed(const AllocationPtr& block) {
  block->predecessor = nullptr;
  if (!block->judged || block->born.tick == 0 || unfinished_use(*block, block->born.stream) == nullptr) return;
  if (freed_early_.size() == kMaxFreedEarly) {
    freed_early_.pop_front();
    session_.count(Counter::races_unwatched);
  }
  freed_early_.push_back(block);
}

void ReuseWatch::freed_in_stream(const Allocation& buffer, Stamp free, const Stack* stack) {
  const StreamUse* use = buffer.judged ? unfinished_use(buffer, free.stream) : nullptr;
  if (use != nullptr) session_.reporter.report(block_reused(use->stack, buffer, stack));
}

void ReuseWatch::follow_home(Allocation& buffer, Queue queue, Stamp use, std::unique_lock<std::mutex>& lock) {
  const auto has_followed = [&](const StreamUse& earlier) {
    return earlier.stack != nullptr && earlier.stamp.stream == use.stream;
  };
  const Queue home = session_.order.queue_of(buffer.born);
  if (home.backend == nullptr || std::ranges::any_of(buffer.uses, has_followed)) return;
  shared_sites_.insert(buffer.allocated_at);
  // The default stream of another device cannot be named from here.
  if (queue.backend != home.backend && queue.backend->kind_of(queue.stream) == StreamKind::legacy) return;
  lock.unlock();
  home.backend->follow(queue.stream, home.stream);
  lock.lock();
}

void ReuseWatch::used(Allocation& buffer, Stamp use, const Stack* stack) {
  // Handing the block out was no fault yet: the program could still have put the streams in order.
  if (const AllocationPtr freed = std::exchange(buffer.predecessor, nullptr)) {
    if (const StreamUse* earlier = unfinished_use(*freed, use.stream)) {
      session_.reporter.report(block_reused(earlier->stack, *freed, stack));
    }
  }
  auto* slot = std::ranges::find(buffer.uses, use.stream, [](const StreamUse& known) { return known.stamp.stream; });
  if (slot == buffer.uses.end()) {
    slot = std::ranges::min_element(buffer.uses, {}, [](const StreamUse& known) { return known.stamp.tick; });
  }
  *slot = {use, stack};
}

}  // namespace gpucheck
