#include "backend/cuda/tracer.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "backend/cuda/context_scope.hpp"
#include "backend/cuda/job_runner.hpp"
#include "backend/cuda/waiting.hpp"
#include "engine/base/cubin.hpp"
#include "engine/probes/trace_tensor.hpp"

namespace gpucheck::cuda {
namespace {

using HeapUse = cubin::MemoryUse::Heap;
using StackUse = cubin::MemoryUse::Stack;

constexpr std::chrono::milliseconds kGateLimit{200};  // its holder may be stuck behind a full queue
constexpr const char* kBusyNote =
    "Some launches were not traced, because the device stayed busy with earlier work or a stream was being captured.";

bool knows_layout_of_tensor_maps(CUdeviceptr address) {
  constexpr std::array<cuuint64_t, 3> kSizes = {100, 50, 9};
  constexpr std::array<cuuint64_t, 2> kStrides = {512, 1ULL << 37};
  constexpr std::array<cuuint32_t, 3> kTile = {16, 8, 2};
  constexpr std::array<cuuint32_t, 3> kSteps = {1, 3, 1};
  CUtensorMap encoded{};
  if (driver().cuTensorMapEncodeTiled(&encoded, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 3, pointer_to(address), kSizes.data(),
                                      kStrides.data(), kTile.data(), kSteps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                                      CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE,
                                      CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) != CUDA_SUCCESS) {
    return false;
  }
  trace::TensorMap map{};
  std::memcpy(&map, &encoded, sizeof map);
  bool agrees = map.address() == address && map.rank() == 3 && map.element_bytes() == 2 && !map.is_interleaved();
  for (uint32_t axis = 0; axis < 3; ++axis) {
    agrees &= map.size(axis) == static_cast<int64_t>(kSizes[axis]) && map.tile(axis) == kTile[axis] &&
              map.step(axis) == kSteps[axis] && (axis == 0 || map.stride(axis) == kStrides[axis - 1]);
  }
  return agrees;
}

}  // namespace

// It lives under the gate.
class Tracer::Split : public SplitLaunch {
 public:
  Split(const Shape& shape, Tracer& tracer, Kernel& kernel, const std::function<bool()>& launch)
      : SplitLaunch(shape), tracer_(tracer), kernel_(kernel), launch_(launch) {}

  bool finish(TraceBuffers::Loaded& tables) {
    tables_ = &tables;
    return launch_the_rest();
  }

 private:
  // The context was idle and the kernel waits for nothing, so only an endless loop uses all of this.
  static constexpr Seconds kLongestSample{10};

  Sample wait_for_sample() override {
    tables_->download();
    const TraceData* data = tables_->wait(kLongestSample);
    return data != nullptr ? Sample{&data->work, tables_->regions()} : Sample{};
  }

  bool stop_tracing() override {
    if (captures != 0 || !tracer_.wait_until_idle_()) return false;
    tracer_.miss_heap_calls(std::array{&kernel_});
    const Patches all = tracer_.patched_[module_].patches;
    if (tracer_.patch(module_, {.accesses = false, .entries = true})) return true;
    tracer_.patch(module_, all);
    return false;
  }

  void launch(uint32_t from_rank, uint32_t until_rank) override {
    tables_->choose_blocks(from_rank, until_rank);
    // Without the patch, the sample would run twice.
    if (tracer_.patched_.contains(module_) && tracer_.api_->launch_with(tables_->data(), launch_)) return;
    // A fault in the sample has ended the context, which the program will hear of.
    if (is_sticky(driver().cuStreamQuery(tables_->stream()))) return;
    tracer_.engine_.reporter.count(Counter::calls_unchecked);
    tracer_.engine_.reporter.note(
        "Part of a split launch failed, so its results are incomplete. --trace=all splits none.");
  }

