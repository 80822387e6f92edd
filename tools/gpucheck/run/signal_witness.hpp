#pragma once

#include <sys/types.h>

#include "base/descriptor.hpp"

namespace gpucheck::command {

inline constexpr const char* kWitnessName = "signal-witness";

// Tells whether a signal was sent to gpucheck alone or to its whole process group, which the kernel does not say.
// Ctrl-C, Jupyter and batch schedulers signal the group, so the program has such a signal already, and a second one
// would cut its clean-up short. The witness is an idle process in the group that nobody signals by name.
class SignalWitness {
 public:
  // The signals of interest must be blocked, which the witness inherits.
  SignalWitness();
  SignalWitness(const SignalWitness&) = delete;
  SignalWitness& operator=(const SignalWitness&) = delete;
  ~SignalWitness();

  bool also_received(int signal) const;

 private:
  report::Descriptor channel_;
  pid_t pid_ = -1;
};

// The witness's main function, for when argv[0] is kWitnessName.
int serve_as_witness();

}  // namespace gpucheck::command
