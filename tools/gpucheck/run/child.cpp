#include "run/child.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "base/failure.hpp"

namespace gpucheck::command {
namespace {

// Job control is left out: the terminal stops and continues the whole group, gpucheck with it.
sigset_t relayed_signals() {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGABRT, SIGUSR1, SIGUSR2, SIGALRM, SIGTERM, SIGURG, SIGXCPU,
                           SIGVTALRM, SIGPROF, SIGWINCH, SIGIO, SIGPWR}) {
    sigaddset(&set, signal);
  }
  for (int signal = SIGRTMIN; signal <= SIGRTMAX; ++signal) sigaddset(&set, signal);
  return set;
}

report::Descriptor open_child_events() {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGCHLD);
  return report::Descriptor(signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC));
}

[[noreturn]] void fail_to_start(const std::string& program, int error, int status) {
  // The file was there a moment ago, so what is missing is the loader that it names.
  const char* why = error == ENOENT ? "its dynamic loader is missing" : std::strerror(error);
  throw Failure(fmt::format("cannot run '{}': {}", program, why), status);
}

pid_t spawn(const std::string& path, const std::vector<std::string>& command, const InheritedSignals& signals) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_to_start(command.front(), errno, kOwnFailureStatus);
  const report::Descriptor exec_errors(ends[0]);
  report::Descriptor exec_error_sink(ends[1]);

  const pid_t parent = getpid();
  const pid_t pid = fork();
  if (pid < 0) fail_to_start(command.front(), errno, kOwnFailureStatus);
  if (pid == 0) {
    // SIGKILL cannot be relayed, and whoever sends it means the program.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(kOwnFailureStatus);
    if (signals.ignores_children) std::signal(SIGCHLD, SIG_IGN);
    sigprocmask(SIG_SETMASK, &signals.mask, nullptr);
    execvp(path.c_str(), arguments.data());  // Unlike execv, it gives a script without #! to the shell.
    const int error = errno;
    _exit(write(exec_error_sink.get(), &error, sizeof error) < 0 ? kOwnFailureStatus : kCannotExecute);
  }

  exec_error_sink = report::Descriptor();
  int error = 0;
  if (read(exec_errors.get(), &error, sizeof error) <= 0) return pid;
  waitpid(pid, nullptr, 0);
  fail_to_start(command.front(), error, error == ENOENT ? kNotFound : kCannotExecute);
}

}  // namespace

InheritedSignals block_signals() {
  InheritedSignals inherited{};
  sigset_t set = relayed_signals();
  for (const int signal : {SIGCHLD, SIGPIPE, SIGXFSZ}) sigaddset(&set, signal);
  sigprocmask(SIG_BLOCK, &set, &inherited.mask);
  inherited.ignores_children = std::signal(SIGCHLD, SIG_DFL) == SIG_IGN;  // That would discard the exit status.
  return inherited;
}

Child::Child(const std::string& path, const std::vector<std::string>& command, const InheritedSignals& signals,
             Console& console)
    : child_events_(open_child_events()),
      pid_(spawn(path, command, signals)),
      relay_([this, &console] { relay_signals(console); }) {}

Child::~Child() {
  stopping_ = true;
  pthread_kill(relay_.native_handle(), SIGURG);
  relay_.join();
  waitpid(pid_, nullptr, WNOHANG);
}

std::optional<report::Outcome> Child::outcome() const {
  for (signalfd_siginfo event{}; read(child_events_.get(), &event, sizeof event) > 0;) {
  }
  // The zombie keeps its id from being reused while the relay may still signal it.
  siginfo_t status{};
  if (waitid(P_PID, static_cast<id_t>(pid_), &status, WEXITED | WNOHANG | WNOWAIT) != 0 || status.si_pid == 0) {
    return std::nullopt;
  }
  return report::Outcome{status.si_code == CLD_EXITED ? report::RunState::exited : report::RunState::killed,
                         status.si_status};
}

void Child::relay_signals(Console& console) {
  const sigset_t relayed = relayed_signals();
  for (;;) {
    siginfo_t origin{};
    const int signal = sigwaitinfo(&relayed, &origin);
    if (stopping_) return;
    if (signal < 0) continue;
    if (signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGQUIT) console.lose_patience();
    const bool already_has_it = witness_.also_received(signal) && getpgid(pid_) == getpgrp();
    if (already_has_it || origin.si_pid == pid_) continue;
    if (origin.si_code == SI_QUEUE) {
      sigqueue(pid_, signal, origin.si_value);
    } else {
      kill(pid_, signal);
    }
  }
}

}  // namespace gpucheck::command
