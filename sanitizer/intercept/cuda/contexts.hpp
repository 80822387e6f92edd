// The process's CUDA contexts, from the driver's start to the program's exit.
#pragma once

#include <pthread.h>

#include <map>
#include <mutex>
#include <vector>

#include "backend/cuda/context.hpp"
#include "intercept/the_engine.hpp"

namespace gpucheck::cuda {

class Contexts {
 public:
  // The first call loads the tracer, which must happen before the driver makes a context.
  static Contexts& get();

  // Null if this thread has no context.
  Context* current();
  Context* of_stream(CUstream stream);
  std::vector<Context*> all();

  // Call these around anything that may destroy `context`.
  void settle(Context& context);
  void destroyed(Context& context, const Stack* stack);

  // Reports a sticky error, once for each context. `stack` is null at exit.
  void failed(Context& context, CUresult status, const char* call, const Stack* stack);

  // Stops the tracer for good, or keeps it from starting: the driver serves either it or a profiler.
  static void make_way_for_profiler();

  bool exiting() const { return exiting_; }

 private:
  explicit Contexts(Engine& engine);
  Context* find_or_create(CUcontext handle);
  void start_background_work();
  static void at_exit();

  Engine& engine_;
  PatchApi* api_ = nullptr;
  pid_t process_;
  std::mutex mutex_;
  std::map<CUcontext, Context*> contexts_;
  std::once_flag background_started_;
  std::atomic<bool> exiting_{false};
};

// What the driver knows about an address.
std::optional<Allocation> driver_memory(Address address);

// Held by a hook that frees device memory, or that allocates it in stream order. The last look at all red zones waits
// for those and keeps others out, since it would otherwise write to memory that is gone or not yet there.
class MemoryChange {
 public:
  MemoryChange() {
    if (depth++ == 0) pthread_rwlock_rdlock(&gate);
  }
  ~MemoryChange() {
    if (--depth == 0) pthread_rwlock_unlock(&gate);
  }
  MemoryChange(const MemoryChange&) = delete;
  MemoryChange& operator=(const MemoryChange&) = delete;

 private:
  friend class Contexts;
  static inline constinit thread_local int depth = 0;
  static inline constinit pthread_rwlock_t gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
};

}  // namespace gpucheck::cuda
