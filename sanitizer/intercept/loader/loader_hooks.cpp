// Keeps the engine's view of the loaded libraries sound across dlclose and fork.
#include <link.h>
#include <pthread.h>

#include <ctime>

#include "engine/base/hook_scope.hpp"
#include "engine/base/real_symbols.hpp"
#include "intercept/the_engine.hpp"

namespace gpucheck {
namespace {

using Visitor = int (*)(dl_phdr_info*, size_t, void*);

constinit Next<int(void*)> next_dlclose{"dlclose"};
constinit Next<int(Visitor, void*)> next_iterate{"dl_iterate_phdr"};

// The unwinder takes the loader's lock, which a child of fork would inherit locked. So fork waits at this gate for the
// engine's threads. Both sides give up in the end, since either may hold a lock that the other's thread needs.
constexpr pthread_rwlock_t kOpenGate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
constinit pthread_rwlock_t gate = kOpenGate;
constinit thread_local bool closed_gate = false;

timespec in_seconds(time_t seconds) { return {std::time(nullptr) + seconds}; }

void close_gate() {
  const timespec limit = in_seconds(5);
  closed_gate = pthread_rwlock_timedwrlock(&gate, &limit) == 0;
}

void open_gate() {
  if (closed_gate) pthread_rwlock_unlock(&gate);
}

// Registered before the engine's own handlers, so that the gate closes after they have their locks.
[[gnu::constructor(101)]] void guard_fork() {
  next_iterate.get();
  next_dlclose.get();  // Looking it up later would clear the error of a dlsym before it.
  pthread_atfork(close_gate, open_gate, [] { gate = kOpenGate; });
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

// Not exported: it serves only the engine and its own copy of the unwinder.
extern "C" int dl_iterate_phdr(Visitor visit, void* argument) {
  const timespec limit = in_seconds(2);
  const bool entered = pthread_rwlock_timedrdlock(&gate, &limit) == 0;
  const int result = next_iterate(visit, argument);
  if (entered) pthread_rwlock_unlock(&gate);
  return result;
}

GPUCHECK_EXPORT int dlclose(void* library) noexcept {
  const int result = next_dlclose(library);
  if (Engine* engine = engine_in_use; engine && !HookScope::active()) engine->stacks.forget_addresses();
  return result;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace gpucheck
