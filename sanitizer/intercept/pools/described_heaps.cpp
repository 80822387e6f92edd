#include "intercept/pools/described_heaps.hpp"

#include <algorithm>

namespace gpucheck {
namespace {

bool encloses(const Extent& outer, const Extent& inner) {
  return outer.address <= inner.address && inner.end() <= outer.end();
}

// In a map by address of things that do not overlap, the first that ends after `address`.
auto first_reaching(auto& parts, Address address) {
  auto part = parts.upper_bound(address);
  return part != parts.begin() && std::prev(part)->second.memory.end() > address ? std::prev(part) : part;
}

void note_nested_heap(Engine& engine) {
  engine.reporter.note(
      "A heap that NVTX describes lies in a block of another pool, and was checked as that one block.");
}

}  // namespace

bool DescribedHeaps::make_room_for(const Extent& memory) {
  // A program may free a heap's memory, or describe it anew, without a word.
  for (auto heap = heaps_.begin(); heap != heaps_.end();) {
    const Heap& known = (heap++)->second;
    const bool meets = spans_meet(known.memory, memory);
    const bool is_gone = known.pool && known.pool->allocator != Allocator::mapped &&
                         engine_.look([&](const Model&) { return !known.pool->is_live(); });
    if (is_gone || (meets && (!known.pool || encloses(memory, known.memory)))) remove_heap(known.handle);
  }
  const auto other = first_reaching(heaps_, memory.address);
  if (other == heaps_.end() || other->first >= memory.end()) return true;
  note_nested_heap(engine_);
  return false;
}

void DescribedHeaps::add_heap(Handle handle, const Extent& memory) { heaps_[memory.address] = {handle, memory}; }

void DescribedHeaps::reset_heap(Handle handle) {
  std::erase_if(marks_, [&](const auto& mark) { return mark.second == handle; });
  for (auto& [address, heap] : heaps_) {
    if (heap.handle != handle) continue;
    heap.was_reset = true;
    release(regions_, heap.memory);
  }
}

void DescribedHeaps::remove_heap(Handle handle) {
  reset_heap(handle);
  const auto found = std::ranges::find(heaps_, handle, [](const auto& entry) { return entry.second.handle; });
  if (found == heaps_.end()) return;
  const Heap heap = found->second;
  heaps_.erase(found);
  if (heap.pool && engine_.look([&](const Model&) { return heap.pool->is_live(); })) lay_out_around(heap.memory);
}

void DescribedHeaps::add_region(Handle handle, const Extent& memory) {
  const AllocationPtr pool = engine_.look([&](const Model& model) {
    const AllocationPtr outer = model.allocations.find_outer(memory.address);
    return outer && outer->is_live() ? outer : nullptr;
  });
  if (!pool) return;
  const auto known = first_reaching(regions_, memory.address);
  const bool is_inner = known != regions_.end() && encloses(known->second.memory, memory) &&
                        (known->second.heap != handle || !encloses(memory, known->second.memory));
  Heap* heap = heap_at(memory.address);
  if (heap == nullptr || is_inner || memory.empty() || !encloses(heap->memory, memory) || !start(*heap, pool)) {
    marks_.emplace(memory.address, handle);
    return;
  }
  release(regions_, memory);
  const bool is_reused = memory.address < heap->used_end && heap->used_begin < memory.end();
  if (is_reused) {
    engine_.reporter.note(
        "Reused blocks of a pool that NVTX describes got no new poison, so reads of their old data were not seen. "
        "gpucheck_block_allocated names a stream, and can give them some.");
  }
  place(handle, memory, engine_.stacks.capture(), is_reused);
}

void DescribedHeaps::resize_region(const Extent& memory) {
  const auto found = regions_.find(memory.address);
  Heap* heap = heap_at(memory.address);
  if (found == regions_.end() || heap == nullptr || !encloses(heap->memory, memory)) return;
  const Region old = found->second;
  // It may be the mark that is meant.
  if (marks_.contains(memory.address) && memory.end() < old.memory.end()) return;
  const auto [stack, name, is_reused] = engine_.look([&](const Model&) {
    return std::tuple(old.block->allocated_at, old.block->name, old.block->contents.may_hide_unwritten());
  });
  const Heap before = *heap;
  release(regions_, {memory.address, std::max(memory.bytes(), old.memory.bytes())});
  if (memory.end() >= old.memory.end()) *heap = before;
  if (memory.empty()) {
    // It keeps its place, since it may grow again.
    regions_[memory.address] = {old.heap, {memory.address, 1}, old.block};
    return;
  }
  place(old.heap, memory, stack, is_reused);
  name_region(memory.address, name);
}

void DescribedHeaps::remove_region(Address address) {
  // Of several regions at one address, the block goes last.
  if (const auto mark = marks_.find(address); mark != marks_.end()) return void(marks_.erase(mark));
  if (regions_.contains(address)) return release(regions_, {address, 1});
  const Heap* heap = heap_at(address);
  const bool is_second_time =
      heap != nullptr && heap->pool && !heap->was_reset && engine_.look([&](const Model& model) {
        const AllocationPtr block = model.allocations.find(address);
        return block && block->address == address && !block->is_live();
      });
  if (is_second_time) engine_.tell(Freeing{address, Allocator::pool_block, engine_.stacks.capture()});
}

void DescribedHeaps::name_region(Address address, std::string_view name) {
  const bool starts_a_buffer = engine_.look([&](const Model& model) {
    const AllocationPtr buffer = model.allocations.find(address);
    return buffer && buffer->address == address;
  });
  if (starts_a_buffer) engine_.tell(Described{address, name});
}

DescribedHeaps::Heap* DescribedHeaps::heap_at(Address address) {
  const auto heap = first_reaching(heaps_, address);
  return heap != heaps_.end() && heap->first <= address ? &heap->second : nullptr;
}

bool DescribedHeaps::has_blocks_in(const Allocation& pool) const {
  for (auto heap = first_reaching(heaps_, pool.address); heap != heaps_.end() && heap->first < pool.end(); ++heap) {
    if (heap->second.pool) return true;
  }
  return false;
}

// False if the memory is already another pool's, such as a framework's.
bool DescribedHeaps::start(Heap& heap, const AllocationPtr& pool) {
  if (heap.pool) return true;
  if (engine_.look([&](const Model&) { return pool->is_pool && !has_blocks_in(*pool); })) {
    note_nested_heap(engine_);
    return false;
  }
  heap.pool = pool;
  lay_out_around(heap.memory);
  return true;
}

void DescribedHeaps::lay_out_around(const Extent& memory) {
  const auto pools = engine_.look([&](const Model& model) {
    std::vector<Allocation> copies;
    const auto meets = [&](const Allocation& each) { return each.is_live() && spans_meet(each.whole(), memory); };
    for (const AllocationPtr& pool : model.allocations.outer(meets))
      copies.push_back({.address = pool->address, .bytes = pool->bytes, .allocated_at = pool->allocated_at});
    return copies;
  });
  for (const Allocation& pool : pools) {
    release(rest_, pool.whole());
    if (!has_blocks_in(pool)) {
      engine_.tell(PoolEnded{pool.address});
      continue;
    }
    Address begin = pool.address;
    const auto keep_until = [&](Address end) {
      if (begin >= end) return;
      const Extent part{begin, end - begin};
      rest_[begin] = {nullptr, part, add_block(part, pool.allocated_at, false)};
    };
    for (auto heap = first_reaching(heaps_, begin); heap != heaps_.end() && heap->first < pool.end(); ++heap) {
      if (!heap->second.pool) continue;
      keep_until(heap->first);
      begin = heap->second.memory.end();
    }
    keep_until(pool.end());
  }
}

void DescribedHeaps::place(Handle handle, const Extent& memory, const Stack* stack, bool is_reused) {
  if (AllocationPtr block = add_block(memory, stack, is_reused))
    regions_[memory.address] = {handle, memory, std::move(block)};
}

AllocationPtr DescribedHeaps::add_block(const Extent& memory, const Stack* stack, bool is_reused) {
  const bool was_filled = engine_.look([&](const Model& model) {
    const AllocationPtr pool = model.allocations.find_outer(memory.address);
    return pool && pool->contents.was_filled();
  });
  Contents contents(was_filled && !is_reused, false);
  if (was_filled) contents.poison_moved_in();
  engine_.tell(BlockAllocating{.block = memory, .stack = stack, .contents = contents});
  return engine_.look([&](const Model& model) { return model.allocations.find(memory.address); });
}

void DescribedHeaps::release(Regions& regions, const Extent& memory) {
  auto region = first_reaching(regions, memory.address);
  for (; region != regions.end() && region->first < memory.end(); region = regions.erase(region)) {
    const Region& gone = region->second;
    if (Heap* heap = &regions == &regions_ ? heap_at(region->first) : nullptr) {
      heap->used_begin = std::min(heap->used_begin, gone.memory.address);
      heap->used_end = std::max(heap->used_end, gone.memory.end());
    }
    // A pool that also calls the C API has replaced the block, and frees that one itself.
    const bool is_ours = engine_.look([&](const Model& model) {
      return gone.block && gone.block->is_live() && model.allocations.find(gone.memory.address) == gone.block;
    });
    if (is_ours) engine_.tell(Freeing{gone.memory.address, Allocator::pool_block, engine_.stacks.capture()});
  }
}

}  // namespace gpucheck
