// A steady loop is slept through, with no false alarm, and whatever is new is still checked.
#include <random>
#include <thread>

#include "engine/policy/sleep.hpp"
#include "engine/routine_call.hpp"
#include "streams.hpp"

using namespace engine_tests;

namespace {

constexpr size_t kBlockFloats = 16;
constexpr uint64_t kBlockBytes = kBlockFloats * sizeof(float);
constexpr size_t kPoolBlocks = 32;

// With the rig's budget of 0, a sleep lasts until something wakes the engine. Its stacks stop short of the test's
// lines, each of which would.
class SleepRig : public StreamRig {
 public:
  explicit SleepRig(const std::string& options = "") : StreamRig("--stack-depth=2 " + options) {
    queue = on(0);
    pool = ones(kPoolBlocks * kBlockFloats);
    total = ones(1);
  }

  // A call's key has its depth in it, so a test keeps to one `step`, and calls this from one function.
  [[gnu::noinline]] void repeat(int steps, const std::function<void()>& step) {
    for (int i = 0; i < steps; ++i) step();
  }

  void end_watch() {
    engine.lock_free.sleep.calls_left = 0;
    engine.lock_free.sleep.call_cost = Seconds{1e-6};
    engine.tell(WatchEnds{});
  }
  // The rig's kernels are all the program's own, and here stand for a framework's.
  void put_to_sleep() {
    end_watch(), end_watch();
    engine.lock_free.sleep.watches_own_work = false;
  }
  bool is_asleep() const { return engine.lock_free.sleep.is_asleep(); }

  // As the hook does it.
  void routine(const Stack* stack, const std::vector<const void*>& pointers, const Kernel& kernel) {
    RoutineCall call(engine, RoutineCall::Kind::kernel, mix(address_of(stack), address_of(queue.stream)));
    if (call.is_slept()) {
      engine.reporter.count_launch(Counter::launches_skipped);
      CpuLauncher(kernel, {0, UINT64_MAX}, tags, false).run();
      return void(++slept);
    }
    call.has_pointers(pointers.size());
    call.bookkeeping_ends();
    launch(stack, pointers, kernel);
    call.watched(stack);
  }

  void write(const Stack* stack, float* out, size_t count = kBlockFloats) {
    routine(stack, {out}, [&](Memory& memory) {
      for (size_t i = 0; i < count; ++i) memory.store(out + i, 1.0F);
    });
  }

  void read(const Stack* stack, const float* in) {
    routine(stack, {total, in}, [&](Memory& memory) {
      for (size_t i = 0; i < kBlockFloats; ++i) memory.store(total, plus_one(memory.load(in + i)));
    });
  }

  float* take_block(size_t index, size_t length = 1) {
    float* block = pool + index * kBlockFloats;
    RoutineCall::allocate_block(engine, {address_of(block), length * kBlockBytes}, queue);
    return block;
  }
  void give_back(const float* block) { RoutineCall::free_block(engine, address_of(block)); }

  // One step of a framework, which writes `count` elements of a temporary and reads all of it.
  void train(size_t count = kBlockFloats) {
    float* block = take_block(0);
    write(site(1), block, count);
    read(site(2), block);
    give_back(block);
  }

  float* pool;
  float* total;
  int slept = 0;
};

}  // namespace

TEST_CASE("A sleep is just long enough to keep a watch within its share", "[sleep]") {
  const double share = GENERATE(0.011, 0.3, 1.0);
  const Seconds cost{0.006}, length = Sleep::time_to_earn(cost, share, 0.01);
  CHECK(std::abs(cost / (cost / share + length) - 0.01) < 1e-9);
  CHECK(Sleep::time_to_earn(cost, 0.009, 0.01) == Seconds{0});
}

TEST_CASE("A short program is never slept through, and a long one is, with true totals", "[sleep]") {
  SleepRig rig;
  const auto step = [&] { rig.train(); };
  constexpr int kFirstSteps = SleepState::kFirstWatchCalls / 4, kLaterSteps = 4000;
  rig.repeat(kFirstSteps, step);
  CHECK(rig.slept == 0);
  rig.repeat(kLaterSteps, step);
  CHECK(rig.slept == 2 * (kLaterSteps - Sleep::kDrowsyCalls / 4));
  CHECK(rig.advice().empty());
  CHECK(rig.checks().empty());
  CHECK(rig.count(Counter::launches) == 2 * (kFirstSteps + kLaterSteps));
  CHECK(rig.count(Counter::pool_blocks) == kFirstSteps + kLaterSteps);
  CHECK(rig.count(Counter::frees) == kFirstSteps + kLaterSteps);
  CHECK(rig.count(Counter::asleep_microseconds) > 0);
  CHECK(rig.count(Counter::asleep_microseconds) < rig.count(Counter::steady_microseconds));
}

