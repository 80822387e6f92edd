// A launch that is too long to trace whole runs every block once, and loses no fault that can be known of.
#include <random>

#include "engine/probes/trace_blocks.hpp"
#include "rig.hpp"

using namespace engine_tests;

namespace {

constexpr uint32_t kSplitBlocks = 4000;

class SplitRig : public Rig {
 public:
  explicit SplitRig(const std::string& options = "") : Rig(options) { blocks = kSplitBlocks, splits = true; }

  // Each block makes `accesses` accesses, and then does `work`.
  void launch_blocks(const std::vector<const void*>& pointers, uint64_t accesses, const Kernel& work) {
    runs.assign(blocks, 0);
    traced.clear();
    launch(site(1), pointers, [&](Memory& memory) {
      ++runs.at(memory.block);
      if (memory.is_traced()) traced.insert(memory.block);
      memory.count_accesses(accesses);
      work(memory);
    });
    REQUIRE(runs == std::vector<int>(blocks, 1));
  }

  std::vector<int> runs;
  std::set<uint32_t> traced;
};

constexpr uint64_t kShortBlock = 100, kMiddlingBlock = 50'000, kLongBlock = 10'000'000;

}  // namespace

TEST_CASE("The parts of a split launch share out its blocks, and the sample has the corners", "[launches]") {
  std::mt19937 random(GENERATE(range(0, 20)));
  const auto up_to = [&](uint32_t most) { return static_cast<uint32_t>(1 + random() % most); };
  const trace::Place grid{up_to(60), up_to(20), up_to(5)};
  const auto data = std::make_unique<TraceData>();
  const uint32_t sample = up_to(1000), traced = sample + up_to(BlockChoice::kRanks - sample - 1);
  const auto seed = static_cast<uint32_t>(random());
  for (uint32_t index = 0; index < grid.x * grid.y * grid.z; ++index) {
    const trace::Place block{index % grid.x, index / grid.x % grid.y, index / grid.x / grid.y};
    const auto runs_in = [&](uint32_t from, uint32_t until) {
      data->choice = {from, until, sample, seed};
      return trace::runs_now(*data, block, grid, true) ? 1 : 0;
    };
    REQUIRE(runs_in(0, sample) + runs_in(sample, traced) + runs_in(traced, BlockChoice::kRanks) == 1);
    const bool is_at_end_of_row = block.x == grid.x - 1 && block.y == 0 && block.z == 0;
    if (index == 0 || index + 1 == grid.x * grid.y * grid.z || is_at_end_of_row) REQUIRE(runs_in(0, sample) == 1);
  }
}

TEST_CASE("The longer its blocks, the fewer of them a first launch traces, and the same on every run", "[launches]") {
  const auto traced_with = [](uint64_t accesses) {
    SplitRig rig;
    rig.launch_blocks({}, accesses, [](Memory&) {});
    CHECK(rig.count(Counter::launches_traced_in_part) == (rig.traced.size() < kSplitBlocks ? 1 : 0));
    CHECK(rig.count(Counter::launches_traced) == (rig.traced.size() < kSplitBlocks ? 0 : 1));
    return rig.traced;
  };
  CHECK(traced_with(kShortBlock).size() == kSplitBlocks);
  const std::set<uint32_t> some = traced_with(kMiddlingBlock);
  CHECK(some.size() > 200);
  CHECK(some.size() < 1000);
  CHECK((some.contains(5) && some.contains(kSplitBlocks - 5)));
  CHECK(some == traced_with(kMiddlingBlock));
  const std::set<uint32_t> few = traced_with(kLongBlock);
  CHECK(few.size() <= 8);
  CHECK((few.contains(0) && few.contains(kSplitBlocks - 1)));
}

TEST_CASE("No block runs twice if the patch that chooses blocks did not go on", "[launches]") {
  SplitRig rig;
  rig.has_entry_patch = false;
  rig.launch_blocks({}, GENERATE(as<uint64_t>{}, 0, kShortBlock, kLongBlock), [](Memory&) {});
  CHECK(rig.traced.size() == kSplitBlocks);
}

TEST_CASE("Strict options trace every block, and a kernel that cannot be split is counted", "[launches]") {
  const std::string options = GENERATE("--strict", "--trace=all", "");
  SplitRig rig(options);
  rig.splits = !options.empty();
  uint32_t runs = 0;
  CHECK(rig.launch(rig.here(), {}, [&](Memory& memory) { memory.count_accesses(kLongBlock), ++runs; }));
  CHECK(runs == (rig.splits ? kSplitBlocks : 1U));
  CHECK(rig.count(Counter::launches_not_split) == (rig.splits ? 0 : 1));
}

