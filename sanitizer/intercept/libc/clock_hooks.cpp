// The clocks. A wait that is followed by a look at one is timing code.
#include <sys/time.h>

#include <ctime>

#include "engine/base/hook_scope.hpp"
#include "engine/base/host_activity.hpp"
#include "engine/base/real_symbols.hpp"

namespace gpucheck {
namespace {

constinit Next<int(clockid_t, timespec*)> next_clock_gettime{"clock_gettime"};
constinit Next<int(timeval*, void*)> next_gettimeofday{"gettimeofday"};
constinit Next<clock_t()> next_clock{"clock"};

void note(const void* caller) {
  if (!HookScope::active()) host_activity::note(caller);
}

// Signal handlers call these, and dlsym is not safe there.
[[gnu::constructor]] void resolve_clocks_early() {
  next_clock_gettime.get();
  next_gettimeofday.get();
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

GPUCHECK_EXPORT int clock_gettime(clockid_t id, timespec* time) noexcept {
  note(__builtin_return_address(0));
  return next_clock_gettime(id, time);
}

GPUCHECK_EXPORT int gettimeofday(timeval* time, void* zone) noexcept {
  note(__builtin_return_address(0));
  return next_gettimeofday(time, zone);
}

GPUCHECK_EXPORT clock_t clock() noexcept {
  note(__builtin_return_address(0));
  return next_clock();
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace gpucheck
