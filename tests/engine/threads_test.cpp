// The engine's lock. ThreadSanitizer runs these too.
#include <thread>

#include "streams.hpp"

using namespace engine_tests;

namespace {

constexpr size_t kFloats = 256;
constexpr uint64_t kArrayBytes = kFloats * sizeof(float);

// One of many threads. They share their call sites and the weights, and each has its own stream and memory.
class Trainer {
 public:
  static constexpr int kSteps = 150;
  enum Site { allocate, block, copy, kernel, product, wait, release, kSites };

  Trainer(Rig& rig, const std::array<Stack, kSites>& sites, const float* weights)
      : rig_(rig), engine_(rig.engine), sites_(sites), weights_(weights) {}

  void train() {
    float* pool = add(Allocator::plain, Space::device, Fill::blocking);
    float* host = add(Allocator::pinned, Space::pinned, Fill::none);
    for (int step = 0; step < kSteps; ++step) {
      float* batch = add(Allocator::stream_ordered, Space::device, Fill::queued);
      engine_.tell(BlockAllocating{{address_of(pool), kArrayBytes}, queue_, &sites_[block]});
      std::fill_n(host, kFloats, static_cast<float>(step));
      transfer(batch, host, &sites_[copy]);
      multiply(pool, batch, kFloats);
      const std::array<Operand, 1> read{{{{address_of(pool), kArrayBytes}, true}}};
      engine_.tell(Operation{"sum", read, queue_, &sites_[product], true});
      engine_.tell(Freeing{address_of(pool), Allocator::pool_block, &sites_[release]});
      const AllocationPtr freed =
          engine_.tell(Freeing{address_of(batch), Allocator::stream_ordered, &sites_[release]}).buffer;
      engine_.tell(Retiring{freed, &sites_[release], queue_, queue_.stream});
      engine_.tell(Waited{Waited::Kind::call, queue_, &sites_[wait]});
      engine_.collect();
    }
    float* half_written = add(Allocator::plain, Space::device, Fill::blocking);
    multiply(half_written, weights_, kFloats / 2);
    transfer(host, half_written, &faulty_download);
    engine_.tell(Waited{Waited::Kind::call, queue_, &sites_[wait]});
  }

  const Stack faulty_download{};

 private:
  float* add(Allocator allocator, Space space, Fill fill) {
    float* data = memory_[used_++].data();
    engine_.tell(Allocating{{.address = address_of(data),
                             .bytes = kArrayBytes,
                             .red_zone = kArrayBytes,
                             .allocator = allocator,
                             .space = space,
                             .backend = &rig_.device,
                             .allocated_at = &sites_[allocate]},
                            queue_,
                            fill});
    return data;
  }

  void transfer(float* to, const float* from, const Stack* stack) {
    CopyPlan plan = engine_.plan_copy({.to = {{address_of(to), kArrayBytes}, Claim::either},
                                       .from = {{address_of(from), kArrayBytes}, Claim::either},
                                       .queue = queue_},
                                      stack);
    engine_.copy_begins(plan);
    std::copy_n(from, kFloats, to);
    engine_.copy_queued(plan);
  }

  void multiply(float* out, const float* in, size_t count) {
    const auto body = [&](Memory& memory) {
      for (size_t i = 0; i < count; ++i) memory.store(out + i, memory.load(in + i) * memory.load(weights_ + i));
    };
    Arguments arguments;
    for (const float* const& pointer : std::array<const float*, 3>{out, in, weights_})
      arguments.add(std::as_bytes(std::span(&pointer, 1)));
    CpuLauncher launcher(body, {0, UINT64_MAX}, rig_.tags, true);
    engine_.launch({&sites_[kernel], "multiply", 1, kFloats, arguments, queue_}, launcher, &sites_[kernel]);
  }

  Rig& rig_;
  Engine& engine_;
  const std::array<Stack, kSites>& sites_;
  const float* weights_;
  Queue queue_{&rig_.device, this};
  std::vector<std::array<float, 2 * kFloats>> memory_{kSteps + 3};
  size_t used_ = 0;
};

// Fails a test if the engine queues work while it holds its lock.
struct WatchfulBackend : EmulatedBackend {
  using EmulatedBackend::EmulatedBackend;

  void check_lock() {
    ++calls;
    // From another thread, since this one may be the holder.
    bool is_free = false;
    std::thread([&] { is_free = engine->try_tell(Seconds{0}, StreamDestroyed{&calls}); }).join();
    CHECK(is_free);
  }

  bool fill(void* stream, std::span<const Job> jobs) override {
    return check_lock(), EmulatedBackend::fill(stream, jobs);
  }

  std::shared_ptr<ScanTicket> submit(void* stream, std::span<const Job> jobs) override {
    return check_lock(), EmulatedBackend::submit(stream, jobs);
  }

  Engine* engine = nullptr;
  int calls = 0;
};

}  // namespace

TEST_CASE("Eight threads drive one engine, and each one's fault is found", "[threads]") {
  constexpr int kThreads = 8;
  Rig rig(GENERATE("", "--trace=all"));
  const std::array<Stack, Trainer::kSites> sites;
  const float* weights = rig.ones(kFloats);
  std::deque<Trainer> trainers;
  {
    std::vector<std::jthread> threads;
    for (int i = 0; i < kThreads; ++i)
      threads.emplace_back(&Trainer::train, &trainers.emplace_back(rig, sites, weights));
  }
  REQUIRE(rig.checks() == Checks(kThreads, "uninit-download"));
  for (const Trainer& trainer : trainers)
    CHECK(std::ranges::count(rig.sink.findings, &trainer.faulty_download, &Finding::stack) == 1);
  CHECK(rig.count(Counter::allocations) == 1 + kThreads * (2 * Trainer::kSteps + 3));
  CHECK(rig.count(Counter::frees) == kThreads * 2 * Trainer::kSteps);
  CHECK(rig.count(Counter::launches_traced) + rig.count(Counter::launches_scanned) +
            rig.count(Counter::launches_skipped) ==
        kThreads * (Trainer::kSteps + 1));
  CHECK(rig.count(Counter::checks_unfinished) == 0);
}

TEST_CASE_METHOD(Rig, "No job is queued under the lock", "[threads]") {
  WatchfulBackend watchful("device", 0, tags);
  watchful.engine = &engine;
  queue = {&watchful};
  float *in = allocate(10 * kCount), *out = allocate(10 * kCount);
  upload(in, std::vector<float>(9 * kCount));
  for (int step = 0; step < 3; ++step) add_one(site(1), out, in);
  download(out);
  free(in);
  engine.tell(LastLook{queue});
  CHECK(watchful.calls >= 8);
  CHECK(checks().empty());
}

TEST_CASE_METHOD(Rig, "What a probe's callback asks for comes before what was asked for after the probe", "[threads]") {
  std::string steps;
  engine.run([&](auto& core) {
    Probes& probes = core.probes;
    probes.then([&] { steps += 'a'; });
    steps += 'b';
    probes.submit(queue, {}, [&](const Scan&) {
      probes.submit(queue, {}, [&](const Scan&) { steps += 'e'; });
      steps += 'd';
    });
    probes.then([&] { steps += 'f'; });
    steps += 'c';
  });
  CHECK(steps == "abcdef");
}

TEST_CASE_METHOD(Rig, "A plan that throws leaves no probe behind", "[threads]") {
  bool was_queued = false;
  CHECK_THROWS(engine.run([&](auto& core) {
    core.probes.submit(queue, {}, [&](const Scan&) { was_queued = true; });
    throw std::bad_alloc();
  }));
  download(ones());
  CHECK_FALSE(was_queued);
}