TEST_CASE("A launch with a table of pointers uses a watch up as fast as many calls", "[sleep]") {
  SleepRig rig;
  const std::vector<const void*> table(56, rig.total);
  const auto step = [&] { rig.routine(rig.site(1, Origin::framework), table, [](Memory&) {}); };
  rig.repeat(SleepState::kFirstWatchCalls / 8, step);
  CHECK(rig.slept == 0);
  rig.repeat(Sleep::kDrowsyCalls / 8 + 5, step);
  CHECK(rig.slept == 5);
}

TEST_CASE("Options that need every launch rule sleep out", "[sleep]") {
  SleepRig rig(GENERATE("--trace=all", "--strict", "--trace-all-from=1000000", "--timeline=t.json"));
  const auto step = [&] { rig.train(); };
  rig.repeat(8, step);
  rig.put_to_sleep();
  rig.repeat(8, step);
  CHECK(rig.slept == 0);
}

TEST_CASE("New code wakes the engine in time to poison its memory", "[sleep]") {
  const bool is_written = GENERATE(false, true);
  SleepRig rig;
  const auto step = [&] { rig.train(); };
  rig.repeat(8, step);
  rig.put_to_sleep();
  rig.repeat(8, step);
  REQUIRE(rig.slept == 16);
  float* block = rig.take_block(1);
  CHECK_FALSE(rig.is_asleep());
  if (is_written) rig.write(rig.here(), block);
  rig.read(rig.here(), block);
  CHECK(rig.checks() == (is_written ? Checks{} : Checks{"uninit-read"}));
}

TEST_CASE("A new stack wakes the engine, whichever call it came with", "[sleep]") {
  SleepRig rig;
  rig.put_to_sleep();
  rig.wait(rig.site(1));
  REQUIRE(rig.is_asleep());
  const auto place = reinterpret_cast<Address>(&std::abort);
  rig.wait(rig.engine.stacks.intern({&place, 1}));
  CHECK_FALSE(rig.is_asleep());
}

TEST_CASE("A known kernel that starts to skip a write is found in the next watch", "[sleep]") {
  const size_t skipped = GENERATE(0, 8);
  SleepRig rig("--budget=2");
  size_t count = kBlockFloats;
  const auto step = [&] { rig.train(count); };
  rig.repeat(8, step);
  rig.put_to_sleep();
  rig.engine.lock_free.sleep.asleep_until = Clock::time_point::max();
  count -= skipped;
  rig.repeat(8, step);
  CHECK(rig.checks().empty());
  rig.engine.lock_free.sleep.asleep_until = Clock::time_point{} + std::chrono::seconds(1);
  rig.repeat(8, step);
  CHECK(rig.slept == 16);
  CHECK(rig.checks() == (skipped != 0 ? Checks{"uninit-read"} : Checks{}));
}

TEST_CASE("No poison is queued while the engine is drowsy, and other poison wakes it", "[sleep]") {
  SleepRig rig;
  const auto step = [&] { rig.train(); };
  rig.repeat(8, step);
  rig.end_watch();
  rig.engine.lock_free.sleep.watches_own_work = false;
  const uint64_t poisoned = rig.count(Counter::allocations_poisoned);
  rig.repeat(8, step);
  CHECK(rig.count(Counter::allocations_poisoned) == poisoned);
  rig.end_watch();
  REQUIRE(rig.is_asleep());
  CHECK(rig.buffer_at(rig.allocate())->contents.state() == Contents::all_poison);
  CHECK_FALSE(rig.is_asleep());
}

TEST_CASE("The engine stays awake until a fill that another stream could overtake has ended", "[sleep]") {
  SleepRig rig;
  rig.wait(rig.here(), 1);
  rig.take_block(0);
  rig.put_to_sleep();
  CHECK_FALSE(rig.is_asleep());
  rig.wait(rig.here());
  rig.end_watch();
  CHECK(rig.is_asleep());
}

