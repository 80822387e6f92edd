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
    watches.memory.add({.address = address_of(data),
                        .bytes = count * sizeof(float),
                        .allocator = Allocator::pinned,
                        .space = Space::pinned,
                        .owns_its_pages = true,
                        .allocated_at = here()},
                       {}, MemoryWatch::Fill::none);
    return data;
  }

  void queue_copy(const Stack* stack, const void* to, const void* from, size_t bytes, int stream = 0,
                  bool is_emulated = false) {
    CopyPlan plan = watches.copies.plan({.to = {{address_of(to), bytes}, Claim::either},
                                         .from = {{address_of(from), bytes}, Claim::either},
                                         .is_emulated = is_emulated,
                                         .queue = on(stream)},
                                        stack);
    watches.copies.before(plan);
    std::memmove(const_cast<void*>(to), from, bytes);
    watches.copies.after(plan);
  }

  // An emulated device prices its advice by count and size, so no test depends on the clock.
  void priced_copy(const Stack* stack, const void* to, const void* from, size_t bytes) {
    const OwnTime not_the_programs;  // or a slow build would make the cost look trivial
    queue_copy(stack, to, from, bytes, 0, true);
    watches.session.collect();
  }

  void work(const float* written, const float* read = nullptr, int stream = 0, size_t count = kCount,
            const Stack* stack = nullptr) {
    const OwnTime not_the_programs;
    std::vector<Operand> operands;
    if (read != nullptr) operands.push_back({{address_of(read), count * sizeof(float)}, true, false});
    operands.push_back({{address_of(written), count * sizeof(float)}, false, true});
    watches.operations.check({"work", operands, on(stream), false, true}, stack != nullptr ? stack : site(0));
    watches.session.count(Counter::launches);
    std::fill_n(const_cast<float*>(written), count, 1.0F);
    watches.operations.verify_emulated_outputs();
  }

  void wait(const Stack* stack, int stream = 0) {
    const auto now = Clock::now();
    watches.traffic.waited({Wait::Kind::call, stack, {now, now}, true}, order().frontier(on(stream)));
  }

  Order& order() { return watches.session.order; }

  std::vector<Advice> advice() {
    watches.session.collect();
    return watches.traffic.usage().advice;
  }

 private:
  struct alignas(4096) Pages {
    float data[4096]{};  // NOLINT(modernize-avoid-c-arrays)
  };

  std::forward_list<Pages> host_;
};

}  // namespace engine_tests
