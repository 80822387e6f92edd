#include "run/out_of_memory.hpp"

#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <new>

#include "base/failure.hpp"

namespace gpucheck::command {
namespace {

constexpr size_t kBytesForTidyingUp = size_t{256} << 10;

// A new-handler takes no arguments.
std::atomic<void*> memory_for_tidying_up{nullptr};
std::atomic<const std::function<void()>*> last_duty{nullptr};
std::atomic<bool> has_said_so{false};

[[noreturn]] void exit_for_lack_of_memory() {
  if (!has_said_so.exchange(true)) std::fputs("gpucheck: out of memory, so the report is incomplete\n", stderr);
  std::free(memory_for_tidying_up.exchange(nullptr));
  if (const auto* tidy_up = last_duty.exchange(nullptr)) (*tidy_up)();
  _exit(kOwnFailureStatus);
}

}  // namespace

void exit_when_out_of_memory() { std::set_new_handler(exit_for_lack_of_memory); }

BeforeOutOfMemoryExit::BeforeOutOfMemoryExit(std::function<void()> tidy_up) : tidy_up_(std::move(tidy_up)) {
  memory_for_tidying_up = std::malloc(kBytesForTidyingUp);
  last_duty = &tidy_up_;
}

BeforeOutOfMemoryExit::~BeforeOutOfMemoryExit() {
  last_duty = nullptr;
  std::free(memory_for_tidying_up.exchange(nullptr));
}

}  // namespace gpucheck::command