TEST_CASE("A kernel that uses host memory is never slept through, nor a rare one of the program's own", "[sleep]") {
  const bool uses_host = GENERATE(false, true);
  SleepRig rig;
  float* out = uses_host ? rig.pinned() : rig.ones();
  const auto step = [&] { rig.write(rig.site(1), out); };
  rig.repeat(uses_host ? 2000 : 8, step);
  rig.end_watch(), rig.end_watch();
  REQUIRE(rig.is_asleep());
  CHECK(rig.engine.lock_free.sleep.watches_own_work == !uses_host);
  rig.repeat(8, step);
  CHECK(rig.slept == 0);
  CHECK(rig.is_asleep());
}

TEST_CASE("A rare kernel of the program's own that skips a write now and then is found asleep", "[sleep]") {
  const size_t skipped = GENERATE(0, 8);
  SleepRig rig;
  int steps = 0;
  bool has_begun = false;
  static const Module framework{"libtorch_cuda.so", 0, Origin::framework, true};
  static const Stack reader{{}, Origin::framework, &framework}, other{{}, Origin::framework, &framework};
  const auto step = [&] {
    float* block = rig.take_block(0);
    rig.write(rig.site(1), block, kBlockFloats - (has_begun && ++steps % 50 == 0 ? skipped : 0));
    rig.read(&reader, block);
    rig.give_back(block);
    rig.write(&other, rig.total, 1);
  };
  rig.repeat(8, step);
  rig.end_watch(), rig.end_watch();
  rig.repeat(8, step);
  rig.end_watch(), rig.end_watch();
  has_begun = true;
  rig.slept = 0;
  rig.repeat(49, step);
  REQUIRE(rig.is_asleep());
  CHECK(rig.slept == 49);
  rig.repeat(51, step);
  CHECK(rig.checks() == (skipped != 0 ? Checks{"uninit-read"} : Checks{}));
}

TEST_CASE("Asleep, a copy still meets the blocks that are really there", "[sleep]") {
  enum class Fault { none, freed, too_long };
  const Fault wanted = GENERATE(Fault::none, Fault::freed, Fault::too_long);
  Fault fault = Fault::none;
  SleepRig rig;
  std::vector<float> host(2 * kBlockFloats);
  float* previous = rig.take_block(0);
  size_t steps = 0;
  const auto step = [&] {
    float* block = rig.take_block(++steps % 2 * 4);
    rig.write(rig.site(1), block);
    rig.give_back(previous);
    rig.queue_copy(rig.site(2), host.data(), fault == Fault::freed ? previous : block,
                   kBlockBytes + (fault == Fault::too_long ? 4 : 0));
    previous = block;
  };
  rig.repeat(8, step);
  rig.put_to_sleep();
  rig.repeat(8, step);
  fault = wanted;
  rig.repeat(1, step);
  CHECK(rig.checks() ==
        (fault == Fault::none ? Checks{} : Checks{fault == Fault::freed ? "use-after-free" : "bad-copy"}));
}

TEST_CASE("Asleep, a copy takes only its own blocks from the log, and waking takes the rest", "[sleep]") {
  SleepRig rig;
  std::vector<float> host(kBlockFloats);
  std::array<float*, 2> blocks{};
  const auto step = [&] {
    for (size_t i = 0; i < blocks.size(); ++i) {
      if (blocks[i] != nullptr) rig.give_back(blocks[i]);
      rig.write(rig.site(1), blocks[i] = rig.take_block(i));
    }
    rig.queue_copy(rig.site(2), blocks[1], host.data(), kBlockBytes);
    rig.wait(rig.site(3));
  };
  rig.repeat(8, step);
  rig.put_to_sleep();
  rig.repeat(8, step);
  const auto is_logged = [&](const float* block) {
    return rig.engine.lock_free.sleep.blocks.with([&](BlockLog log) { return log.cancel(address_of(block)); });
  };
  CHECK((is_logged(blocks[0]) && !is_logged(blocks[1])));
  rig.engine.tell(Alerted{});
  for (const float* block : blocks)
    CHECK((rig.buffer_at(block)->is_live() && rig.buffer_at(block)->bytes == kBlockBytes));
  CHECK(rig.count(Counter::pool_blocks) == 32);
  CHECK(rig.checks().empty());
}

TEST_CASE("What a cast made of poison is forgotten, since unseen work may write the same bits", "[sleep]") {
  SleepRig rig;
  float* data = rig.ones(kCount);
  rig.buffer_at(data)->note_cast_poison({.mask = ~uint64_t{0}}, {});
  const bool sleeps = GENERATE(false, true);
  if (sleeps) rig.put_to_sleep();
  std::fill_n(data, kCount, 0);
  rig.download(data);
  CHECK(rig.checks() == (sleeps ? Checks{} : Checks{"uninit-download"}));
}