  Tracer& tracer_;
  Kernel& kernel_;
  CUmodule module_ = kernel_.module;
  const std::function<bool()>& launch_;
  TraceBuffers::Loaded* tables_ = nullptr;
};

Tracer::Tracer(PatchApi* api, CUcontext context, Engine& engine, Journal& journal,
               std::function<bool()> wait_until_idle)
    : api_(api), context_(context), engine_(engine), journal_(journal), wait_until_idle_(std::move(wait_until_idle)) {
  if (api_ == nullptr || api_->add_patches(context)) return;
  api_ = nullptr;
  journal.tracer(false, "NVIDIA's Sanitizer API refused this device, or was loaded after its context was made");
}

void Tracer::learn_abilities(KernelTable& kernels, CUstream stream, CUdeviceptr scratch) {
  if (api_ == nullptr) return;
  abilities_.reads_tensor_maps = knows_layout_of_tensor_maps(scratch);

  CUfunction function = nullptr;
  if (load_own_kernel("gpucheck_zero_fill", function) != CUDA_SUCCESS) return;
  uint32_t bytes = 4;
  const TraceRegion source{scratch, scratch + bytes, scratch + kChunkBytes};
  std::array<void*, 2> arguments{&scratch, &bytes};
  abilities_.knows_zero_fill = true;
  const auto ticket =
      captures != 0 ? nullptr : trace(stream, std::array{&kernels.find(function)}, {{&source, 1}}, false, [&] {
        return driver().cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, arguments.data(), nullptr) ==
               CUDA_SUCCESS;
      });
  abilities_.knows_zero_fill =
      ticket && engine_.lock_free.waits.wait_for(*ticket) && ticket->result().regions[0].chunks_read != 0;
  const std::unique_lock gate(gate_);
  try_unpatch_all_under_gate();
}

bool Tracer::can_trace(const Kernel& kernel) const {
  return api_ != nullptr && kernel.module != nullptr && !kernel.untraceable && !tracing_stopped;
}

cubin::Flow Tracer::flow_of(Kernel& kernel) const {
  std::call_once(kernel.read_flow, [&] {
    if (const auto module = api_ != nullptr ? api_->module(kernel.module) : nullptr)
      kernel.flow = module->flows.of(kernel.name);
  });
  return kernel.flow;
}

FlagUse Tracer::flag_use_of(Kernel& kernel) const {
  if (kernel.kind == KernelKind::collective || kernel.kind == KernelKind::exchange) return {};
  if (keeps_flags_to_itself(kernel.name)) return {false, false};
  const cubin::Flow flow = flow_of(kernel);
  return {flow.may_wait || flow.may_acquire, flow.may_signal_host};
}

// With release 13.0, patches of shared or local memory often crash a correct kernel that reaches global memory through
// a generic pointer. Only 13.5 is known to be sound. Any kernel of the module may have to run with the patches on.
bool Tracer::can_patch_other_spaces(const Kernel& kernel) const {
  const auto module = api_ != nullptr && !abilities_.knows_zero_fill ? api_->module(kernel.module) : nullptr;
  return !module || !module->memory_uses.has_generic_accesses();
}

InsideShape Tracer::inside_of(const Kernel& kernel, const Geometry& geometry) const {
  const auto module = api_ != nullptr ? api_->module(kernel.module) : nullptr;
  cubin::Inside code = module ? module->insides.of(kernel.name) : cubin::Inside{};
  // Release 13.0 shows no order for such an arrival. Only 13.5 is known to.
  code.is_modelled &= !code.arrives || abilities_.knows_zero_fill;
  code.is_modelled &= !geometry.has_clusters && !kernel.needs_clusters && can_patch_other_spaces(kernel);
  int static_bytes = 0;
  driver().cuFuncGetAttribute(&static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel.function);
  code.end = std::max(code.end, code.begin + static_bytes);
  return {code, geometry.grid, geometry.block, geometry.shared_bytes, &kernel};
}

const cubin::MemoryUse& Tracer::memory_use_of(Kernel& kernel) const {
  std::call_once(kernel.read_memory_use, [&] {
    if (const auto module = api_ != nullptr ? api_->module(kernel.module) : nullptr)
      kernel.memory_use = module->memory_uses.of(kernel.name);
  });
  return kernel.memory_use;
}

void Tracer::miss_heap_calls(std::span<Kernel* const> kernels) {
  const auto calls_heap = [this](Kernel* kernel) { return memory_use_of(*kernel).heap != HeapUse::none; };
  if (heap_is_imported.load(std::memory_order_relaxed) && std::ranges::any_of(kernels, calls_heap)) heap_.miss();
}

bool Tracer::needs_patch(Kernel& kernel, Patches patches) const {
  const auto known = patched_.find(kernel.module);
  if (known == patched_.end() || !known->second.patches.includes(patches)) return true;
  // A kernel that is loaded into a patched module does not get all of its patches.
  if (!kernel.was_traced && (patches.local || patches.heap || patches.entries)) return true;
  return known->second.patches.local && memory_use_of(kernel).stack == StackUse::spills;
}

LocalBounds Tracer::local_bounds_of(Kernel& kernel) const {
  const std::optional<uint32_t> frame = memory_use_of(kernel).frame;
  const auto code = api_->code_range(kernel.module, kernel.name);
  return frame && code ? LocalBounds{code->begin, code->bytes, *frame} : LocalBounds{};
}

