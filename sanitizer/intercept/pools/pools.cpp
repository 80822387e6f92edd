#include "intercept/pools/pools.hpp"

#include <fmt/core.h>

#include <array>
#include <utility>

#include "intercept/pools/cupy_pool.hpp"
#include "intercept/pools/torch_pool.hpp"

namespace gpucheck::python {
namespace {

struct ClosedPool {
  std::string_view path_part;
  std::string_view owner;
};

constexpr auto kClosedPools = std::to_array<ClosedPool>({
    {"/jax_plugins/", "JAX"},
    {"/jaxlib/", "JAX"},
    {"/libtensorflow", "TensorFlow"},
    {"/libonnxruntime", "ONNX Runtime"},
    {"/librmm", "RMM"},
});

void note_closed(Session& session, std::string_view owner) {
  session.reporter.note(fmt::format(
      "The memory pool of {} was checked as whole blocks, not array by array: gpucheck cannot see into it.", owner));
}

}  // namespace

void look_into_pool(Watches& watches, const Stack& stack) {
  static thread_local const Module* latest_caller = nullptr;
  if (stack.caller == nullptr || std::exchange(latest_caller, stack.caller) == stack.caller) return;
  const auto is_from = [&](std::string_view part) { return stack.caller->path.find(part) != std::string::npos; };
  if (is_from("/libc10_cuda.so")) {
    // No thread may wait here for another, since each holds the lock of its own device's allocator.
    static constinit std::atomic<bool> seen{false};
    if (!seen.exchange(true)) watch_torch_pool(watches, *stack.caller);
  } else if (is_from("/cupy_backends/") && !cupy_pools_are_watched()) {
    note_closed(watches.session, "this version of CuPy");
  }
  for (const auto& [path_part, owner] : kClosedPools) {
    if (is_from(path_part)) note_closed(watches.session, owner);
  }
}

}  // namespace gpucheck::python
