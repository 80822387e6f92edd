// The device's heap, and the stack of a thread.
#include <random>

#include "rig.hpp"

using namespace engine_tests;

namespace {

constexpr Address kBlock = CpuHeap::kBegin + 0x920;

struct HeapRig : Rig {
  HeapRig() : Rig("--trace=all") { heap = &own_heap; }

  void run(const Kernel& kernel) { REQUIRE(launch(site(1), {}, kernel)); }

  CpuHeap own_heap;
};

}  // namespace

TEST_CASE_METHOD(HeapRig, "A block of the heap is checked to the byte, also by later launches", "[launches]") {
  const uint64_t bytes = GENERATE(1, 10, 16, 100000);
  run([&](Memory& memory) { memory.allocated(kBlock, bytes); });
  run([&](Memory& memory) { memory.use_heap(kBlock, 1), memory.use_heap(kBlock + bytes - 1, 1); });
  CHECK(checks().empty());
  const int64_t offset = GENERATE_COPY(-1, -300, static_cast<int64_t>(bytes), static_cast<int64_t>(bytes) + 300);
  run([&](Memory& memory) { memory.use_heap(kBlock + offset, 1); });
  const Finding& found = only("out-of-bounds");
  CHECK(mentions(found.message, offset < 0 ? "before the start of a block" : "past the end of a block"));
  CHECK(has_note(found, fmt::format("offset {} of a block of {}", offset, count_of(bytes, "byte"))));
  CHECK(found.kernel->raced_as == "allocated_at");
}

TEST_CASE_METHOD(HeapRig, "An atomic and its load may take in the word that a block ends in", "[launches]") {
  const bool is_atomic = GENERATE(false, true);
  run([&](Memory& memory) { memory.allocated(kBlock, 6), memory.use_heap(kBlock + 4, 4, is_atomic); });
  CHECK(checks().empty());
  run([&](Memory& memory) { memory.use_heap(kBlock + 6, 2, is_atomic); });
  CHECK(checks() == Checks{"out-of-bounds"});
}

TEST_CASE_METHOD(HeapRig, "A freed block is out of use until it is handed out again", "[launches]") {
  run([](Memory& memory) { memory.allocated(kBlock, 128), memory.freeing(kBlock); });
  const uint64_t new_bytes = GENERATE(0, 64, 128);
  if (new_bytes != 0) run([&](Memory& memory) { memory.allocated(kBlock, new_bytes); });
  run([](Memory& memory) { memory.use_heap(kBlock + 64, 4); });
  CHECK(checks() == (new_bytes == 0 ? Checks{"use-after-free"} : new_bytes == 64 ? Checks{"out-of-bounds"} : Checks{}));
  if (new_bytes == 0) CHECK(only("use-after-free").kernel->raced_as == "freed_at");
}

TEST_CASE_METHOD(HeapRig, "A kernel may free only the start of a live block, or null", "[launches]") {
  run([](Memory& memory) {
    memory.allocated(kBlock, 64), memory.allocated(kBlock + 160, 0), memory.allocated(0, 1 << 30);
    memory.freeing(kBlock + 160), memory.freeing(0);
  });
  CHECK(checks().empty());
  const auto [address, words] = GENERATE_COPY(table<Address, std::string>({{kBlock + 160, "twice"},
                                                                           {kBlock + 4, "4 bytes into"},
                                                                           {kBlock + 32, "32 bytes into"},
                                                                           {kBlock + 80, "no block"},
                                                                           {Address{0x1230}, "no block"},
                                                                           {Address{0}, "the host"}}));
  const Address wrong = address != 0 ? address : address_of(ones());
  run([&](Memory& memory) { memory.freeing(wrong); });
  CHECK(mentions(only("bad-free").message, words));
  if (address != 0) program_ends();
  CHECK(checks().size() == 1);
}

