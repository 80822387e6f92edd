// Which launches belong to an autotuner.
#include "catch.hpp"
#include "engine/policy/trial_runs.hpp"

using namespace gpucheck;

namespace {

using Care = TrialRuns::Care;

const Module kXla{"/site-packages/jax_plugins/xla_cuda_plugin.so", 0, Origin::framework};
const Module kTorch{"/site-packages/torch/lib/libtorch_cuda.so", 0, Origin::framework, true};

Stack in_xla(std::initializer_list<Address> offsets) {
  Stack stack{{}, Origin::framework, &kXla};
  for (const Address offset : offsets) stack.frames.push_back({&kXla, offset});
  return stack;
}

}  // namespace

TEST_CASE("XLA's delay kernel shows which of its launches are trials", "[launches]") {
  TrialRuns trials;
  // Innermost first: the launch, the caller, the profiler, the compiler, the thread.
  const Stack warm_up = in_xla({1, 10, 20, 30, 99}), delay = in_xla({1, 11, 21, 30, 99});
  const Stack real_work = in_xla({1, 10, 40, 99});
  CHECK(trials.launching(real_work, kind_of_kernel("_Z11DelayKernelv")) == Care::none);
  trials.launching(real_work, kind_of_kernel("_ZN15stream_executor3gpu22RepeatBufferKernelImplEv"));
  CHECK(trials.launching(warm_up, KernelKind::ordinary) == Care::untouched);
  TrialRuns::host_waited();
  CHECK(trials.launching(delay, kind_of_kernel("_ZN15stream_executor3gpu11DelayKernelEv")) == Care::untouched);
  CHECK(TrialRuns::is_timing());
  TrialRuns::host_waited();
  CHECK_FALSE(TrialRuns::is_timing());
  CHECK(trials.launching(warm_up, KernelKind::ordinary) == Care::untouched);
  CHECK(trials.launching(real_work, KernelKind::ordinary) == Care::none);
  TrialRuns::host_waited();
}

TEST_CASE("A library's timer spares a few launches, and the user's spares none", "[launches]") {
  const bool is_librarys = GENERATE(true, false);
  const SourceLine event{"record", "/site-packages/torch/cuda/streams.py", 1};
  const SourceLine caller{"bench", is_librarys ? "/site-packages/triton/testing.py" : "/home/train.py", 1};
  const Stack stack{{{&kTorch, 1}, {.source = &event}, {.source = &caller}}, Origin::framework, &kTorch};
  TrialRuns trials;
  CHECK(TrialRuns::timer_recorded(stack) == is_librarys);
  CHECK(trials.launching(stack, KernelKind::ordinary) == (is_librarys ? Care::timed : Care::none));
  SECTION("until it stops") { CHECK_FALSE(TrialRuns::timer_recorded(stack)); }
  SECTION("but not a whole step") {
    for (int launch = 0; launch < 16; ++launch) trials.launching(stack, KernelKind::ordinary);
  }
  CHECK(trials.launching(stack, KernelKind::ordinary) == Care::none);
  TrialRuns::host_waited();
}
