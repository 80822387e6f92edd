// The rig with streams, pinned memory and waits, driven as the CUDA hooks drive them.
#pragma once

#include "rig.hpp"

namespace engine_tests {

class StreamRig : public Rig {
 public:
  using Rig::Rig;

  Queue on(int stream) { return {&device, pointer_to(stream + 1)}; }

  float* pinned(size_t count = kCount) {
    float* data = host_.emplace_front().data;
    add({.address = address_of(data),
         .bytes = count * sizeof(float),
         .allocator = Allocator::pinned,
         .space = Space::pinned,
         .owns_its_pages = true,
         .allocated_at = here()},
        {}, Fill::none);
    return data;
  }

  void queue_copy(const Stack* stack, const void* to, const void* from, size_t bytes, int stream = 0,
                  bool is_emulated = false) {
    CopyPlan plan = engine.plan_copy({.to = {{address_of(to), bytes}, Claim::either},
                                      .from = {{address_of(from), bytes}, Claim::either},
                                      .is_emulated = is_emulated,
                                      .queue = on(stream)},
                                     stack);
    engine.copy_begins(plan);
    std::memmove(const_cast<void*>(to), from, bytes);
    engine.copy_queued(plan);
  }

  // An emulated device prices its advice by count and size, so no test depends on the clock.
  void priced_copy(const Stack* stack, const void* to, const void* from, size_t bytes) {
    const OwnTime not_the_programs;  // or a slow build would make the cost look trivial
    queue_copy(stack, to, from, bytes, 0, true);
    engine.collect();
  }

  void work(const float* written, const float* read = nullptr, int stream = 0, size_t count = kCount,
            const Stack* stack = nullptr) {
    const OwnTime not_the_programs;
    std::vector<Operand> operands;
    if (read != nullptr) operands.push_back({{address_of(read), count * sizeof(float)}, true, false});
    operands.push_back({{address_of(written), count * sizeof(float)}, false, true});
    engine.tell(Operation{"work", operands, on(stream), stack != nullptr ? stack : site(0), false, true});
    engine.reporter.count(Counter::launches);
    std::fill_n(const_cast<float*>(written), count, 1.0F);
    engine.tell(OperationEnded{});
  }

  void wait(const Stack* stack, int stream = 0) {
    const auto now = Clock::now();
    engine.tell(Waited{Waited::Kind::call, on(stream), stack, {now, now}, true});
  }

  void touch(const void* host, uint64_t bytes, const Stack* stack) {
    engine.tell(ClosedPageTouched{{address_of(host), bytes}, false, stack});
  }

  std::vector<Advice> advice() {
    engine.collect();
    return engine.tell(UsageWanted{}).usage.advice;
  }

 private:
  struct alignas(4096) Pages {
    float data[4096]{};  // NOLINT(modernize-avoid-c-arrays)
  };

  std::forward_list<Pages> host_;
};

}  // namespace engine_tests
