// The process's CUDA contexts, from the driver's start to the program's exit.
#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "cuda/context.hpp"
#include "interpose/engine.hpp"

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
  void destroyed(Context& context);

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

inline bool is_default_stream(CUstream stream) {
  return stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

}  // namespace gpucheck::cuda
