// A fault on a thread that blocks SIGSEGV kills the process, and the pages that the engine closes cause faults. So
// SIGSEGV is never really blocked, though the program is told what it asked for.
#include <csignal>

#include "engine/base/real_symbols.hpp"

namespace gpucheck {
namespace {

using SetMask = int(int, const sigset_t*, sigset_t*);

constinit Next<SetMask> next_pthread_sigmask{"pthread_sigmask"};
constinit Next<SetMask> next_sigprocmask{"sigprocmask"};
constinit thread_local bool program_blocks_faults = false;

int set_mask(Next<SetMask>& next, int how, const sigset_t* wanted, sigset_t* previous) {
  const bool was_blocked = program_blocks_faults;
  bool is_blocked = was_blocked;
  sigset_t real;
  if (wanted != nullptr) {
    real = *wanted;
    if (how == SIG_SETMASK || sigismember(wanted, SIGSEGV) == 1)
      is_blocked = how != SIG_UNBLOCK && sigismember(wanted, SIGSEGV) == 1;
    if (how != SIG_UNBLOCK) sigdelset(&real, SIGSEGV);
  }
  const int result = next(how, wanted != nullptr ? &real : nullptr, previous);
  if (result != 0) return result;
  program_blocks_faults = is_blocked;
  if (previous != nullptr && was_blocked) sigaddset(previous, SIGSEGV);
  return 0;
}

// A mask survives exec. Signal handlers call both functions, and dlsym is not safe there.
[[gnu::constructor]] void take_over_mask() {
  next_sigprocmask.get();
  sigset_t inherited;
  next_pthread_sigmask(SIG_SETMASK, nullptr, &inherited);
  set_mask(next_pthread_sigmask, SIG_SETMASK, &inherited, nullptr);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
GPUCHECK_EXPORT int pthread_sigmask(int how, const sigset_t* wanted, sigset_t* previous) noexcept {
  return set_mask(next_pthread_sigmask, how, wanted, previous);
}

GPUCHECK_EXPORT int sigprocmask(int how, const sigset_t* wanted, sigset_t* previous) noexcept {
  return set_mask(next_sigprocmask, how, wanted, previous);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace gpucheck
