#include "intercept/libc/fault_handler.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <thread>
#include <utility>

#include "engine/base/clock.hpp"
#include "engine/base/hook_scope.hpp"
#include "engine/base/real_symbols.hpp"
#include "intercept/libc/roomy_stack.hpp"
#include "intercept/libc/thread_stacks.hpp"
#include "intercept/the_engine.hpp"

namespace gpucheck {
namespace {

using Action = struct sigaction;

constexpr int kPageFaultWasWrite = 2;
// If the exit takes longer, it may be waiting for the thread that faulted.
constexpr std::chrono::seconds kLongestExit{40};

constinit Next<int(int, const Action*, Action*)> next_sigaction{"sigaction"};
constinit Next<sighandler_t(int, sighandler_t)> next_signal{"signal"};
constinit Next<sighandler_t(int, sighandler_t)> next_sysv_signal{"__sysv_signal"};
constinit std::atomic<pid_t> installed_in{0};
constinit Action programs_action{};
constinit std::atomic<bool> reporting{false};
constinit std::atomic<Address> last_reported{0};
constinit std::atomic<pid_t> exiting_thread{0};

// The child of a vfork resets its handlers, and shares its memory with the parent.
bool is_ours(int number) { return number == SIGSEGV && installed_in == getpid(); }

bool is_fatal(const Action& action) { return action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN; }

// The lock's holder may be stuck behind the code that faulted, or waiting for the command to print a finding.
constexpr Seconds kFaultLockLimit{6};

// Inside a hook, it is likely to be the very code that faulted.
constexpr Seconds kNestedLockLimit{0.1};

// For another thread's report, which asks all threads for their stacks.
constexpr Seconds kReportLimit{10};

// For the thread that called a parallel routine to come to its own share of the work.
constexpr Seconds kCallerLimit{0.5};

constexpr std::chrono::milliseconds kThreadPause{1};

bool was_write(const ucontext_t& context) { return (context.uc_mcontext.gregs[REG_ERR] & kPageFaultWasWrite) != 0; }

// A parallel loop faults in many threads at once. One reports, and the rest must not end the process before it has.
void in_turn(auto action) {
  if (!poll_until(kReportLimit, kThreadPause, [] { return !reporting.exchange(true); })) return;
  action();
  reporting = false;
}

// False if this is a worker that had better leave it to its caller, whose interpreted frames no other thread can read.
bool report(Engine& engine, const Allocation& buffer, Address address, const ucontext_t& context, bool may_leave) {
  if (last_reported != 0 && is_fatal(programs_action)) return true;
  const std::vector<Address> own = interrupted_stack(context);
  HostAccess access{was_write(context) ? "the CPU wrote to" : "the CPU read", address, buffer,
                    engine.stacks.complete(engine.stacks.intern(own))};
  if (!reaches_executable(own) && std::ranges::none_of(access.stack->frames, &Frame::source)) {
    if (may_leave && engine.stacks.has_interpreter()) return false;
    if (const auto waiting = stack_of_waiting_thread(); !waiting.empty())
      access.worker_stack = std::exchange(access.stack, engine.stacks.intern(waiting));
  }
  last_reported = buffer.address;
  engine.try_tell(kFaultLockLimit, access);
  return true;
}

// These two are not inlined, since their frames must not be on the program's stack for signals.
// True if the page was closed only to catch a race, so that the instruction can now run again.
[[gnu::noinline]] bool reopens_page(Engine& engine, Address address, const ucontext_t& context) {
  static constinit thread_local Address last_retried = 0;
  if (!engine.lock_free.has_ever_closed_pages) return false;
  const HookScope scope;
  ClosedPageTouched touch{{address, 1}, was_write(context)};
  if (!scope.nested() && engine.lock_free.is_closed(touch.bytes))
    touch.stack = engine.stacks.complete(engine.stacks.intern(interrupted_stack(context)));
  engine.try_tell(kFaultLockLimit, touch);
  if (touch.was_closed || !touch.opened_lately) return touch.was_closed;
  // Another thread may have opened it just now. If the fault comes back at once, it has another cause.
  const Address attempt = address ^ *touch.opened_lately << 48;
  return std::exchange(last_retried, attempt) != attempt;
}

[[gnu::noinline]] void explain(Engine& engine, Address address, const ucontext_t& context) {
  const HookScope scope;
  const std::optional<Allocation> buffer =
      engine.try_find(scope.nested() ? kNestedLockLimit : kFaultLockLimit, address, false);
  // A runtime that handles SIGSEGV may have put its guard pages where released memory used to be.
  if (!buffer || (buffer->life == Life::released && !is_fatal(programs_action))) return;
  engine.try_collect(kFaultLockLimit);
  if (UsageWanted wanted; is_fatal(programs_action) && engine.try_tell(kFaultLockLimit, wanted))
    the_journal().usage(wanted.usage);
  if (buffer->space != Space::device && buffer->is_live()) return;
  offer_stack(context);
  bool is_done = true;
  in_turn([&] { is_done = report(engine, *buffer, address, context, true); });
  if (is_done) return;
  const auto is_reported = [&] { return last_reported == buffer->address; };
  poll_until(kCallerLimit, kThreadPause, is_reported);
  in_turn([&] { return is_reported() || report(engine, *buffer, address, context, false); });
}

void on_fault(int number, siginfo_t* signal, void* context) {
  const int saved_errno = errno;
  const bool was_sent = signal->si_code <= 0;
  if (is_stack_request(*signal)) return offer_stack(*static_cast<ucontext_t*>(context));
  const auto& interrupted = *static_cast<ucontext_t*>(context);
  const Address address = address_of(signal->si_addr);
  bool is_mended = false;
  const auto examine = [&] {
    is_mended = reopens_page(the_engine(), address, interrupted);
    if (!is_mended) explain(the_engine(), address, interrupted);
  };
  if (!was_sent && the_engine().lock_free.tracked.may_hold(address)) {
    (programs_action.sa_flags & SA_ONSTACK) != 0 ? call_on_roomy_stack(std::ref(examine)) : examine();
  }
  errno = saved_errno;
  if (is_mended) return;

  const Action action = programs_action;
  if (was_sent && action.sa_handler == SIG_IGN) return;
  if (is_fatal(action)) {
    if (!was_sent && exiting_thread != 0 && exiting_thread != gettid()) std::this_thread::sleep_for(kLongestExit);
    // The instruction runs again and faults again, so a core dump shows the real place.
    const Action fatal{};
    next_sigaction(number, &fatal, nullptr);
    if (was_sent) raise(number);
    return;
  }
  if ((action.sa_flags & SA_RESETHAND) != 0) programs_action = {};
  if ((action.sa_flags & SA_SIGINFO) != 0) {
    action.sa_sigaction(number, signal, context);
  } else {
    action.sa_handler(number);
  }
}

// Ours runs with the program's mask and stack, so that its handler finds what it asked for.
int stand_in_for(const Action& action) {
  programs_action = action;
  Action ours = action;
  ours.sa_sigaction = on_fault;
  ours.sa_flags =
      (action.sa_flags | SA_SIGINFO | (is_fatal(action) ? SA_RESTART : 0)) & ~static_cast<int>(SA_RESETHAND);
  return next_sigaction(SIGSEGV, &ours, nullptr);
}

sighandler_t stand_in_for(sighandler_t handler, int flags) {
  const sighandler_t old = programs_action.sa_handler;
  Action action{};
  action.sa_handler = handler;
  action.sa_flags = flags;
  return stand_in_for(action) == 0 ? old : SIG_ERR;
}

}  // namespace

void hold_faults_of_other_threads() { exiting_thread = gettid(); }

void install_fault_handler() {
  Action current{};
  next_sigaction(SIGSEGV, nullptr, &current);
  installed_in = getpid();
  pthread_atfork(nullptr, nullptr, [] {
    installed_in = getpid();
    exiting_thread = 0;
  });
  stand_in_for(current);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

GPUCHECK_EXPORT int sigaction(int number, const Action* action, Action* previous) noexcept {
  if (!is_ours(number)) return next_sigaction(number, action, previous);
  const Action old = programs_action;
  const int result = action != nullptr ? stand_in_for(*action) : 0;
  if (previous != nullptr) *previous = old;
  return result;
}

GPUCHECK_EXPORT sighandler_t signal(int number, sighandler_t handler) noexcept {
  if (!is_ours(number)) return next_signal(number, handler);
  return stand_in_for(handler, SA_RESTART);
}

// What `signal` stands for in strict ISO C.
GPUCHECK_EXPORT sighandler_t __sysv_signal(int number, sighandler_t handler) noexcept {
  if (!is_ours(number)) return next_sysv_signal(number, handler);
  return stand_in_for(handler, static_cast<int>(SA_RESETHAND | SA_NODEFER));
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace gpucheck
