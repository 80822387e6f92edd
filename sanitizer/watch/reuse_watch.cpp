#include "watch/reuse_watch.hpp"

#include <algorithm>

#include "checks/async_race.hpp"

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
  const auto is_in_the_way = [&](const AllocationPtr& freed) {
    return freed && freed->allocator == Allocator::pool_block && !freed->is_live() && freed->address < block.end() &&
           block.address < freed->end() && unfinished_use(*freed, home) != nullptr;
  };
  if (const auto freed = std::ranges::find_if(freed_early_, is_in_the_way); freed != freed_early_.end()) {
    block.predecessor = *freed;
  } else if (session_.order.has_many_streams()) {
    // Some pools move a block from one stream to another.
    if (AllocationPtr last = session_.allocations.find(block.address); is_in_the_way(last)) block.predecessor = last;
  }
  return !block.predecessor && (shared_sites_.empty() || !shared_sites_.contains(block.allocated_at));
}

void ReuseWatch::block_freed(const AllocationPtr& block) {
  block->predecessor = nullptr;
  if (!block->judged || block->born.tick == 0 || unfinished_use(*block, block->born.stream) == nullptr) return;
  if (freed_early_.size() == kMaxFreedEarly) freed_early_.pop_front();
  freed_early_.push_back(block);
}

void ReuseWatch::freed_in_stream(const Allocation& buffer, Stamp free, const Stack* stack) {
  const StreamUse* use = buffer.judged ? unfinished_use(buffer, free.stream) : nullptr;
  if (use != nullptr) session_.reporter.report(block_reused(use->stack, buffer, stack));
}

void ReuseWatch::wait_for_home(Allocation& buffer, std::unique_lock<std::mutex>& lock) {
  shared_sites_.insert(buffer.allocated_at);
  const Queue home = session_.order.queue_of(buffer.born);
  buffer.fill_is_queued = false;
  if (home.backend == nullptr) return;
  lock.unlock();
  if (const auto drained = home.backend->end_of(home.stream)) session_.patience.wait_for(*drained);
  lock.lock();
}

void ReuseWatch::used(Allocation& buffer, Stamp use, const Stack* stack) {
  if (buffer.allocator != Allocator::pool_block && buffer.allocator != Allocator::stream_ordered) return;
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
