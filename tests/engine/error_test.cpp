// Failed calls that the program may yet handle, and the counting of findings.
#include "rig.hpp"

using namespace engine_tests;

namespace {

const Failure kAllocationFailure{Failure::Kind::allocation, "cuMemAlloc", "out of memory"};
const Failure kLaunchFailure{Failure::Kind::launch, "a kernel launch", "invalid argument"};

}  // namespace

TEST_CASE_METHOD(Rig, "A failed allocation is held until it is clear what became of it", "[errors]") {
  ErrorWatch& errors = watches.errors;
  errors.failed(kAllocationFailure, site(1));
  CHECK(checks().empty());
  CHECK(sink.held.size() == 1);
  SECTION("a smaller one succeeds") {
    errors.allocation_succeeded(site(1));
    errors.program_ends(1);
    CHECK(checks().empty());
    CHECK(sink.held.empty());
  }
  SECTION("the program does without") {
    errors.program_ends(0);
    CHECK(checks().empty());
  }
  SECTION("the program gives up") {
    errors.program_ends(1);
    CHECK(only("cuda-error").stack == site(1));
  }
  SECTION("its null pointer is used, though a later allocation succeeded") {
    errors.allocation_succeeded(site(1));
    errors.bad_pointer_was_used(true);
    CHECK(only("cuda-error").stack == site(1));
  }
}

TEST_CASE_METHOD(Rig, "A failed launch is quiet only if it is noticed or retried", "[errors]") {
  ErrorWatch& errors = watches.errors;
  const ErrorWatch::LaunchIdentity same{site(1), 7}, other{site(2), 7};
  errors.launch_failed(kLaunchFailure, site(1), same);
  Checks expected;
  SECTION("retried") { errors.launch_succeeded(same); }
  SECTION("noticed, and another kernel runs instead") {
    errors.error_was_fetched();
    errors.launch_succeeded(other);
  }
  SECTION("ignored, and another kernel runs") {
    errors.launch_succeeded(other);
    expected = {"cuda-error"};
  }
  SECTION("ignored, and its results are fetched") {
    errors.results_were_fetched();
    expected = {"cuda-error"};
  }
  CHECK(checks() == expected);
  errors.program_ends(0);
  CHECK(checks() == expected);
  CHECK(count(Counter::errors) == expected.size());
}

TEST_CASE_METHOD(Rig, "A library's own failures are its business", "[errors]") {
  watches.errors.failed(kAllocationFailure, site(1, Origin::vendor));
  watches.errors.launch_failed(kLaunchFailure, site(2, Origin::vendor), {});
  watches.errors.program_ends(1);
  CHECK(checks().empty());
}

TEST_CASE_METHOD(Rig, "Endless recoveries leave room for a real fault", "[errors]") {
  for (size_t attempt = 0; attempt < 2 * kMaxFindings; ++attempt) {
    watches.errors.failed(kAllocationFailure, site(1));
    watches.errors.allocation_succeeded(site(1));
  }
  download(allocate());
  CHECK(checks() == Checks{"uninit-download"});
}

TEST_CASE_METHOD(Rig, "A repeated fault is one finding, and those past the limit are counted", "[errors]") {
  Reporter& reporter = watches.session.reporter;
  for (int i = 0; i < 1000; ++i) reporter.report({"bad-free"_check, site(0), "", ""});
  CHECK(sink.findings.size() == 1);
  CHECK(sink.tally().finding_counts[0] == 1000);
  for (size_t i = 1; i < kMaxFindings + 5; ++i) reporter.report({"bad-free"_check, site(i), "", ""});
  CHECK(sink.findings.size() == kMaxFindings);
  CHECK(count(Counter::findings_dropped) == 5);
}

TEST_CASE_METHOD(Rig, "A last failure does not bring back an earlier one", "[errors]") {
  watches.errors.failed({Failure::Kind::allocation}, site(1));
  watches.errors.allocation_succeeded(here());
  watches.errors.failed({Failure::Kind::allocation}, site(2));
  watches.errors.program_ends(1);
  CHECK(only("cuda-error").stack == site(2));
}

TEST_CASE_METHOD(Rig, "An unrelated allocation is no recovery, unless work follows it", "[errors]") {
  const bool goes_on = GENERATE(false, true);
  watches.pool_refused(1 << 30, &device);
  watches.errors.allocation_succeeded(here());
  if (goes_on) fill(here(), ones());
  watches.errors.program_ends(1);
  CHECK(checks() == (goes_on ? Checks{} : Checks{"cuda-error"}));
}

TEST_CASE_METHOD(Rig, "Out of memory adds up a line that allocates by several paths", "[errors]") {
  const Module torch{"/site-packages/torch/lib/libtorch.so", 0, Origin::framework};
  const SourceLine linear{"forward", "/site-packages/torch/nn/linear.py", 5};
  const SourceLine step{"step", "/project/train.py", 10};
  const SourceLine setup{"setup", "/project/train.py", 3};
  const Stack product{{{&torch, 1}, {.source = &linear}, {.source = &step}}, Origin::framework};
  const Stack activation{{{&torch, 2}, {.source = &step}}, Origin::framework};
  const Stack weights{{{&torch, 1}, {.source = &setup}}, Origin::framework};
  allocate(768, Space::device, &weights);
  for (const Stack* stack : {&product, &activation}) allocate(512, Space::device, stack);

  watches.pool_refused(1 << 30, &device);
  watches.errors.program_ends(1);
  const auto& sites = only("cuda-error").sites;
  REQUIRE(sites.size() == 2);
  CHECK(sites[0].first == "4.0 KiB in 2 buffers");
  CHECK(sites[0].second->frames.back().source == &step);
  CHECK(sites[1].first == "3.0 KiB in 1 buffer");
}