void Tracer::measure_stack_top(TraceBuffers::Loaded& tables) {
  void* top = &static_cast<TraceData*>(tables.data())->settings.local.top;
  std::array<void*, 1> arguments{&top};
  const ContextScope scope(context_, tables.stream());
  // The first time, the module has just been patched, so the context is idle.
  if (!stack_top_kernel_) load_own_kernel("gpucheck_stack_top", stack_top_kernel_.emplace());
  if (driver().cuLaunchKernel(*stack_top_kernel_, 1, 1, 1, 1, 1, 1, 0, tables.stream(), arguments.data(), nullptr) !=
      CUDA_SUCCESS)
    engine_.reporter.note("Local memory was not checked, since the top of the stack could not be measured.", false);
}

std::shared_ptr<TraceTicket> Tracer::trace(CUstream stream, std::span<Kernel* const> kernels,
                                           const TraceRequest& request, bool alone,
                                           const std::function<bool()>& launch) {
  const std::unique_lock gate(gate_, kGateLimit);
  if (tracing_stopped) return nullptr;
  Patches patches = request.patches;
  // The host will wait for the sample, so nothing may be ahead of that. A launch that is not split may need no wait.
  patches.entries = gate && captures == 0 && request.split && wait_until_idle_();
  patches.inside &= gate && has_inside_patches_ != false;
  patches.local = patches.local && memory_use_of(*kernels[0]).stack == StackUse::indexes;
  if (patches.local && !can_patch_other_spaces(*kernels[0])) {
    patches.local = false;
    engine_.reporter.note("Local memory was not checked beside generic pointers. That takes Sanitizer API 13.5.",
                          false);
  }
  patches.staging &=
      std::ranges::all_of(kernels, [this](const Kernel* kernel) { return can_patch_other_spaces(*kernel); });
  // The patches of malloc and free have been tried only with release 13.5.
  const bool can_follow_heap = abilities_.knows_zero_fill && gate && captures == 0;
  // Whoever's kernel it is, one missed malloc would spoil the table. A graph is launched alone, and is not followed.
  const bool calls_heap = can_follow_heap && !alone && memory_use_of(*kernels[0]).heap == HeapUse::calls &&
                          heap_.begin(stream, wait_until_idle_);
  if (gate && !calls_heap) miss_heap_calls(kernels);
  patches.heap = calls_heap || (patches.heap && heap_.ledger.is_current());
  // A graph's libraries are spared the patches that only its watched kernels need.
  const auto patches_of = [&](const Kernel* kernel) {
    Patches own = patches;
    own.inside &= std::ranges::any_of(
        request.watches, [&](const InsideWatch& watch) { return kernel_of(watch.shape).module == kernel->module; });
    return own;
  };
  const auto needs_patch = [&](Kernel* kernel) { return this->needs_patch(*kernel, patches_of(kernel)); };
  if (!gate || captures != 0 ||
      (!patches.entries && (alone || std::ranges::any_of(kernels, needs_patch)) && !wait_until_idle_())) {
    engine_.reporter.note(kBusyNote);
    return nullptr;
  }
  // No module can have had them yet, so the context is idle.
  if (patches.inside && !has_inside_patches_) has_inside_patches_ = patches.inside = api_->add_inside_patches(context_);
  for (Kernel* kernel : kernels) {
    if (needs_patch(kernel) && !patch(kernel->module, patches_of(kernel))) {
      kernel->untraceable = true;
      engine_.reporter.note("Some kernels could not be patched, and were not traced.");
      return nullptr;
    }
    patched_[kernel->module].stays_on = request.is_light;
  }
  TraceSettings settings = abilities_;
  settings.is_cast = request.is_cast;
  settings.counts_work = request.counts_work;
  settings.records_footprints = request.records_footprints;
  settings.tells_grids_apart = request.tells_grids_apart;
  settings.may_widen_unmarked = std::ranges::any_of(kernels, [this](const Kernel* kernel) {
    const std::shared_ptr<LoadedModule> module = api_->module(kernel->module);
    return !module || !module->marks_unused_lanes;
  });
  settings.spots = request.spots;
  settings.reads_tensor_maps &= patches.tiles;
  if (patches.heap) settings.heap = heap_.view();
  if (patches.local) settings.local = local_bounds_of(*kernels[0]);
  std::optional<Split> split;
  if (patches.entries) split.emplace(*request.split, *this, *kernels[0], launch);
  bool is_partial = false;
  const auto watches = request.watches.first(patches.inside ? request.watches.size() : 0);
  const auto launch_all = [&](TraceBuffers::Loaded& tables) {
    if (patches.local) measure_stack_top(tables);
    if (!api_->launch_with(tables.data(), launch)) return false;
    is_partial = split && split->finish(tables);
    if (calls_heap) heap_.ledger.count_launch(), tables.download_heap_counts(settings.heap.table);
    return true;
  };
  auto ticket = buffers_.run(stream, request.regions, settings, split ? split->sample() : BlockChoice{}, watches,
                             {*api_, journal_, kernels}, launch_all);
  if (ticket) ticket->is_partial = is_partial;
  if (ticket) ticket->lacks_staging = request.patches.staging && !patches.staging;
  if (ticket && patches.heap) ticket->heap = &heap_.ledger;
  return ticket;
}