TEST_CASE("Work that was slept through puts streams in order only if it was on the legacy stream", "[sleep]") {
  const bool is_legacy = GENERATE(false, true);
  SleepRig rig;
  struct BlockingStreams : EmulatedBackend {
    using EmulatedBackend::EmulatedBackend;
    StreamKind kind_of(void* stream) const override { return stream ? StreamKind::blocking : StreamKind::legacy; }
  } device("device", 0, rig.tags);
  const auto issue = [&](Address stream) {
    return rig.engine.tell(HostWork{HostWork::Kind::host_function, {&device, pointer_to(stream)}}).earlier_work;
  };
  issue(0);
  rig.put_to_sleep();
  const Order::Frontier first = issue(1);
  rig.engine.lock_free.sleep.missed_work_on(is_legacy);
  const auto stream = static_cast<uint32_t>(std::ranges::max_element(first) - first.begin());
  CHECK(Order::covers(issue(2), {stream, first[stream]}) == is_legacy);
}

TEST_CASE("A place that has taken a block which another stream was using gets no poison after a sleep", "[sleep]") {
  const bool was_hasty = GENERATE(false, true);
  SleepRig rig;
  const auto take = [&] { rig.add_block(rig.pool, kBlockBytes, rig.on(0)); };
  rig.add_block(rig.pool, kBlockBytes, rig.on(0));
  rig.work(rig.pool, nullptr, was_hasty ? 1 : 0, kBlockFloats);
  rig.free_block(rig.pool);
  take();
  rig.free_block(rig.pool);
  rig.wait(rig.site(1), 1);
  rig.wait(rig.site(1), 0);
  rig.put_to_sleep();
  rig.engine.reporter.count_launch(Counter::launches_skipped);
  rig.engine.tell(Alerted{});
  take();
  CHECK(rig.buffer_at(rig.pool)->contents.was_filled() == !was_hasty);
}

TEST_CASE("Buffers that pile up between sleeps are a leak, unless they stay in use", "[sleep]") {
  const bool stay_in_use = GENERATE(false, true);
  SleepRig rig;
  std::vector<float*> buffers;
  for (int epoch = 0; epoch < 6; ++epoch) {
    buffers.push_back(rig.allocate(kBlockFloats, Space::device, rig.site(1)));
    for (float* buffer : std::span(buffers).last(stay_in_use ? buffers.size() : 1))
      rig.fill(rig.site(2), buffer, kBlockFloats);
    rig.put_to_sleep();
    REQUIRE(rig.is_asleep());
    rig.engine.reporter.count_launch(Counter::launches_skipped);
  }
  rig.engine.tell(ContextEnded{rig.device, rig.site(3)});
  rig.program_ends();
  CHECK(rig.checks() == (stay_in_use ? Checks{} : Checks{"leak"}));
}

TEST_CASE("A fault in a block with only the inner part of its stack is the one that is known", "[sleep]") {
  SleepRig rig;
  const Module library{"/project/train", 0, Origin::program};
  const Stack whole{{{&library, 1}, {&library, 2}}}, part{{{&library, 1}}}, other{{{&library, 3}}};
  for (const Stack* origin : {&whole, &part, &other}) {
    Finding found("out-of-bounds"_check, rig.site(1), "a fault", "a fix");
    found.allocated_at = origin;
    rig.engine.reporter.report(found);
  }
  CHECK(rig.checks().size() == 2);
  CHECK(rig.sink.tally().finding_counts[0] == 2);
}

TEST_CASE("A small download on every step is still told from one now and then", "[sleep]") {
  const int period = GENERATE(1, 10);
  SleepRig rig;
  float loss = 0;
  int steps = 0;
  const auto step = [&] {
    const OwnTime not_the_programs;
    rig.write(rig.site(1), rig.total, 1);
    if (++steps % period == 0) rig.priced_copy(rig.site(2), &loss, rig.total, sizeof loss);
  };
  for (int round = 0; round < 20; ++round) {
    rig.repeat(5 * period, step);
    rig.put_to_sleep();
    rig.repeat(100 * period, step);
    rig.engine.tell(Alerted{});
  }
  const std::vector<Advice> advice = rig.advice();
  REQUIRE(advice.size() == (period == 1 ? 1 : 0));
  if (period == 1) CHECK(advice[0].cost.calls == 2100);
}