TEST_CASE_METHOD(HeapRig, "A leak in the heap is told only if every malloc and free was seen", "[launches]") {
  enum Ending { plain, missed_launch, launch_during_exit, reset, failure, no_room };
  const Ending ending = GENERATE(plain, missed_launch, launch_during_exit, reset, failure, no_room);
  run([&](Memory& memory) {
    for (int i = 0; i < 3; ++i) memory.allocated(kBlock + 160 * i, 100);
    if (ending == no_room) memory.allocated(kBlock + own_heap.pages * HeapTable::kPageBytes, 8);
  });
  run([&](Memory& memory) {
    memory.freeing(kBlock);
    if (ending == no_room) memory.freeing(kBlock + own_heap.pages * HeapTable::kPageBytes);
  });
  CHECK(checks().empty());
  if (ending == missed_launch) own_heap.ledger.miss();
  if (ending == reset) engine.tell(ContextEnded{device, here()});
  engine.tell(DeviceSettled{});
  if (ending == launch_during_exit) engine.reporter.count_launch(Counter::launches_skipped);
  program_ends(ending == failure ? 1 : 0);
  if (ending == plain) CHECK(mentions(only("leak").message, "200 bytes in 2 blocks"));
  if (ending != plain) CHECK(checks().empty());
}

TEST_CASE_METHOD(HeapRig, "A launch that is missed silences a trace that is under way", "[launches]") {
  run([&](Memory& memory) {
    memory.allocated(kBlock, 16), memory.freeing(kBlock);
    own_heap.ledger.miss();
    memory.use_heap(kBlock, 4), memory.freeing(kBlock);
  });
  CHECK(checks().empty());
  run([](Memory& memory) { memory.allocated(kBlock, 16), memory.freeing(kBlock), memory.use_heap(kBlock, 4); });
  CHECK(checks() == Checks{"use-after-free"});
}

TEST_CASE_METHOD(HeapRig, "A correct program is quiet whichever of its launches are missed", "[launches]") {
  std::mt19937_64 random(GENERATE(range(0, 20)));
  const uint64_t missed_in_eight = random() % 5;
  // Blocks lie anywhere, with no gap between them, and some find no room in the table.
  const uint64_t heap_bytes = random() % 2 == 0 ? 8192 : 6 * HeapTable::kPageBytes;
  std::map<Address, uint64_t> live;
  const auto step = [&](Memory& memory) {
    const Address begin = CpuHeap::kBegin + random() % heap_bytes / 16 * 16;
    const uint64_t bytes = 1 + random() % (heap_bytes / 16);
    const auto next = live.lower_bound(begin);
    const bool is_free = (next == live.end() || begin + bytes <= next->first) &&
                         (next == live.begin() || std::prev(next)->first + std::prev(next)->second <= begin);
    if (is_free) return live[begin] = bytes, memory.allocated(begin, bytes);
    if (next == live.end()) return;
    memory.use_heap(next->first + random() % next->second, 1);
    if (random() % 3 == 0) memory.freeing(next->first), live.erase(next);
  };
  const Kernel steps = [&](Memory& memory) {
    for (int i = 0; i < 50; ++i) step(memory);
  };
  for (int turn = 0; turn < 40; ++turn) {
    Memory untraced({}, nullptr, false);
    random() % 8 < missed_in_eight ? (own_heap.ledger.miss(), steps(untraced)) : run(steps);
  }
  run([&](Memory& memory) {
    for (const auto& [begin, bytes] : live) memory.freeing(begin);
  });
  engine.tell(DeviceSettled{});
  program_ends();
  CHECK(checks().empty());
}

TEST_CASE_METHOD(HeapRig, "A thread's stack ends at its top, and at its frame in the kernel's own code", "[launches]") {
  constexpr uint32_t kTop = 0xFFFB90;
  local = {.code = 0x1000, .code_bytes = 0x100, .frame = 256, .top = kTop};
  const auto [pc, offset, words] = GENERATE(table<uint64_t, int, std::string>({{0x1010, -256, ""},
                                                                               {0x1010, -4, ""},
                                                                               {0x1100, -260, ""},
                                                                               {0x1010, -260, "before the start"},
                                                                               {0x1100, -600000, "before the start"},
                                                                               {0x1010, 0, "past the end"},
                                                                               {0x1100, 400000, "past the end"}}));
  run([pc = pc, offset = offset](Memory& memory) { memory.use_stack(pc, kTop + offset); });
  if (words.empty()) CHECK(checks().empty());
  if (!words.empty()) CHECK(mentions(only("out-of-bounds").message, words));
}
