// Launches by a stock library, whose pointers come in structs beside the leftovers of earlier calls.
#include <forward_list>

#include "engine/policy/fill_site.hpp"
#include "rig.hpp"

using namespace engine_tests;

namespace {

class LibraryRig : public Rig {
 public:
  // A place in the library, below the function that Python called.
  const Stack* inside(Address function, Address place) {
    const Stack stack{{{&library_, place}, {&library_, function}, {.source = &line_}}, Origin::framework, &library_};
    return &stacks_.try_emplace({function, place}, stack).first->second;
  }

  bool launch_struct(const std::array<float*, 3>& pointers, const Kernel& kernel) {
    Arguments arguments;
    arguments.add(std::as_bytes(std::span(pointers)));
    return launch_with(inside(1, 1), arguments, kernel);
  }

  bool increment(float* out, float* in, float* leftover = nullptr) {
    return launch_struct({out, in, leftover}, [&](Memory& memory) {
      for (size_t i = 0; i < kCount; ++i) memory.store(out + i, plus_one(memory.load(in + i)));
    });
  }

  void use_scratch(const Stack* allocation, const Stack* release) {
    const Address address = address_of(scratch_.emplace_front().data());
    const Allocation buffer{.address = address, .bytes = 256, .backend = &device, .allocated_at = allocation};
    REQUIRE(add(buffer, queue, Fill::queued));
    engine.tell(Retiring{engine.tell(Freeing{address, Allocator::plain, release}).buffer, release, queue, nullptr});
  }

 private:
  const Module library_{"libtorch.so", 0, Origin::framework, true};
  const SourceLine line_{"step", "train.py", 7};
  std::map<std::pair<Address, Address>, Stack> stacks_;
  std::forward_list<std::array<float, 64>> scratch_;
};

}  // namespace

TEST_CASE_METHOD(LibraryRig, "Leftover pointers in a struct do not make a launch new", "[libraries]") {
  float *out = ones(), *in = ones(), *other = ones(), *freed = ones();
  free(freed);
  CHECK(increment(out, in));
  for (float* leftover : {other, freed, in, out, static_cast<float*>(nullptr)})
    CHECK_FALSE(increment(out, in, leftover));
  CHECK(checks().empty());
}

TEST_CASE_METHOD(LibraryRig, "A known launch is traced when its struct goes wrong", "[libraries]") {
  float *out = ones(), *in = ones();
  for (int step = 0; step < 5; ++step) increment(out, in);
  SECTION("an input was freed") {
    free(in);
    CHECK(increment(out, in));
    CHECK(checks() == Checks{"use-after-free"});
  }
  SECTION("an input was never written, and the credit is spent") {
    float* unwritten = allocate();
    spend_credit();
    CHECK(increment(out, unwritten));
    CHECK(only("uninit-read").buffer->address == address_of(unwritten));
  }
  SECTION("an optional input appears, and was never written") {
    float* bias = allocate();
    CHECK(launch_struct({out, in, bias}, [&](Memory& memory) { memory.store(out, plus_one(memory.load(bias))); }));
    CHECK(only("uninit-read").buffer->address == address_of(bias));
  }
}

TEST_CASE_METHOD(LibraryRig, "A launch that was first seen in place learns which pointer is read", "[libraries]") {
  float *data = ones(), *in = ones();
  increment(data, data);
  CHECK_FALSE(increment(data, data));
  CHECK(increment(allocate(), in));
  CHECK_FALSE(increment(allocate(), in));
  CHECK(checks().empty());
  increment(data, allocate());
  CHECK(checks() == Checks{"uninit-read"});
}

TEST_CASE_METHOD(LibraryRig, "No credit is spent on scratch that a library frees in the same call", "[libraries]") {
  const bool is_same_call = GENERATE(true, false);
  for (int step = 0; step < 20; ++step) use_scratch(inside(1, 10), inside(is_same_call ? 1 : 2, 11));
  CHECK(count(Counter::allocations_poisoned) == (is_same_call ? SiteTurn::kFreeChecks : 20));
}

TEST_CASE_METHOD(LibraryRig, "A buffer that was read is no scratch, even if the line that made it frees it",
                 "[libraries]") {
  float* out = ones();
  for (int step = 0; step < 20; ++step) {
    float* in = allocate(kCount, Space::device, inside(1, 10));
    launch(inside(2, 20), {out, in}, [&](Memory& memory) { memory.store(out, memory.load(in)); });
    const AllocationPtr buffer = engine.tell(Freeing{address_of(in), Allocator::plain, inside(1, 11)}).buffer;
    engine.tell(Retiring{buffer, inside(1, 11), queue, nullptr});
    CHECK_FALSE(buffer->fill.site->is_routine);
  }
}

TEST_CASE_METHOD(LibraryRig, "A library's tiles are traced if its tensor map leads to poison", "[libraries]") {
  const size_t written = GENERATE(32, 64);
  float* matrix = allocate(64);
  fill(here(), matrix, written);
  const Address address = address_of(matrix);
  engine.tell(Described{.address = address, .tensor_map = Extent{address, 256}});
  // One tile of 64 fp32.
  const trace::TensorMap map{
      {uint32_t(address), uint32_t(address >> 32), 0x380, 0, 0, 0, 0, 0, 63, 0, 0, 0, 0, 63 << 24}};
  launch_struct({matrix}, [&](Memory& memory) { memory.load_tile(map, {0}); });
  CHECK(checks() == (written == 64 ? Checks{} : Checks{"uninit-read"}));
}
