// Failed calls that the program may yet handle, and the counting of findings.
#include "rig.hpp"

using namespace engine_tests;

namespace {

using Next = Aftermath::Kind;

class ErrorRig : public Rig {
 public:
  void allocation_fails(const Stack* stack) {
    engine.tell(Failure{Failure::Kind::allocation, stack, "cuMemAlloc", "out of memory"});
  }
  void pool_refuses() { engine.tell(Failure{.kind = Failure::Kind::pool_limit, .stack = here(), .device = &device}); }
  void allocation_succeeds(const Stack* stack) { engine.succeeded({Next::allocation_succeeded, stack}); }
  void launch_succeeds(LaunchIdentity launch) { engine.succeeded({Next::launch_succeeded, nullptr, launch}); }

  void launch_fails(const Stack* stack, LaunchIdentity launch) {
    engine.tell(Failure{.kind = Failure::Kind::launch, .stack = stack, .call = "a kernel launch", .launch = launch});
  }
};

}  // namespace

TEST_CASE_METHOD(ErrorRig, "A failed allocation is held until it is clear what became of it", "[errors]") {
  allocation_fails(site(1));
  CHECK(checks().empty());
  CHECK(sink.held.size() == 1);
  SECTION("a smaller one succeeds") {
    allocation_succeeds(site(1));
    program_ends(1);
    CHECK(checks().empty());
    CHECK(sink.held.empty());
  }
  SECTION("the program does without") {
    program_ends(0);
    CHECK(checks().empty());
  }
  SECTION("the program gives up") {
    program_ends(1);
    CHECK(only("cuda-error").stack == site(1));
  }
  SECTION("its null pointer is used, though a later allocation succeeded") {
    allocation_succeeds(site(1));
    engine.tell(Aftermath{Next::null_used});
    CHECK(only("cuda-error").stack == site(1));
  }
}

TEST_CASE_METHOD(ErrorRig, "A failed launch is quiet only if it is noticed or retried", "[errors]") {
  const LaunchIdentity same{site(1), 7}, other{site(2), 7};
  launch_fails(site(1), same);
  Checks expected;
  SECTION("retried") { launch_succeeds(same); }
  SECTION("noticed, and another kernel runs instead") {
    engine.tell(Aftermath{Next::error_fetched});
    launch_succeeds(other);
  }
  SECTION("ignored, and another kernel runs") {
    launch_succeeds(other);
    expected = {"cuda-error"};
  }
  SECTION("ignored, and its results are fetched") {
    float* results = ones();
    download(results);
    free(results);
    expected = {"cuda-error"};
  }
  CHECK(checks() == expected);
  program_ends(0);
  CHECK(checks() == expected);
  CHECK(count(Counter::errors) == expected.size());
}

TEST_CASE_METHOD(ErrorRig, "A library's own failures are its business", "[errors]") {
  allocation_fails(site(1, Origin::vendor));
  launch_fails(site(2, Origin::vendor), {});
  program_ends(1);
  CHECK(checks().empty());
}

TEST_CASE_METHOD(ErrorRig, "Endless recoveries leave room for a real fault", "[errors]") {
  for (size_t attempt = 0; attempt < 2 * kMaxFindings; ++attempt) {
    allocation_fails(site(1));
    allocation_succeeds(site(1));
  }
  download(allocate());
  CHECK(checks() == Checks{"uninit-download"});
}

TEST_CASE_METHOD(ErrorRig, "A repeated fault is one finding, and those past the limit are counted", "[errors]") {
  Reporter& reporter = engine.reporter;
  for (int i = 0; i < 1000; ++i) reporter.report({"bad-free"_check, site(0), "", ""});
  CHECK(sink.findings.size() == 1);
  CHECK(sink.tally().finding_counts[0] == 1000);
  for (size_t i = 1; i < kMaxFindings + 5; ++i) reporter.report({"bad-free"_check, site(i), "", ""});
  CHECK(sink.findings.size() == kMaxFindings);
  CHECK(count(Counter::findings_dropped) == 5);
}

TEST_CASE_METHOD(ErrorRig, "A last failure does not bring back an earlier one", "[errors]") {
  allocation_fails(site(1));
  allocation_succeeds(here());
  allocation_fails(site(2));
  program_ends(1);
  CHECK(only("cuda-error").stack == site(2));
}