bool Tracer::patch(CUmodule module, Patches patches) {
  const std::shared_ptr<LoadedModule> loaded = api_->module(module);
  // Release 13.5 gives a kernel that is loaded later the patches that its module once had, and then takes no others.
  if (patched_.erase(module) != 0 || (loaded && loaded->was_patched)) api_->unpatch(module);
  if (!loaded || loaded->context != context_ || !api_->patch(module, patches)) return false;
  patched_[module] = {patches};
  loaded->was_patched = true;
  return true;
}

void Tracer::unpatch_all() {
  for (const auto& [module, patches] : std::exchange(patched_, {})) api_->unpatch(module);
}

// Having waited, it takes off all others too that will be in the way.
void Tracer::try_unpatch(CUmodule module) {
  const std::unique_lock gate(gate_, engine_.lock_free.waits.is_spent() ? std::chrono::milliseconds(0) : kGateLimit);
  if (!gate || !patched_.contains(module) || captures != 0 || !wait_until_idle_()) return;
  std::erase_if(patched_, [&](const auto& each) {
    const bool comes_off = each.first == module || !each.second.stays_on;
    if (comes_off) api_->unpatch(each.first);
    return comes_off;
  });
}

void Tracer::try_unpatch_all_under_gate() {
  if (!patched_.empty() && captures == 0 && wait_until_idle_()) unpatch_all();
}

bool Tracer::run(Kernel& kernel, bool is_light, const std::function<bool()>& launch) {
  CUmodule module = kernel.module;
  const auto run_idle = [&] { return api_->launch_with(pointer_to(kNoTraceData), launch); };
  {
    const std::shared_lock gate(gate_);
    miss_heap_calls(std::array{&kernel});
    if (!patched_.contains(module)) return launch();
    if (is_light) return run_idle();
  }
  try_unpatch(module);
  const std::shared_lock gate(gate_);
  miss_heap_calls(std::array{&kernel});
  return patched_.contains(module) ? run_idle() : launch();
}

std::shared_lock<Tracer::Gate> Tracer::admit_graph(const std::vector<Kernel*>* kernels) {
  const auto is_patched = [this](const Kernel* kernel) { return patched_.contains(kernel->module); };
  for (std::shared_lock gate(gate_);; gate.lock()) {
    if (kernels != nullptr) miss_heap_calls(*kernels);
    if (heap_is_imported && (kernels == nullptr || tracing_stopped)) heap_.miss();
    if (patched_.empty() || (kernels != nullptr && std::ranges::none_of(*kernels, is_patched))) return gate;
    gate.unlock();
    // The one wait without a limit: to go on would kill the context.
    const std::unique_lock exclusive(gate_);
    unpatch_all();
  }
}

bool Tracer::launch_if_patched(const std::vector<Kernel*>& kernels, const std::function<bool()>& launch) {
  const auto are_on = [&] {
    return !patched_.empty() &&
           std::ranges::any_of(kernels, [this](const Kernel* kernel) { return patched_.contains(kernel->module); });
  };
  if (const std::shared_lock gate(gate_); !are_on()) return false;
  const std::unique_lock gate(gate_);
  miss_heap_calls(kernels);
  try_unpatch_all_under_gate();
  return are_on() && api_->launch_with(pointer_to(kNoTraceData), launch);
}

std::unique_lock<Tracer::Gate> Tracer::exclude_tracing() {
  std::unique_lock gate(gate_, 2 * std::chrono::duration_cast<std::chrono::milliseconds>(WaitLimit::kLongest));
  if (gate) try_unpatch_all_under_gate();
  return gate;
}

void Tracer::stop() {
  const std::unique_lock gate(gate_);
  if (heap_is_imported) heap_.miss();
  unpatch_all();
}

void Tracer::forget_unloaded() {
  const std::unique_lock gate(gate_);
  std::erase_if(patched_, [this](const auto& patched) { return !api_->module(patched.first); });
}

}  // namespace gpucheck::cuda
