// Shared memory and barriers, from the patches' logic to the findings.
#include <random>
#include <set>

#include "rig.hpp"

namespace inside_tests {

using namespace engine_tests;
using Line = std::source_location;

constexpr uint32_t kBegin = 1024, kBytes = 512, kThreads = 64;

// One block, whose threads a test moves by hand. Each source line is one instruction.
class Block {
 public:
  explicit Block(Memory& memory, size_t node = 0) : memory_(memory), node_(node) {}

  void read(uint32_t thread, uint32_t offset, uint32_t size = 4, Line line = Line::current()) {
    touch(thread, {pc_of(line), kBegin + offset, size, SharedTouch::read});
  }
  template <class T = int>
  void write(uint32_t thread, uint32_t offset, T value, Line line = Line::current()) {
    touch(thread, {pc_of(line), kBegin + offset, sizeof value, SharedTouch::write, &value});
  }
  void add(uint32_t thread, uint32_t offset, Line line = Line::current()) {
    touch(thread, {pc_of(line), kBegin + offset, 4, SharedTouch::atomic});
  }
  void copy(uint32_t thread, uint32_t offset, Line line = Line::current()) {
    touch(thread, {pc_of(line), kBegin + offset, 4, SharedTouch::copy});
  }
  void sync(uint32_t first = 0, uint32_t end = kThreads, bool is_aligned = true, Line line = Line::current()) {
    for (uint32_t thread = first; thread < end; ++thread)
      inside::reach_barrier(watch(thread), pc_of(line), 0, 0, is_aligned);
  }
  void sync_lanes(uint32_t lanes, uint32_t mask = ~0U, Line line = Line::current()) {
    for (uint32_t lane = 0; lane < lanes; ++lane) inside::sync_warp(watch(lane), pc_of(line), mask);
  }
  void touch(uint32_t thread, const inside::Access& access) { inside::check_access(watch(thread), access); }
  inside::Watch watch(uint32_t thread) { return memory_.insides[node_].watch(thread, memory_.block); }
  uint32_t index() const { return memory_.block; }

 private:
  static uint64_t pc_of(Line line) { return uint64_t{16} * line.line(); }

  Memory& memory_;
  size_t node_;
};

struct BlockRig : Rig {
  explicit BlockRig(const std::string& options = "") : Rig(options) {
    inside = {{.is_modelled = true, .begin = kBegin, .end = kBegin + kBytes}, {1, 1, 1}, {16, 4, 1}};
  }

  // Says whether the blocks were watched.
  bool run(const std::function<void(Block&)>& kernel, Line line = Line::current()) {
    bool is_watched = false;
    blocks = inside.grid[0];
    splits = true;
    launch(here(line), {}, [&](Memory& memory) {
      Block block(memory);
      if (!memory.insides.empty()) is_watched = true, kernel(block);
    });
    return is_watched;
  }

