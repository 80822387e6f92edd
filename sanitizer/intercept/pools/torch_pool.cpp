// The tensors in PyTorch's caching allocator.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>

#include "engine/base/hook_scope.hpp"
#include "intercept/cuda/queues.hpp"
#include "intercept/pools/pool_adapter.hpp"
#include "intercept/pools/symbol_table.hpp"
#include "intercept/the_engine.hpp"

namespace gpucheck::python {
namespace {

// The allocator's virtual table changes with each release, so the function is found by name.
constexpr std::string_view kNativeNamespace = "_ZN3c104cuda20CUDACachingAllocator6Native";
constexpr std::string_view kAllocator = "9allocatorE";
constexpr std::string_view kStaticAllocator = "L9allocatorE";
constexpr std::string_view kAttach = "22NativeCachingAllocator27attachAllocatorTraceTrackerESt8function";

// The releases whose TraceEntry starts like the one below.
constexpr auto kKnownVersions =
    std::to_array<std::string_view>({"2.8.", "2.9.", "2.10.", "2.11.", "2.12.", "2.13.", "2.14.", "2.15.", "2.16."});

struct TraceEntry {
  enum class Action : int { allocated = 0, free_completed = 2, out_of_memory = 8 };

  Action action;
  int8_t device;
  Address address;
  std::array<void*, 2> context;
  void* stream;
  uint64_t bytes;
  std::array<uint64_t, 2> private_pool;
};

// std::function has one layout in every libstdc++, and carries its own code, so PyTorch's copy of the library can use
// it.
using Tracker = std::function<void(const TraceEntry&)>;

// It runs under the allocator's lock, so it must not take the GIL or throw.
void track(const TraceEntry& entry) {
  using enum TraceEntry::Action;
  const HookScope scope;
  if (entry.action == free_completed) return PoolAdapter::freed(entry.address);
  if (entry.action == out_of_memory) return PoolAdapter::refused(entry.bytes, cuda::queue_for(entry.stream).backend);
  if (entry.action != allocated) return;
  if (entry.private_pool != std::array<uint64_t, 2>{}) {
    // A graph's pool "allocates" blocks that hold live data, and its replays use freed ones.
    PoolAdapter::allocated({entry.address, entry.bytes}, {}, false);
    return the_engine().reporter.note(
        "Tensors in PyTorch's private pools, such as those of CUDA graphs, were not checked.");
  }
  Queue queue = cuda::queue_for(entry.stream);
  // The thread of the backward pass allocates before it has made a context current.
  if (queue.backend == nullptr) {
    const auto owner = [&](const Model& model) {
      const AllocationPtr pool = model.allocations.find_outer(entry.address);
      return pool ? pool->backend : nullptr;
    };
    queue = cuda::queue_for(entry.stream, the_engine().look(owner));
  }
  PoolAdapter::allocated({entry.address, entry.bytes}, queue);
}

std::string version_of(const Module& library) {
  std::ifstream file(std::filesystem::path(library.path).parent_path().parent_path() / "version.py");
  for (std::string line; std::getline(file, line);) {
    const size_t first = line.find_first_of("'\"") + 1;
    if (line.starts_with("__version__")) return line.substr(first, line.find_first_of("'\"", first) - first);
  }
  return "of an unknown version";
}

// When the library first asks the driver for memory, its allocators exist, and hold no tensor yet.
void watch_torch_pool(const Module& c10_cuda) {
  // No thread may wait here for another, since each holds the lock of its own device's allocator.
  static constinit std::atomic<bool> seen{false};
  if (seen.exchange(true)) return;
  const auto symbols = symbols_in(c10_cuda.path, kNativeNamespace);
  const auto find = [&](std::string_view name) -> Address {
    const std::string wanted = fmt::format("{}{}", kNativeNamespace, name);
    const auto symbol = symbols.lower_bound(wanted);
    return symbol != symbols.end() && symbol->first.starts_with(wanted) ? c10_cuda.load_bias + symbol->second : 0;
  };
  const std::string version = version_of(c10_cuda);
  const bool is_known =
      std::ranges::any_of(kKnownVersions, [&](std::string_view known) { return version.starts_with(known); });
  const Address allocator = std::max(find(kAllocator), find(kStaticAllocator));
  const Address attach = find(kAttach);
  if (!is_known || allocator == 0 || attach == 0) {
    the_engine().reporter.note(
        fmt::format("PyTorch's caching allocator was checked as whole blocks, not tensor by tensor: gpucheck cannot "
                    "see into {}PyTorch "
                    "{}. With PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync it sees each tensor of any version.",
                    is_known ? "this stripped build of " : "", version));
    return;
  }
  // Under another backend this allocator has no devices, and the call does nothing.
  pointer_to<void(Address, Tracker)>(attach)(allocator,
                                             [](const TraceEntry& entry) { shielded([&] { track(entry); }); });
}

}  // namespace
}  // namespace gpucheck::python

const gpucheck::PoolAdapter gpucheck::kTorchPool{"/libc10_cuda.so", python::watch_torch_pool};