TEST_CASE("Advice counts the calls that were slept through, and says that it scaled them", "[sleep]") {
  const bool is_needed = GENERATE(false, true);
  SleepRig rig;
  std::vector<float> host(1 << 14, 3);
  float* data = rig.allocate(host.size());
  std::function<void()> step;
  SECTION("an upload that is overwritten") {
    step = [&] {
      const OwnTime not_the_programs;
      host[0] += 1;
      rig.priced_copy(rig.site(1), data, host.data(), 4 * host.size());
      is_needed ? rig.read(rig.site(2), data) : rig.write(rig.site(2), rig.total, 1);
    };
  }
  SECTION("a wait") {
    step = [&] {
      const OwnTime not_the_programs;
      rig.write(rig.site(1), rig.total, 1);
      if (is_needed) rig.engine.tell(WorkQueued{{0, 1}, WorkQueued::Yield::anything});
      rig.wait(rig.site(3));
    };
  }
  for (int round = 0; round < 2; ++round) {
    rig.repeat(200, step);
    rig.put_to_sleep();
    rig.repeat(100, step);
    rig.engine.tell(Alerted{});
  }
  const std::vector<Advice> advice = rig.advice();
  REQUIRE(rig.slept == 200);
  REQUIRE(advice.size() == (is_needed ? 0 : 1));
  if (is_needed) return;
  CHECK(advice[0].cost.calls >= 595);
  CHECK(advice[0].cost.calls <= 600);
  CHECK(advice[0].finding.notes.back().starts_with("The figures are scaled from"));
}

TEST_CASE("Random correct programs get no finding, however sleeps fall among their blocks", "[sleep]") {
  std::mt19937 random(GENERATE(range(0, 8)));
  SleepRig rig;
  std::map<size_t, size_t> live;  // the length of each, by its index
  std::vector<float> host(kPoolBlocks * kBlockFloats);
  const auto step = [&] {
    const size_t index = random() % (kPoolBlocks - 3), length = 1 + random() % 3;
    const auto next = live.lower_bound(index);
    float* block = rig.pool + index * kBlockFloats;
    if (next != live.end() && next->first == index) {
      rig.read(rig.site(1), block);
      if (random() % 8 == 0) rig.queue_copy(rig.site(2), host.data(), block, next->second * kBlockBytes);
      rig.give_back(block);
      live.erase(next);
    } else if ((next == live.end() || index + length <= next->first) &&
               (next == live.begin() || std::prev(next)->first + std::prev(next)->second <= index)) {
      rig.write(rig.site(3), rig.take_block(index, live[index] = length), length * kBlockFloats);
    }
  };
  for (int round = 0; round < 30; ++round) {
    rig.repeat(static_cast<int>(random() % 100), step);
    rig.wait(rig.site(4));
    rig.put_to_sleep();
    REQUIRE(rig.is_asleep());
    rig.repeat(static_cast<int>(random() % 100), step);
    std::map<size_t, size_t> on_record;
    rig.engine.look([&](const Model& model) {
      for (const AllocationPtr& block : model.allocations.innermost(&Allocation::is_live)) {
        if (block->allocator == Allocator::pool_block)
          on_record[(block->address - address_of(rig.pool)) / kBlockBytes] = block->bytes / kBlockBytes;
      }
    });
    REQUIRE(on_record == live);
    rig.engine.tell(Alerted{});
  }
  CHECK(rig.slept > 100);
  CHECK(rig.checks().empty());
}

TEST_CASE("Threads lose no block while the engine falls asleep and wakes", "[sleep][threads]") {
  constexpr size_t kThreads = 4, kSteps = 1500;
  SleepRig rig;
  std::atomic<size_t> running{kThreads};
  std::vector<std::jthread> threads;
  for (size_t index = 0; index < kThreads; ++index) {
    threads.emplace_back([&, index] {
      for (size_t step = 0; step < kSteps; ++step) rig.give_back(rig.take_block(index));
      --running;
    });
  }
  for (; running != 0; std::this_thread::yield()) {
    rig.put_to_sleep();
    std::this_thread::yield();
    rig.engine.tell(Alerted{});
  }
  threads.clear();
  for (size_t index = 0; index < kThreads; ++index)
    CHECK_FALSE(rig.buffer_at(rig.pool + index * kBlockFloats)->is_live());
  CHECK(rig.count(Counter::pool_blocks) == kThreads * kSteps);
  CHECK(rig.count(Counter::frees) == kThreads * kSteps);
  CHECK(rig.checks().empty());
}