  uint64_t unchecked() { return engine.collect(), count(Counter::launches_inside_unchecked); }
};

void exchange_without_barrier(Block& block) {
  block.write(1, 8, 5);
  block.read(33, 8);
}

TEST_CASE("Blocks are watched only if a check for them is on, and never in a library's kernel", "[races]") {
  CHECK(BlockRig("").run(exchange_without_barrier));
  CHECK_FALSE(BlockRig("--checks=uninit-read").run(exchange_without_barrier));
  BlockRig barriers("--checks=bad-barrier");
  CHECK(barriers.run(exchange_without_barrier));
  CHECK(barriers.checks().empty());
  BlockRig library;
  library.kernel_name = "_ZN3cub4sort";
  CHECK_FALSE(library.run(exchange_without_barrier));
  CHECK(library.unchecked() == 0);
}

TEST_CASE_METHOD(BlockRig, "One instruction on both sides of a border between arrays is a warning", "[races]") {
  const std::string way = GENERATE("overrun", "underrun", "inside", "both whole", "in turn", "by a function");
  CAPTURE(way);
  inside.code.arrays = {{"keys", kBegin, kBegin + 128}, {"values", kBegin + 128, kBegin + 256}};
  run([&](Block& block) {
    const uint32_t first = way == "underrun" ? 30 : 0;
    const uint32_t end = way == "inside" ? 32 : way == "underrun" || way == "both whole" ? 64 : 34;
    for (uint32_t word = first; word < end; ++word) {
      if (word == 32 && way == "in turn") block.sync();
      block.write(way == "by a function" ? word % 32 : word, 4 * word, word);
    }
  });
  REQUIRE(checks().empty() == !way.ends_with("run"));
  if (!way.ends_with("run")) return;
  const Finding& found = only("out-of-bounds");
  CHECK(found.severity == Severity::warning);
  CHECK(found.message == "a kernel wrote across the border between the shared arrays `keys` and `values`");
  CHECK(found.kernel->thread == KernelPlace::Index{way == "overrun" ? 0U : 15U, way == "overrun" ? 2U : 1U, 0});
}

TEST_CASE_METHOD(BlockRig, "A race is one finding at its read, whichever thread comes first", "[races]") {
  const bool reads_first = GENERATE(false, true);
  run([&](Block& block) {
    for (const bool reads : {reads_first, !reads_first}) {
      if (reads) block.read(33, 8);
      if (!reads) block.write(1, 8, 5);
    }
  });
  const Finding& finding = only("shared-race");
  CHECK(finding.severity == Severity::error);
  CHECK(finding.message == "a thread read shared memory that another wrote, with no barrier between them");
  CHECK(finding.kernel.value().thread == KernelPlace::Index{1, 2, 0});
  CHECK(has_note(finding, "thread (1, 0, 0)"));
  CHECK(finding.kernel->raced_offset == finding.kernel->offset + 16);
  CHECK(has_note(finding, "4 bytes at offset 8 of the block's 512 bytes"));
}

TEST_CASE_METHOD(BlockRig, "A second reduction through one array needs a barrier after the first", "[races]") {
  const bool is_fixed = GENERATE(false, true);
  run([&](Block& block) {
    for (int round = 0; round < 2; ++round) {
      for (uint32_t warp = 0; warp < 2; ++warp) block.write(32 * warp, 4 * warp, round);
      block.sync();
      for (uint32_t thread = 0; thread < kThreads; ++thread) block.read(thread, thread % 2 * 4);
      if (is_fixed) block.sync();
    }
  });
  CHECK((is_fixed ? checks().empty() : only("shared-race").severity == Severity::error));
}

TEST_CASE_METHOD(BlockRig, "Within one warp a race is a warning, and __syncwarp ends it", "[races]") {
  const uint32_t synced = GENERATE(0, 2, 4, 32);
  run([&](Block& block) {
    block.write(1, 0, 5);
    block.sync_lanes(synced, static_cast<uint32_t>((1ULL << synced) - 1));
    block.read(3, 0);
  });
  CHECK((synced > 3 ? checks().empty() : only("shared-race").severity == Severity::warning));
}

TEST_CASE_METHOD(BlockRig, "Equal values are a warning from two instructions, and nothing from one", "[races]") {
  SECTION("one flag") {
    run([](Block& block) {
      for (uint32_t thread = 0; thread < kThreads; ++thread) block.write(thread, 0, 1);
    });
    CHECK(checks().empty());
  }
  SECTION("different values") {
    run([](Block& block) {
      for (uint32_t thread = 0; thread < kThreads; ++thread) block.write(thread, 0, thread);
    });
    CHECK(only("shared-race").severity == Severity::error);
  }
  SECTION("two instructions") {
    run([](Block& block) {
      block.write(0, 0, 7);
      block.write(40, 0, 7);
    });
    CHECK(only("shared-race").severity == Severity::warning);
  }
  SECTION("each reads what all have written") {
    run([](Block& block) {
      for (uint32_t thread = 0; thread < kThreads; ++thread) {
        block.write(thread, 0, 7);
        block.read(thread, 0);
      }
    });
    CHECK(only("shared-race").severity == Severity::warning);
  }
}

TEST_CASE_METHOD(BlockRig, "Neighbouring bytes and the unused lanes of a load do not race", "[races]") {
  const uint32_t used = GENERATE(0xF0FFU, 0xFFFFU);
  run([&](Block& block) {
    for (uint32_t byte = 0; byte < 16; ++byte) block.write(byte * 4, byte, static_cast<char>(byte));
    block.sync();
    block.write(40, 8, 1);
    block.touch(0, {16, kBegin, 16, SharedTouch::read, nullptr, used});
  });
  CHECK(checks() == (used == 0xFFFF ? Checks{"shared-race"} : Checks{}));
}

TEST_CASE_METHOD(BlockRig, "The load inside an atomic's loop is no race, but a later one is", "[races]") {
  const bool waits = GENERATE(false, true);
  run([&](Block& block) {
    block.write(0, 0, 0);
    block.sync();
    for (uint32_t thread = 0; thread < kThreads; ++thread) {
      block.read(thread, 0);
      block.add(thread, 0);
    }
    if (waits) block.sync();
    block.read(0, 0);
  });
  CHECK(checks() == (waits ? Checks{} : Checks{"shared-race"}));
}

TEST_CASE_METHOD(BlockRig, "A copy needs its wait, and then a barrier for other threads", "[races]") {
  const std::string steps = GENERATE("", "s", "w", "sw", "ws", "c1s", "cc1s");
  const uint32_t reader = GENERATE(0, 40);
  run([&](Block& block) {
    block.copy(0, 0);
    for (const char step : steps) {
      if (step == 's') block.sync();
      if (step == 'c') inside::commit_copies(block.watch(0));
      if (step == 'w' || step == '1') inside::wait_for_copies(block.watch(0), step == 'w' ? 0 : 1);
    }
    block.read(reader, 0);
  });
  CAPTURE(steps, reader);
  const bool is_correct = steps == "ws" || steps == "cc1s" || (reader == 0 && steps.ends_with('w'));
  CHECK((is_correct ? checks().empty() : only("shared-race").severity == Severity::error));
}

TEST_CASE_METHOD(BlockRig, "An mbarrier orders what came before the arrival, and nothing after it", "[races]") {
  const bool writes_first = GENERATE(false, true);
  run([&](Block& block) {
    inside::make_mbarrier(block.watch(0), kBegin + 64);
    if (writes_first) block.write(0, 0, 1);
    block.add(0, 64);
    inside::arrive_at_mbarrier(block.watch(0), kBegin + 64);
    if (!writes_first) block.write(0, 0, 1);
    block.read(40, 68);
    inside::wait_at_mbarrier(block.watch(40), kBegin + 64);
    block.read(40, 0);
  });
  CHECK(checks() == (writes_first ? Checks{} : Checks{"shared-race"}));
}

TEST_CASE_METHOD(BlockRig, "A matrix load is its whole warp's", "[races]") {
  const uint32_t writer = GENERATE(5, 37);
  run([&](Block& block) {
    block.write(writer, 0, std::array<int, 4>{});
    block.touch(0, {.pc = 16, .offset = kBegin, .size = 16, .touch = SharedTouch::read, .is_matrix = true});
  });
  CHECK(checks() == (writer < 32 ? Checks{} : Checks{"shared-race"}));
}

TEST_CASE_METHOD(BlockRig, "Unwritten shared memory is judged by what becomes of it", "[races]") {
  using enum cubin::Use;
  const cubin::Use use = GENERATE(selected, stored_if, moved, computed);
  const bool has_written_part = GENERATE(false, true);
  load_uses.fill(use);
  run([&](Block& block) {
    if (has_written_part) block.write(0, 0, 1);
    block.read(0, 0, 16);
  });
  if (use == computed || (use == moved && !has_written_part)) {
    CHECK(only("uninit-read").severity == (use == computed ? Severity::error : Severity::warning));
  } else {
    CHECK(checks().empty());
  }
}

TEST_CASE_METHOD(BlockRig, "A warning gives way to an error of the same kind", "[races]") {
  run([](Block& block) {
    exchange_without_barrier(block);
    block.read(2, 8);
  });
  CHECK(only("shared-race").severity == Severity::error);
}

TEST_CASE_METHOD(BlockRig, "A load that the compiler made on a guess does not race", "[races]") {
  load_uses.fill(cubin::Use::selected);
  CHECK(run(exchange_without_barrier));
  CHECK(checks().empty());
}

TEST_CASE_METHOD(BlockRig, "Shared memory ends with its dynamic part", "[races]") {
  inside.dynamic_bytes = 6;
  const auto [offset, fault] = GENERATE(table<int, std::string>({{0, ""},
                                                                 {kBytes + 4, ""},
                                                                 {kBytes + 6, "past the end"},
                                                                 {1 << 20, "past the end"},
                                                                 {-2, "before the start"},
                                                                 {-1000, ""}}));
  run([offset = offset](Block& block) { block.write(3, offset, short{1}); });
  CHECK((fault.empty() ? checks().empty() : only("out-of-bounds").message.find(fault) != std::string::npos));
}

TEST_CASE_METHOD(BlockRig, "Threads that meet at different barriers are one finding, without its races", "[races]") {
  const bool is_aligned = GENERATE(false, true);
  run([&](Block& block) {
    block.sync(0, 32, is_aligned);
    block.sync(32, 64, is_aligned);
    exchange_without_barrier(block);
  });
  CHECK(checks() == Checks{is_aligned ? "bad-barrier" : "shared-race"});
}

TEST_CASE_METHOD(BlockRig, "Threads that have returned are not missed at a barrier", "[races]") {
  run([](Block& block) {
    block.write(60, 0, 1);
    block.sync(0, 50);
    block.read(0, 0);
  });
  CHECK(checks().empty());
}

TEST_CASE_METHOD(BlockRig, "A lane must be in its own mask", "[races]") {
  run([](Block& block) { block.sync_lanes(17, 0xFFFF); });
  CHECK(has_note(only("bad-barrier"), "Lane 16 gave the mask 0x0000ffff"));
}

TEST_CASE_METHOD(BlockRig, "What is not modelled is counted, and not guessed at", "[races]") {
  SECTION("other engines") {
    inside.code.is_modelled = false;
    CHECK_FALSE(run(exchange_without_barrier));
  }
  SECTION("flags") {
    inside.code.may_signal = true;
    run([](Block& block) { block.write(0, 0, 1); });
    CHECK(unchecked() == 0);
    run(exchange_without_barrier);
  }
  SECTION("more barriers than an imprint can count") {
    run([](Block& block) {
      block.write(1, 8, 5);
      for (uint32_t i = 0; i <= Imprint::kLastTime; ++i) block.sync(33, 34);
      block.read(33, 8);
    });
  }
  SECTION("more calls of __syncwarp than that") {
    run([](Block& block) {
      for (uint32_t i = 0; i <= Imprint::kLastTime + 4; ++i) {
        block.write(i % 2, 8, i);
        block.sync_lanes(2, 3);
      }
    });
  }
  SECTION("more instructions") {
    run([](Block& block) {
      for (uint64_t pc = 1; pc <= Imprint::kSites; ++pc) block.touch(0, {16 * pc, kBegin, 4, SharedTouch::write});
    });
  }
  CHECK(checks().empty());
  CHECK(unchecked() == 1);
}

TEST_CASE("The last block is always watched, and --trace=all watches all that fit", "[races]") {
  const bool wants_all = GENERATE(false, true);
  const uint32_t faulty = GENERATE(0, 98, 99);
  BlockRig rig(wants_all ? "--trace=all" : "");
  rig.inside.grid = {100, 1, 1};
  rig.run([&](Block& block) { block.index() == faulty ? exchange_without_barrier(block) : block.write(1, 8, 5); });
  if (wants_all || faulty != 98)
    CHECK(rig.only("shared-race").kernel.value().block == KernelPlace::Index{faulty, 0, 0});
  CHECK(rig.unchecked() == 0);
}

TEST_CASE("With --trace=all, a grid that the tables cannot hold is counted", "[races]") {
  BlockRig rig("--trace=all");
  rig.inside.grid = {5000, 1, 1};
  rig.run([](Block& block) { block.write(1, 8, 5); });
  CHECK(rig.unchecked() == 1);
}

InsideShape node_of(uint64_t kernel, uint32_t bytes = kBytes, uint32_t blocks = 1) {
  return {{.is_modelled = true, .begin = kBegin, .end = kBegin + bytes},
          {blocks, 1, 1},
          {kThreads, 1, 1},
          0,
          pointer_to(kernel)};
}

std::vector<Address> watched_kernels(const InsideChoice& choice) {
  std::vector<Address> kernels;
  for (const InsideWatch& watch : choice.watches) kernels.push_back(address_of(watch.shape.kernel));
  return kernels;
}

TEST_CASE_METHOD(BlockRig, "Each kernel of a graph has tables of its own", "[races]") {
  const bool is_faulty = GENERATE(false, true);
  nodes = {node_of(1), node_of(2)};
  blocks = 2;
  nodes->back().block = {8, 8, 1};
  launch(here(), {}, [&](Memory& memory) {
    Block first(memory, 0), second(memory, 1);
    first.write(2, 8, 7);
    second.write(1, 8, 5);
    if (!is_faulty) second.sync();
    second.read(33, 8);
  });
  CHECK(unchecked() == 0);
  REQUIRE(checks().empty() == !is_faulty);
  if (is_faulty) CHECK(only("shared-race").kernel.value().thread == KernelPlace::Index{1, 4, 0});
}

TEST_CASE("A node's tables go to the first grid of its code and size, and to no other", "[races]") {
  const InsideLayout layout{2, kThreads, kBegin, kBegin + kBytes, 2};
  InsideTables first(layout), second(layout);
  const auto data = std::make_unique<TraceData>();
  data->inside_count = 2;
  data->insides[0] = {&first.data(), 4096, 512};
  data->insides[1] = {&second.data(), 4096, 512};
  const auto tables = [&](uint32_t grid, uint64_t pc, uint64_t blocks = 2) {
    trace::emulated_grid = grid;
    InsideData* found = inside::tables_of(*data, pc, {0, blocks, 0, kThreads});
    trace::emulated_grid = 0;
    return found;
  };
  CHECK(tables(5, 4096 + 512) == nullptr);
  CHECK(tables(6, 4096, 3) == nullptr);
  CHECK(tables(0, 4096) == &first.data());
  CHECK(tables(7, 4112) == &second.data());
  CHECK(tables(0, 4112) == &first.data());
  CHECK(tables(8, 4096) == nullptr);
}

TEST_CASE("The first and the last block keep their slots, however late they begin", "[races]") {
  InsideTables tables({300, kThreads, kBegin, kBegin + kBytes, 64});
  int watched = 0;
  for (uint64_t block = 1; block < 299; ++block) watched += tables.watch(0, block).block != nullptr ? 1 : 0;
  CHECK(watched == 62);
  CHECK(tables.watch(0, 0).block != nullptr);
  CHECK(tables.watch(0, 299).block != nullptr);
}

TEST_CASE("A large graph is watched only with --trace=all, and is counted otherwise", "[races]") {
  const bool wants_all = GENERATE(false, true);
  BlockRig rig(wants_all ? "--trace=all" : "");
  rig.nodes = {node_of(1)};
  rig.blocks = 1 << 14;
  rig.launch(rig.here(), {}, [&](Memory& memory) { CHECK(memory.insides.size() == (wants_all ? 1 : 0)); });
  CHECK(rig.unchecked() == (wants_all ? 0 : 1));
}

TEST_CASE("One node stands for its kernel, and those with shared memory come first", "[races]") {
  std::vector nodes{node_of(1, 0), node_of(2), node_of(2), node_of(3)};
  CHECK(watched_kernels(choose_watches(nodes, false, 0)) == std::vector<Address>{2, 3, 1});
  CHECK(choose_watches(nodes, false, 0).is_complete);
  CHECK(watched_kernels(choose_watches(nodes, true, 0)) == std::vector<Address>{2, 2, 3, 1});
  CHECK(choose_watches({}, false, 0).is_complete);

  nodes[2].dynamic_bytes = 64;  // it could now get the other's tables, which are too small
  CHECK(watched_kernels(choose_watches(nodes, false, 0)) == std::vector<Address>{3, 1});
  CHECK_FALSE(choose_watches(nodes, false, 0).is_complete);
}

TEST_CASE("The watches of any graph fit the tables, and take turns", "[races]") {
  std::mt19937 random(GENERATE(range(0, 50)));
  const bool has_room = random() % 2 == 0;
  std::vector<InsideShape> nodes(1 + random() % 40);
  for (size_t i = 0; i < nodes.size(); ++i)
    nodes[i] = node_of(i + 1, random() % (has_room ? 8000 : 230000), 1 + random() % 999);
  std::set<Address> seen;
  for (uint64_t turn = 0; turn < 3; ++turn) {
    const InsideChoice choice = choose_watches(nodes, false, turn);
    uint64_t bytes = 0;
    for (const InsideWatch& watch : choice.watches)
      bytes += table_bytes(watch.layout), seen.insert(address_of(watch.shape.kernel));
    CHECK(bytes <= kInsideTableBytes);
    CHECK(choice.watches.size() <= kMaxInsideWatches);
    CHECK_FALSE(choice.watches.empty());
    CHECK(choice.is_complete == (choice.watches.size() == nodes.size()));
  }
  if (has_room) CHECK(seen.size() == nodes.size());
}

TEST_CASE("Whatever the patches are given, they write only to their own block's slot", "[races]") {
  const InsideLayout layout{2, 33, kBegin, kBegin + 30, 2};
  InsideTables tables(layout);
  std::mt19937 random(1);
  const std::array<char, inside::kMaxAccessBytes> value{};
  for (int i = 0; i < 20000; ++i) {
    const auto any = [&]() -> uint32_t { return random() % 2 == 0 ? random() : random() % 40; };
    const inside::Watch watch = tables.watch(random() % 40, 1);
    const uint32_t offset = kBegin - 4 + any();
    inside::check_access(watch, {16, offset, any(), static_cast<SharedTouch>(random() % 4), value.data(), any()});
    inside::reach_barrier(watch, 32, any(), any(), true);
    inside::sync_warp(watch, 48, any());
    if (i > 19000) inside::make_mbarrier(watch, offset);
    inside::wait_at_mbarrier(watch, any());
    inside::tie_copies_to_mbarrier(watch, any());
    inside::commit_copies(watch);
    inside::wait_for_copies(watch, any());
  }
  const char* slots = reinterpret_cast<const char*>(&tables.data() + 1);
  const auto is_clear = [&](size_t slot) {
    return std::all_of(slots + slot * layout.slot_bytes(), slots + (slot + 1) * layout.slot_bytes(),
                       std::logical_not{});
  };
  CHECK_FALSE(is_clear(0));
  CHECK(is_clear(1));
}

}  // namespace inside_tests
