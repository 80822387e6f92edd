#pragma once

#include <pthread.h>

#include <chrono>
#include <mutex>

#include "engine/base/clock.hpp"

namespace gpucheck {

// A value that can be reached only with its lock held, and only for the length of a call.
template <class Value>
class Guarded {
 public:
  explicit Guarded(auto&&... arguments) : value_(std::forward<decltype(arguments)>(arguments)...) {
    // It is held for far less time than it takes to sleep and wake, so a thread that finds it taken spins first.
    *mutex_.native_handle() = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
  }

  // The result is a copy, even if `use` returns a reference.
  auto with(auto&& use) {
    const std::lock_guard lock(mutex_);
    return use(value_);
  }

  // For a caller that the lock's holder may be waiting for. False if the time ran out.
  bool try_with(Seconds limit, auto&& use) {
    const std::unique_lock lock(mutex_, std::chrono::system_clock::now() + limit);
    if (lock) use(value_);
    return lock.owns_lock();
  }

  // No thread may be inside while the process is copied. Neither of these gives access.
  void before_fork() { mutex_.lock(); }
  void after_fork() { mutex_.unlock(); }

 private:
  std::timed_mutex mutex_;
  Value value_;
};

// The process's one `Value`. It outlives static destructors, and a forked child finds it unlocked.
template <class Value>
Guarded<Value>& process_wide() {
  static auto* const guarded = [] {
    const auto release = [] { process_wide<Value>().after_fork(); };
    pthread_atfork([] { process_wide<Value>().before_fork(); }, release, release);
    return new Guarded<Value>;
  }();
  return *guarded;
}

}  // namespace gpucheck