TEST_CASE("An overrun by the last block is found at once, and a stray write by any block after it", "[launches]") {
  const uint32_t culprit = GENERATE(kSplitBlocks - 1, 777U, kSplitBlocks);
  SplitRig rig;
  float* out = rig.allocate(kSplitBlocks);
  rig.launch_blocks({out}, kLongBlock, [&](Memory& memory) {
    memory.store(out + (memory.block == culprit ? kSplitBlocks : memory.block), 1.0F);
  });
  CHECK_FALSE(rig.traced.contains(777));
  CHECK(rig.checks() == (culprit < kSplitBlocks ? Checks{"out-of-bounds"} : Checks{}));
}

TEST_CASE("Poison that the sample does not meet earns every block a trace", "[launches]") {
  const bool is_written = GENERATE(false, true);
  SplitRig rig;
  float* in = rig.allocate(kSplitBlocks);
  float* out = rig.allocate(kSplitBlocks);
  rig.upload(in, std::vector<float>(777, 1));
  rig.upload(in + 790, std::vector<float>(kSplitBlocks - 790, 1));
  if (is_written) rig.upload(in + 777, std::vector<float>(13, 1));
  SECTION("in an input of all blocks") {
    rig.launch_blocks({out, in}, kLongBlock, [&](Memory& memory) {
      memory.store(out + memory.block, Rig::plus_one(memory.load(in + memory.block)));
    });
  }
  SECTION("in an input of a few") {
    rig.launch_blocks({out, in}, kLongBlock, [&](Memory& memory) {
      memory.store(out + memory.block, memory.block == 780 ? Rig::plus_one(memory.load(in + 780)) : 0);
    });
  }
  CHECK((rig.traced.size() == kSplitBlocks) == !is_written);
  CHECK(rig.checks() == (is_written ? Checks{} : Checks{"uninit-read"}));
}

TEST_CASE("An output that each block clears and then adds to needs no whole trace", "[launches]") {
  SplitRig rig;
  float* out = rig.allocate(kSplitBlocks);
  rig.launch_blocks({out}, kLongBlock, [&](Memory& memory) {
    memory.store(out + memory.block, 0.0F);
    memory.store(out + memory.block, memory.load(out + memory.block) + 1);
  });
  CHECK(rig.traced.size() <= 8);
  rig.download(out, kSplitBlocks);
  CHECK(rig.checks().empty());
}

TEST_CASE("A repeat scans all of an input, though the sample read only its ends", "[launches]") {
  SplitRig rig;
  constexpr size_t kFloats = 1 << 20;
  float* out = rig.ones(kSplitBlocks);
  for (const bool has_hole : {false, true}) {
    float* in = rig.allocate(kFloats);
    rig.upload(in, std::vector<float>(has_hole ? kFloats / 2 : kFloats - 1, 1));
    if (!has_hole) rig.upload(in + kFloats - 1, {1.0F});
    rig.launch_blocks({out, in}, kLongBlock, [&](Memory& memory) {
      memory.store(out + memory.block, Rig::plus_one(memory.load(in + (memory.block == 777 ? kFloats - 99 : 0))));
    });
    CHECK(rig.checks() == (has_hole ? Checks{"uninit-read"} : Checks{}));
  }
}

TEST_CASE("A light launch keeps its patches for a while, unless a loop may make it long", "[launches]") {
  SplitRig rig;
  rig.splits = false;
  rig.has_loop = GENERATE(false, true);
  const auto [accesses, has_shared_memory] =
      GENERATE(table<uint64_t, bool>({{kShortBlock, false}, {kLongBlock, false}, {kShortBlock, true}}));
  rig.has_shared_memory = has_shared_memory;
  const bool is_light = accesses == kShortBlock && !has_shared_memory;
  const auto launch_for = [&](int steps) {
    Arguments arguments;
    arguments.add(std::as_bytes(std::span(&steps, 1)));
    rig.launch_with(rig.site(1), arguments, [count = accesses](Memory& memory) { memory.count_accesses(count); });
    return rig.kept_patches;
  };
  launch_for(1);
  CHECK(launch_for(1) == is_light);
  CHECK(launch_for(1000) == (is_light && !rig.has_loop));
  for (int i = 0; i < 100; ++i) launch_for(1);
  CHECK_FALSE(launch_for(1));
}
