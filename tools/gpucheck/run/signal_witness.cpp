#include "run/signal_witness.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

namespace gpucheck::command {

SignalWitness::SignalWitness() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  channel_ = report::Descriptor(ends[0]);
  const report::Descriptor far_end(ends[1]);
  pid_ = fork();
  if (pid_ != 0) return;

  dup2(far_end.get(), STDIN_FILENO);
  close(STDOUT_FILENO);
  close(STDERR_FILENO);
  // A new command line keeps `pkill -f gpucheck` from looking like a signal to the group.
  const std::array<const char*, 1> no_environment{};
  execle("/proc/self/exe", kWitnessName, nullptr, no_environment.data());
  _exit(1);
}

SignalWitness::~SignalWitness() {
  if (pid_ <= 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

bool SignalWitness::also_received(int signal) const {
  char message = static_cast<char>(signal);
  return send(channel_.get(), &message, 1, MSG_NOSIGNAL) == 1 && recv(channel_.get(), &message, 1, 0) == 1 && message;
}

int serve_as_witness() {
  prctl(PR_SET_NAME, kWitnessName);
  for (char message = 0; read(STDIN_FILENO, &message, 1) == 1;) {
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, message);
    // A sender that goes through the processes one by one may not have come to this one yet.
    const timespec grace{.tv_sec = 0, .tv_nsec = 20'000'000};
    message = sigtimedwait(&wanted, nullptr, &grace) > 0 ? 1 : 0;
    if (write(STDIN_FILENO, &message, 1) != 1) break;
  }
  return 0;
}

}  // namespace gpucheck::command
