#pragma once

#include <sys/types.h>

#include <atomic>
#include <csignal>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "base/descriptor.hpp"
#include "base/report.hpp"
#include "run/console.hpp"
#include "run/signal_witness.hpp"

namespace gpucheck::command {

// How signals stood when gpucheck started, which is how the program must find them.
struct InheritedSignals {
  sigset_t mask;
  bool ignores_children;
};

// Blocks every signal that would end gpucheck before it has reported, for the rest of its life.
InheritedSignals block_signals();

// The checked program. Signals that are sent to gpucheck reach it once.
class Child {
 public:
  // Throws Failure if it cannot be started.
  Child(const std::string& path, const std::vector<std::string>& command, const InheritedSignals& signals,
        Console& console);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  // Readable when outcome() is worth asking.
  int wake_fd() const { return child_events_.get(); }

  // Empty while the program runs.
  std::optional<report::Outcome> outcome() const;

 private:
  void relay_signals(Console& console);

  SignalWitness witness_;
  report::Descriptor child_events_;
  pid_t pid_;
  std::atomic<bool> stopping_ = false;
  std::thread relay_;  // so that signals pass while symbols load or standard error stalls
};

}  // namespace gpucheck::command