TEST_CASE_METHOD(ErrorRig, "An unrelated allocation is no recovery, unless work follows it", "[errors]") {
  const bool goes_on = GENERATE(false, true);
  pool_refuses();
  allocation_succeeds(here());
  if (goes_on) fill(here(), ones());
  program_ends(1);
  CHECK(checks() == (goes_on ? Checks{} : Checks{"cuda-error"}));
}

TEST_CASE_METHOD(ErrorRig, "Out of memory adds up a line that allocates by several paths", "[errors]") {
  const Module torch{"/site-packages/torch/lib/libtorch.so", 0, Origin::framework};
  const SourceLine linear{"forward", "/site-packages/torch/nn/linear.py", 5};
  const SourceLine step{"step", "/project/train.py", 10};
  const SourceLine setup{"setup", "/project/train.py", 3};
  const Stack product{{{&torch, 1}, {.source = &linear}, {.source = &step}}, Origin::framework};
  const Stack activation{{{&torch, 2}, {.source = &step}}, Origin::framework};
  const Stack weights{{{&torch, 1}, {.source = &setup}}, Origin::framework};
  allocate(768, Space::device, &weights);
  for (const Stack* stack : {&product, &activation}) allocate(512, Space::device, stack);

  pool_refuses();
  program_ends(1);
  const auto& sites = only("cuda-error").sites;
  REQUIRE(sites.size() == 2);
  CHECK(sites[0].first == "4.0 KiB in 2 buffers");
  CHECK(sites[0].second->frames.back().source == &step);
  CHECK(sites[1].first == "3.0 KiB in 1 buffer");
}

TEST_CASE_METHOD(ErrorRig, "Out of memory says who has the room, and what would help", "[errors]") {
  constexpr uint64_t kKiB = 1 << 10, kPiece = 200 * kKiB, kGiB = 1 << 30;
  MemoryRequest request{600 * kKiB};
  // Nine pieces of a pool, each with one block in its middle, which may have been freed.
  const auto fill_pool = [&](uint64_t block_bytes, bool frees) {
    for (int piece = 0; piece < 9; ++piece) {
      const char* block = allocate<char>(kPiece) + (kPiece - block_bytes) / 2;
      add_block(block, block_bytes, queue);
      if (frees) free_block(block);
    }
  };
  std::string note, fix, site;
  SECTION("small blocks pin a pool") {
    fill_pool(10 * kKiB, false);
    note = "A pool is fragmented: 1.7 MiB lies unused between its blocks, in gaps of at most 95.0 KiB.";
    fix = "expandable_segments";
    site = "90.0 KiB in 9 buffers, 9 of them in parts of the pool that are mostly empty";
  }
  SECTION("the pool is empty") {
    fill_pool(10 * kKiB, true);
    note = "A pool's cache holds 1.8 MiB that nothing uses.";
    fix = "empty_cache";
  }
  SECTION("the pool is a graph's") {
    const char* piece = allocate<char>(9 * kPiece);
    add_block(piece, kKiB, {}, false);
    note = "This process holds 1.0 KiB in 1 buffer.";
    fix = "smaller batch";
    site = "1.0 KiB in 1 buffer";
  }
  SECTION("the pool is full, but for gaps that would just hold a small request") {
    fill_pool(196 * kKiB, false);
    request = {8 * kKiB, 0, GENERATE_COPY(uint64_t{0}, 2 * kGiB)};
    note = "This process holds 1.7 MiB in 9 buffers. Its pools keep another 36.0 KiB spare.";
    fix = "smaller batch";
    site = "1.7 MiB in 9 buffers";
  }
  SECTION("another process has the device") {
    request = {kGiB, kGiB / 2, 16 * kGiB};
    note = "15.5 GiB of the device is held by something other than this process's buffers.";
    fix = "nvidia-smi";
  }
  SECTION("the size is negative") {
    request = {static_cast<uint64_t>(-4), kGiB, 16 * kGiB};
    note = "That is more than the whole device.";
    fix = "overflow";
  }
  engine.tell(Failure{.kind = Failure::Kind::allocation, .stack = here(), .device = &device, .request = request});
  program_ends(1);
  const Finding& found = only("cuda-error");
  CHECK(found.notes.back() == note);
  CHECK(found.fix.find(fix) != std::string::npos);
  CHECK((found.sites.empty() ? "" : found.sites.front().first) == site);
}
