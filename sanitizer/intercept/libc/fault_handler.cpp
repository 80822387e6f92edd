#include "intercept/libc/fault_handler.hpp"

#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <thread>
#include <utility>

#include "engine/base/hook_scope.hpp"
#include "engine/base/real_symbols.hpp"
#include "engine/checks/host_access.hpp"
#include "intercept/libc/thread_stacks.hpp"
#include "process/engine.hpp"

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

// The lock's holder may be the very code that faulted, or be stuck behind it.
template <class Attempt>
bool keep_trying(int milliseconds, Attempt attempt) {
  for (int tries = 0; !attempt(); ++tries) {
    if (tries == milliseconds) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

void report(Session& session, const Allocation& buffer, Address address, const ucontext_t& context) {
  const bool wrote = (context.uc_mcontext.gregs[REG_ERR] & kPageFaultWasWrite) != 0;
  const std::vector<Address> own = interrupted_stack(context);
  const Stack* stack = session.stacks.complete(session.stacks.intern(own));
  auto finding = check_host_access(wrote ? "the CPU wrote to" : "the CPU read", address, buffer, stack);
  if (!finding) return;
  if (const auto waiting = reaches_executable(own) ? std::vector<Address>{} : stack_of_waiting_thread();
      !waiting.empty()) {
    finding->worker_stack = std::exchange(finding->stack, session.stacks.intern(waiting));
  }
  session.reporter.report(std::move(*finding));
}

// True if the page was closed only to catch a race, so that the instruction can now run again.
bool reopens_page(Engine& engine, Address address, const ucontext_t& context) {
  static constinit thread_local Address last_retried = 0;
  FlightWatch& flights = engine.watches.traffic.flights;
  if (!flights.has_ever_closed_pages()) return false;
  const HookScope scope;
  Session& session = engine.session();
  std::unique_lock lock(session.mutex, std::defer_lock);
  if (!keep_trying(6000, [&] { return lock.try_lock(); })) {
    session.count(Counter::calls_unchecked);
    return false;
  }
  if (!flights.is_closed({address, 1})) {
    // Another thread may have opened it just now. If the fault comes back at once, it has another cause.
    const Address attempt = address ^ flights.pages_opened() << 48;
    return flights.was_closed_lately(address) && std::exchange(last_retried, attempt) != attempt;
  }
  const Stack* stack = session.stacks.complete(session.stacks.intern(interrupted_stack(context)));
  flights.touched({address, 1}, (context.uc_mcontext.gregs[REG_ERR] & kPageFaultWasWrite) != 0,
                  scope.nested() ? nullptr : stack);
  return true;
}

void explain(Engine& engine, Address address, const ucontext_t& context) {
  const HookScope scope;
  Session& session = engine.session();
  std::unique_lock lock(session.mutex, std::defer_lock);
  if (!session.allocations.may_hold(address)) return;
  if (!keep_trying(scope.nested() ? 100 : 6000, [&] { return lock.try_lock(); })) {
    session.count(Counter::calls_unchecked);
    return;
  }
  const AllocationPtr found = session.allocations.find(address);
  // A runtime that handles SIGSEGV may have put its guard pages where released memory used to be.
  if (!found || (found->life == Life::released && !is_fatal(programs_action))) return;
  session.pending.judge_all();
  if (is_fatal(programs_action)) engine.journal.usage(engine.watches.traffic.usage());
  const Allocation buffer = *found;  // NOLINT(performance-unnecessary-copy-initialization): it outlives the lock
  lock.unlock();

  // A parallel loop faults in many threads at once. One reports, and the rest must not end the process before it has.
  offer_stack(context);
  if (!keep_trying(10000, [] { return !reporting.exchange(true); })) return;
  if (last_reported.exchange(buffer.address) == 0 || !is_fatal(programs_action))
    report(session, buffer, address, context);
  reporting = false;
}

void on_fault(int number, siginfo_t* signal, void* context) {
  const int saved_errno = errno;
  const bool was_sent = signal->si_code <= 0;
  if (is_stack_request(*signal)) return offer_stack(*static_cast<ucontext_t*>(context));
  const auto& interrupted = *static_cast<ucontext_t*>(context);
  const bool is_mended = !was_sent && reopens_page(Engine::get(), address_of(signal->si_addr), interrupted);
  if (!was_sent && !is_mended) explain(Engine::get(), address_of(signal->si_addr), interrupted);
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
