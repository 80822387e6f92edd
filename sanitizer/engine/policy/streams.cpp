#include "engine/policy/streams.hpp"

#include <algorithm>
#include <variant>

namespace gpucheck {
namespace {

// Each new block is compared with all of them.
constexpr size_t kMaxFreedEarly = 256;

}  // namespace

const Order::Frontier& Streams::frontier_of(const Awaited& awaited) {
  if (const auto* all = std::get_if<AllStreams>(&awaited)) return awaited_ = model.order.everything(all->device);
  if (const auto* queue = std::get_if<Queue>(&awaited)) return awaited_ = model.order.frontier(*queue);
  if (const auto* stream = std::get_if<StreamHandle>(&awaited)) return awaited_ = model.order.ends_of(stream->handle);
  if (const auto* event = std::get_if<EventHandle>(&awaited)) return awaited_ = model.order.event(event->handle);
  return std::get<Order::Frontier>(awaited);
}

void Streams::on(Waited& wait) {
  wait.frontier = &frontier_of(wait.awaited);
  model.order.host_waited(*wait.frontier);
  if (work_after_landings_.tick != 0 && model.order.is_awaited(work_after_landings_)) take_uploads_as_landed();
  flights_.land(wait.stack);
  if (!wait.blocks() || wait.kind == Waited::Kind::copy) return;
  costs.waited(wait.stack, wait.call);
  summary_.save_if_due(wait.call.end);
}

Stamp Streams::upload_lands(Queue queue) {
  const Stamp lands = model.order.issue(queue);
  landings_.resize(std::max<size_t>(landings_.size(), lands.stream + 1));
  landings_[lands.stream] = lands.tick;
  work_after_landings_ = {};
  return lands;
}

// CUDA does not promise it, but they are long there once the driver has allocated, or later work has been waited for.
void Streams::take_uploads_as_landed() {
  model.order.host_waited(landings_);
  landings_.clear();
  work_after_landings_ = {};
}

void Streams::on(const Allocated& allocated) {
  const Allocator allocator = allocated.buffer.allocator;
  if (allocator == Allocator::plain || allocator == Allocator::managed || allocator == Allocator::pinned)
    take_uploads_as_landed();
}

void Streams::on(const StreamWaits& wait) {
  // If every stream waits, that is as if the host had.
  const Order::Frontier& awaited = frontier_of(wait.awaited);
  wait.queue.backend != nullptr ? model.order.stream_waits(wait.queue, awaited) : model.order.host_waited(awaited);
}

void Streams::on(const EventCall& call) {
  if (call.kind == EventCall::Kind::made_for_buffer) return;
  call.queue.backend != nullptr ? model.order.record(call.handle, call.queue) : model.order.forget_event(call.handle);
}

void Streams::on(GraphLaunched& launched) {
  launched.end = model.order.issue(launched.queue);
  launched.launch = model.order.frontier(launched.queue);
}

void Streams::on(HostWork& work) {
  const bool is_function = work.kind == HostWork::Kind::host_function;
  if (!is_function) model.order.stream_waits(work.queue, model.order.everything());
  work.stamp = events.publish(WorkQueued{model.order.issue(work.queue), WorkQueued::Yield::anything}).work;
  if (is_function) {
    ++lock_free.host_functions;
    work.earlier_work = model.order.frontier(work.queue);
    return;
  }
  ++model.unseen_work;
  flights_.host_is_shared_with(work.stamp);
  if (work.kind == HostWork::Kind::graph) model.order.forget_events();
}

void Streams::on(const ContextEnded& end) {
  probes.pending.collect(&end.device);
  model.order.host_waited(model.order.everything(&end.device));
  flights_.end_all();
}

void Streams::used_by_kernel(BufferUsed&& use) {
  Allocation& buffer = use.buffer;
  // Data can have the very NaN that a cast made of poison, so the pattern goes as soon as none of that can be left.
  const bool ends_cast_poison =
      buffer.contents.cast.is_nan ? use.replaces && use.extent().row_bytes == buffer.bytes : use.may_write;
  if (ends_cast_poison && use.work.tick != buffer.contents.cast_tick) buffer.contents.cast = {};
  if (buffer.space != Space::device) events.publish(WorkQueued{use.work, WorkQueued::Yield::anything});
  if (buffer.is_live() && buffer.space == Space::pinned && (use.is_certain || use.is_argument))
    flights_.host_is_shared_with(use.work);
  used(std::move(use));
}

void Streams::used(BufferUsed&& use) {
  if (!use.buffer.notes.empty()) events.publish(use);
  if (!use.is_certain || !use.buffer.is_live()) return;
  auto& uses = use.buffer.uses;
  auto* slot = std::ranges::find(uses, use.work.stream, [](const StreamUse& known) { return known.stamp.stream; });
  if (slot == uses.end())
    slot = std::ranges::min_element(uses, {}, [](const StreamUse& known) { return known.stamp.tick; });
  *slot = {use.work, use.stack};
}

void Streams::follow_home(const Allocation& buffer, Queue queue, Stamp use) {
  const auto has_followed = [&](const StreamUse& earlier) {
    return earlier.stack != nullptr && earlier.stamp.stream == use.stream;
  };
  const Queue home = model.order.queue_of(buffer.born);
  if (home.backend == nullptr || std::ranges::any_of(buffer.uses, has_followed)) return;
  shared_sites_.insert(buffer.allocated_at);
  // The default stream of another device cannot be named from here.
  if (queue.backend != home.backend && queue.backend->kind_of(queue.stream) == StreamKind::legacy) return;
  probes.make_follow(queue, home);
}

AllocationPtr Streams::predecessor_of(const Allocation& block) {
  std::erase_if(freed_early_,
                [&](const AllocationPtr& freed) { return !model.unfinished_use(*freed, freed->born.stream); });
  const auto is_in_the_way = [&](const AllocationPtr& freed) {
    return freed && freed->allocator == Allocator::pool_block && !freed->is_live() &&
           spans_meet(freed->whole(), block.whole()) && model.unfinished_use(*freed, block.born.stream) != nullptr;
  };
  const auto freed = std::ranges::find_if(freed_early_, is_in_the_way);
  // Some pools move a block from one stream to another.
  const AllocationPtr last = freed != freed_early_.end()      ? *freed
                             : model.order.has_many_streams() ? model.allocations.find(block.address)
                                                              : nullptr;
  if (!is_in_the_way(last)) return nullptr;
  hasty_sites_.insert(block.allocated_at);
  return last;
}

bool Streams::can_fill_in_stream(const Allocation& block) const {
  // Other threads could not be made to wait for a fill on this thread's default stream.
  const bool is_private = model.order.has_many_streams() && model.order.queue_of(block.born).backend == nullptr;
  // The other stream's use may have been slept through this time.
  if (model.slept_launches != 0 && hasty_sites_.contains(block.allocated_at)) return false;
  return !is_private && (shared_sites_.empty() || !shared_sites_.contains(block.allocated_at));
}

void Streams::block_freed(const AllocationPtr& block) {
  if (!block->is_checked || block->born.tick == 0 || model.unfinished_use(*block, block->born.stream) == nullptr)
    return;
  if (freed_early_.size() == kMaxFreedEarly) {
    freed_early_.pop_front();
    if (events.wanted<FlightBegan>()) reporter.count(Counter::races_unwatched);
  }
  freed_early_.push_back(block);
}

}  // namespace gpucheck
