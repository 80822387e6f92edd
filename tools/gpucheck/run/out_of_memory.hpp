// Ends the command with a message and status 125 when an allocation fails, in any thread. An exception would not do:
// it aborts in a destructor, in a C library's callback and in a thread, and a JSON value allocates as it is destroyed.
#pragma once

#include <functional>

namespace gpucheck::command {

void exit_when_out_of_memory();

// While it lives, `tidy_up` runs before that exit. It may allocate a little.
class BeforeOutOfMemoryExit {
 public:
  explicit BeforeOutOfMemoryExit(std::function<void()> tidy_up);
  BeforeOutOfMemoryExit(const BeforeOutOfMemoryExit&) = delete;
  BeforeOutOfMemoryExit& operator=(const BeforeOutOfMemoryExit&) = delete;
  ~BeforeOutOfMemoryExit();

 private:
  std::function<void()> tidy_up_;
};

}  // namespace gpucheck::command
