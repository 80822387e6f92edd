// The calls with which a profiler inside the program, such as torch.profiler, starts to use CUPTI.
#include "engine/base/hook_scope.hpp"
#include "intercept/cuda/contexts.hpp"
#include "intercept/loader/hook_table.hpp"

namespace gpucheck::cuda {
namespace {

constexpr int kCuptiNotInitialized = 15;

// Each of these functions has at most four parameters, all pointers or integers, so one signature forwards them all.
template <auto Handler, Hook& kHook>
struct ProfilerThunk {
  static int call(void* first, void* second, void* third, void* fourth) noexcept {
    void* real = nullptr;
    {
      const HookScope scope;
      real = kHook.find_real(__builtin_return_address(0));
      if (!scope.nested()) Handler();
    }
    return real != nullptr ? reinterpret_cast<decltype(&call)>(real)(first, second, third, fourth)
                           : kCuptiNotInitialized;
  }
};

}  // namespace

#define GPUCHECK_PROFILER_HOOK(symbol) \
  GPUCHECK_DEFINE_HOOK(ProfilerThunk, Contexts::make_way_for_profiler, symbol, nullptr, 0, false, nullptr)

GPUCHECK_PROFILER_HOOK("cuptiSubscribe");
GPUCHECK_PROFILER_HOOK("cuptiSubscribe_v2");
GPUCHECK_PROFILER_HOOK("cuptiActivityRegisterCallbacks");
GPUCHECK_PROFILER_HOOK("cuptiActivityRegisterTimestampCallback");
GPUCHECK_PROFILER_HOOK("cuptiActivitySetAttribute");
GPUCHECK_PROFILER_HOOK("cuptiActivityEnable");

}  // namespace gpucheck::cuda
