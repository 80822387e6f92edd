#include "intercept/pools/pool_adapter.hpp"

#include <fmt/format.h>

#include <string>
#include <utility>

#include "engine/routine_call.hpp"
#include "intercept/pools/rmm_pool.hpp"
#include "protocol/known_libraries.hpp"

namespace gpucheck {
namespace {

void tell_shielded(auto event_at) {
  const HookScope scope;
  shielded([&] { the_engine().tell(event_at(the_engine().stacks.capture())); });
}

}  // namespace

void PoolAdapter::allocated(const Extent& block, Queue queue, bool is_checked) {
  const HookScope scope;
  if (is_checked) return shielded([&] { RoutineCall::allocate_block(the_engine(), block, queue); });
  tell_shielded([&](const Stack* stack) { return BlockAllocating{block, queue, stack, false}; });
}

void PoolAdapter::freed(Address block) {
  const HookScope scope;
  shielded([&] { RoutineCall::free_block(the_engine(), block); });
}

void PoolAdapter::refused(uint64_t bytes, const Backend* device) {
  tell_shielded([&](const Stack* stack) {
    return Failure{.kind = Failure::Kind::pool_limit,
                   .stack = stack,
                   .call = "an allocation from a pool",
                   .error = "out of memory",
                   .detail = "It asked for " + size_text(bytes) + ", which is past the pool's own limit.",
                   .device = device,
                   .request = {bytes}};
  });
}

void PoolAdapter::cannot_see_into(std::string_view owner) {
  the_engine().reporter.note(fmt::format(
      "The memory pool of {} was checked as whole blocks, not array by array: gpucheck cannot see into it.", owner));
}

void look_into_pool(const Stack& stack) {
  if (is_for_rmm_pool(stack)) PoolAdapter::cannot_see_into("RMM");
  static thread_local const Module* latest_caller = nullptr;
  if (stack.caller == nullptr || std::exchange(latest_caller, stack.caller) == stack.caller) return;
  for (const PoolAdapter* adapter : {&kTorchPool, &kCupyPool}) {
    if (stack.caller->path.find(adapter->library) != std::string::npos) adapter->attach(*stack.caller);
  }
  if (const std::string_view owner = known::closed_pool_owner(stack.caller->path); !owner.empty())
    PoolAdapter::cannot_see_into(owner);
}

}  // namespace gpucheck
