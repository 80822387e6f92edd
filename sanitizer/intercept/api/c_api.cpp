// The table behind <gpucheck/gpucheck.h>.
#include <fmt/core.h>
#include <gpucheck/gpucheck.h>

#include <algorithm>

#include "engine/base/hook_scope.hpp"
#include "engine/base/real_symbols.hpp"
#include "intercept/cuda/queues.hpp"
#include "process/engine.hpp"

namespace gpucheck {
namespace {

// Runs `action` on the engine. No exception may reach the caller, which may be C.
template <class Result, class Action>
Result guarded(Result otherwise, Action action) {
  const HookScope scope;
  if (scope.nested()) return otherwise;
  try {
    return action(Engine::get());
  } catch (const std::exception& error) {
    Engine::hook_failed(error);
    return otherwise;
  }
}

template <class Action>
void guarded(Action action) {
  guarded(0, [&](Engine& engine) { return action(engine), 0; });
}

Queue queue_on(Engine& engine, int device, void* stream) {
  return device == GPUCHECK_CUDA_DEVICE ? cuda::queue_for(stream) : Queue{engine.emulated_device(device), stream};
}

Queue queue_near(Engine& engine, const void* address, void* stream) {
  {
    const std::lock_guard lock(engine.session().mutex);
    const AllocationPtr buffer = engine.session().allocations.find_outer(address_of(address));
    if (!buffer) return {};
    if (buffer->allocator == Allocator::emulated) return {buffer->backend, stream};
  }
  return cuda::queue_for(stream);
}

int add_device(const char* name, ptrdiff_t view_offset) {
  return guarded(0, [&](Engine& engine) { return engine.add_emulated_device(name ? name : "device", view_offset); });
}

size_t red_zone_bytes(size_t bytes) {
  return guarded(size_t{0}, [&](Engine& /*engine*/) { return MemoryWatch::ideal_red_zone(bytes); });
}

void allocated(int device, const void* address, size_t bytes, size_t red_zone, void* stream) {
  guarded([&](Engine& engine) {
    const Queue queue{engine.use().emulated_device(device), stream};
    if (queue.backend == nullptr || bytes == 0) return;
    engine.watches.errors.allocation_succeeded(engine.session().stacks.capture());
    engine.watches.memory.add({.address = address_of(address),
                               .bytes = bytes,
                               .red_zone = red_zone,
                               .allocator = Allocator::emulated,
                               .backend = queue.backend,
                               .may_leak = true,
                               .allocated_at = engine.session().stacks.capture()},
                              queue, MemoryWatch::Fill::blocking);
  });
}

void pinned(int device, const void* address, size_t bytes) {
  guarded([&](Engine& engine) {
    Backend* backend = engine.use().emulated_device(device);
    if (backend == nullptr || bytes == 0) return;
    engine.watches.memory.add({.address = address_of(address),
                               .bytes = bytes,
                               .allocator = Allocator::pinned,
                               .space = Space::pinned,
                               .may_leak = true,
                               .owns_its_pages = true,
                               .allocated_at = engine.session().stacks.capture()},
                              {}, MemoryWatch::Fill::on_cpu);
  });
}

void allocation_failed(int device, size_t bytes, size_t free_bytes) {
  guarded([&](Engine& engine) {
    engine.watches.errors.failed(
        {.kind = Failure::Kind::allocation,
         .call = "an allocation",
         .error = "out of memory",
         .detail = fmt::format("It asked for {}. The device has {} free.", size_text(bytes), size_text(free_bytes)),
         .device = engine.use().emulated_device(device)},
        engine.session().stacks.capture());
  });
}

// With no stream, the wait is for all of them.
void wait_on(Engine& engine, Wait::Kind kind, Queue queue, const Stack* stack) {
  Session& session = engine.session();
  const auto now = Clock::now();
  const std::lock_guard lock(session.mutex);
  engine.watches.traffic.waited({kind, stack, {now, now}, true},
                                queue.backend != nullptr ? session.order.frontier(queue) : session.order.everything());
}

int freeing(const void* address, void* stream) {
  return guarded(1, [&](Engine& engine) {
    if (address == nullptr) return 1;
    MemoryWatch& memory = engine.use().watches.memory;
    const Stack* stack = engine.session().stacks.capture();
    const bool is_pinned = [&] {
      const std::lock_guard lock(engine.session().mutex);
      const AllocationPtr buffer = engine.session().allocations.find_outer(address_of(address));
      return buffer && buffer->allocator == Allocator::pinned;
    }();
    const Allocator deallocator = is_pinned ? Allocator::pinned : Allocator::emulated;
    const MemoryWatch::FreePlan plan = memory.plan_free(address_of(address), deallocator, stack);
    if (!plan.buffer) {
      if (!plan.refused) memory.free_failed(address_of(address), deallocator, stack);
      return 0;
    }
    wait_on(engine, Wait::Kind::free, {}, stack);
    if (is_pinned) {
      memory.retire(plan.buffer, {}, stack, std::nullopt);
    } else {
      memory.retire_and_hold(plan.buffer, {plan.buffer->backend, stream}, stack);
    }
    return 1;
  });
}

// Between gpucheck_copying and gpucheck_copied.
constinit thread_local CopyPlan* copy_under_way = nullptr;

int transfer(int device, Copy copy, void* stream) {
  return guarded(1, [&](Engine& engine) {
    copy.queue = {engine.use().emulated_device(device), stream};
    if (copy.queue.backend == nullptr) return 1;
    copy.blocking = copy.is_emulated = true;
    CopyWatch& copies = engine.watches.copies;
    auto plan = std::make_unique<CopyPlan>(copies.plan(copy, engine.session().stacks.capture()));
    if (plan->faulty) return 0;
    copies.before(*plan);
    copies.after(*plan);
    plan->call.start = Clock::now();
    if (!copy.is_memset && plan->bytes() != 0) delete std::exchange(copy_under_way, plan.release());
    return 1;
  });
}

void copied() {
  guarded([](Engine& engine) {
    const std::unique_ptr<CopyPlan> plan(std::exchange(copy_under_way, nullptr));
    if (!plan) return;
    plan->call.end = Clock::now();
    const std::lock_guard lock(engine.session().mutex);
    engine.watches.traffic.emulated_copy_ended(*plan);
  });
}

int copying(int device, void* to, const void* from, size_t bytes, gpucheck_direction direction, void* stream) {
  return transfer(device,
                  {{{address_of(to), bytes}, direction == GPUCHECK_DOWNLOAD ? Claim::host : Claim::device},
                   {{address_of(from), bytes}, direction == GPUCHECK_UPLOAD ? Claim::host : Claim::device}},
                  stream);
}

int setting(int device, void* to, size_t bytes, void* stream) {
  return transfer(device, {.to = {{address_of(to), bytes}, Claim::device}, .is_memset = true}, stream);
}

void stream_waits(int device, void* stream, void* for_stream) {
  guarded([&](Engine& engine) {
    Backend* backend = engine.use().emulated_device(device);
    if (backend == nullptr) return;
    Order& order = engine.session().order;
    const std::lock_guard lock(engine.session().mutex);
    order.stream_waits({backend, stream}, order.ends_of(for_stream));
  });
}

void synchronized(int device, void* stream) {
  guarded([&](Engine& engine) {
    const Queue queue{engine.use().emulated_device(device), stream};
    if (queue.backend == nullptr) return;
    engine.session().count(Counter::syncs);
    wait_on(engine, Wait::Kind::call, queue, engine.session().stacks.capture());
  });
}

void forbid_transfers(int begins) {
  guarded([&](Engine& /*engine*/) {
    static constexpr char kScope = 0;
    begins != 0 ? push_range({.scope = &kScope, .forbids_transfers = true}) : pop_range(&kScope);
  });
}

void block_allocated(const void* address, size_t bytes, void* stream) {
  guarded([&](Engine& engine) {
    engine.watches.memory.add_block(address_of(address), bytes, queue_near(engine, address, stream), true);
  });
}

void block_freed(const void* address, void* /*stream*/) {
  guarded([&](Engine& engine) { engine.watches.memory.free_block(address_of(address)); });
}

void name(const void* address, const char* text) {
  guarded([&](Engine& engine) {
    constexpr size_t kMaxNameBytes = 256;
    const std::lock_guard lock(engine.session().mutex);
    const AllocationPtr buffer = engine.session().allocations.find(address_of(address));
    if (buffer && text != nullptr) buffer->name = std::string_view(text).substr(0, kMaxNameBytes);
  });
}

int launch_begin(int device, const char* name, const gpucheck_operand* operands, size_t count, void* stream) {
  return guarded(1, [&](Engine& engine) {
    Operation operation{name != nullptr ? name : "a launch", {}, queue_on(engine.use(), device, stream)};
    if (operation.queue.backend == nullptr) return 1;
    operation.is_emulated = device != GPUCHECK_CUDA_DEVICE;
    Operands declared;
    for (const gpucheck_operand& operand : std::span(operands, count)) {
      declared.push_back({{address_of(operand.address), operand.row_bytes, operand.rows, operand.pitch},
                          (operand.access & GPUCHECK_READ) != 0,
                          (operand.access & GPUCHECK_WRITE) != 0,
                          nullptr,
                          nullptr,
                          declared.size() + 1});
    }
    operation.operands = {declared.data(), declared.size()};
    const OperationWatch::Outcome outcome =
        engine.watches.operations.check(operation, engine.session().stacks.capture());
    if (operation.is_emulated) {
      engine.session().count(Counter::launches);
      engine.session().count(outcome == OperationWatch::Outcome::unscanned ? Counter::launches_skipped
                                                                           : Counter::launches_scanned);
    }
    return outcome == OperationWatch::Outcome::faulty ? 0 : 1;
  });
}

void launch_end() {
  guarded([](Engine& engine) { engine.watches.operations.verify_emulated_outputs(); });
}

gpucheck_residency residency_of(const void* address) {
  return guarded(GPUCHECK_UNTRACKED, [&](Engine& engine) {
    const std::lock_guard lock(engine.session().mutex);
    const AllocationPtr buffer = engine.session().locate(address_of(address));
    return !buffer                          ? GPUCHECK_UNTRACKED
           : !buffer->is_live()             ? GPUCHECK_FREED
           : buffer->space == Space::device ? GPUCHECK_ON_DEVICE
           : buffer->space == Space::pinned ? GPUCHECK_PINNED
                                            : GPUCHECK_MANAGED;
  });
}

size_t unwritten_bytes(const void* address, size_t bytes, void* stream) {
  return guarded(size_t{0}, [&](Engine& engine) {
    return engine.watches.operations.unwritten_bytes({address_of(address), bytes}, queue_near(engine, address, stream));
  });
}

uint64_t counter(const char* key) {
  return guarded(uint64_t{0}, [&](Engine& engine) -> uint64_t {
    const auto* row = std::ranges::find(kCounters, std::string_view(key != nullptr ? key : ""), &CounterInfo::key);
    if (row == kCounters.end() || !engine.journal.is_open()) return 0;
    engine.session().collect();
    return engine.journal.tally()[row->counter].load();
  });
}

}  // namespace

GPUCHECK_EXPORT const gpucheck_api gpucheck_api_table = {
    sizeof(gpucheck_api), add_device,      red_zone_bytes,  allocated,        freeing, copying,      setting,
    stream_waits,         synchronized,    block_allocated, block_freed,      name,    launch_begin, launch_end,
    residency_of,         unwritten_bytes, counter,         forbid_transfers, pinned,  copied,       allocation_failed,
};

}  // namespace gpucheck
