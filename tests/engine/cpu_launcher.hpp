// Runs stand-ins for kernels on the CPU, through the same access check that traces real ones.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <source_location>

#include "cpu_heap.hpp"
#include "engine/probes/launch.hpp"
#include "engine/probes/trace_blocks.hpp"
#include "engine/probes/trace_heap.hpp"
#include "engine/probes/trace_local.hpp"
#include "engine/probes/trace_tensor.hpp"
#include "inside_tables.hpp"

namespace engine_tests {

using namespace gpucheck;

// A kernel's view of memory. Each source line is one instruction.
class Memory {
 public:
  struct Fault {};

  Memory(const Extent& mapped, TraceData* trace, bool follows_staging)
      : mapped_(mapped), trace_(trace), follows_staging_(follows_staging) {}

  template <class T>
  T load(const T* from, std::source_location where = std::source_location::current()) {
    touch({where.line() * 16, address_of(from), sizeof(T), true, false, nullptr});
    T value;
    std::memcpy(&value, from, sizeof value);
    return value;
  }

  template <class T>
  void store(T* to, const T& value, std::source_location where = std::source_location::current()) {
    touch({where.line() * 16, address_of(to), sizeof(T), false, true, &value});
    std::memcpy(to, &value, sizeof value);
  }

  void atomic_add(int* to, int value, std::source_location where = std::source_location::current()) {
    touch({where.line() * 16, address_of(to), sizeof(int), true, true, nullptr});
    *to += value;
  }

  template <class T>
  void stage(const T& value) {
    if (follows_staging_) trace::note_staged_value(*trace_, &value, sizeof value);
  }

  void load_tile(const trace::TensorMap& map, const std::vector<int32_t>& corner) {
    if (trace_ != nullptr && trace_->settings.reads_tensor_maps)
      trace::check_tensor_load(*trace_, 16, map, corner.data(), corner.size());
  }

  void touch(const trace::Access& access) {
    if (trace_ != nullptr) trace::check_access(*trace_, access);
    if (access.address - mapped_.address >= mapped_.bytes()) throw Fault{};
  }

  void allocated(Address block, uint64_t bytes, std::source_location where = std::source_location::current()) {
    if (is_traced()) trace::Heap(*trace_).allocated(where.line() * 16, block, bytes);
  }

  void freeing(Address block, std::source_location where = std::source_location::current()) {
    if (is_traced()) trace::Heap(*trace_).freeing(where.line() * 16, block);
  }

  void use_heap(Address address, uint32_t size, bool is_atomic = false,
                std::source_location where = std::source_location::current()) {
    if (is_traced()) trace::Heap(*trace_).check({where.line() * 16, address, size, true, is_atomic, nullptr});
  }

  void use_stack(uint64_t pc, uint32_t offset) {
    if (is_traced()) trace::check_local(*trace_, {pc, offset, sizeof(float), true, false, nullptr});
  }

  bool is_traced() const { return trace_ != nullptr; }
  void count_accesses(uint64_t accesses) {
    if (is_traced()) trace_->work.counters[1].accesses += accesses;
  }

  uint32_t block = 0;
  std::span<InsideTables> insides;  // for each kernel whose blocks may be watched

 private:
  Extent mapped_;
  TraceData* trace_;
  bool follows_staging_;
};

// Instructions from here on are those of another kernel, as in a graph.
constexpr uint64_t kSecondKernel = 1 << 30;

using Kernel = std::function<void(Memory&)>;

class CpuLauncher : public Launcher {
 public:
  CpuLauncher(Kernel kernel, const Extent& mapped, const Tags& tags, bool traceable)
      : kernel_(std::move(kernel)), mapped_(mapped), tags_(tags), traceable_(traceable) {}

  bool can_trace() override { return traceable_; }

  // As on a GPU, a launch succeeds even if its kernel then faults.
  bool run() override {
    runs_to_end(nullptr);
    return true;
  }

  bool run_light() override { return kept_patches = run(); }
  bool can_split() override { return blocks != 0; }
  bool has_loop() override { return loops; }
  FlagUse flag_use() override { return flags; }
  bool can_stage() const override { return has_shared_memory; }
  std::vector<InsideShape> insides() override { return inside_shapes; }
  const KernelTypes& types() override { return known_types; }

  std::shared_ptr<TraceTicket> run_traced(const TraceRequest& request) override {
    std::vector<TraceRegion> regions(request.regions.begin(), request.regions.end());
    std::vector<TraceHit> hits(kTraceSlots);
    const auto data = std::make_unique<TraceData>();
    data->tags = tags_;
    data->regions = regions.data();
    data->hits = hits.data();
    data->region_count = static_cast<uint32_t>(regions.size());
    data->settings = {.is_cast = request.is_cast,
                      .reads_tensor_maps = request.patches.tiles,
                      .counts_work = request.counts_work,
                      .records_footprints = request.records_footprints,
                      .tells_grids_apart = request.tells_grids_apart,
                      .spots = request.spots,
                      .heap = heap != nullptr ? heap->watch() : HeapView{},
                      .local = request.patches.local ? local : LocalBounds{}};

    for (const InsideWatch& watch : request.watches) tables_.emplace_back(watch.layout);
    const auto ticket = std::make_shared<Trace>();
    ticket->uses = load_uses;
    if (request.split) {
      ticket->is_partial = Split(*this, *request.split, *data).run();
      ticket->finished = true;
    } else {
      ticket->finished = runs_to_end(data.get(), request.patches.staging);
    }
    ticket->trace = read_trace(*data, regions.data(), hits, ticket->finished);
    for (const InsideTables& tables : tables_) ticket->trace.insides.push_back(read_inside(*tables.answer));
    if (heap != nullptr) {
      heap->ledger.count_launch();
      ticket->heap = &heap->ledger;
      ticket->trace.heap = std::make_shared<HeapCounts>(data->settings.heap.table->counts);
    }
    return ticket;
  }

  int runs = 0;
  bool has_entry_patch = true;
  bool has_shared_memory = false;
  bool loops = true;
  FlagUse flags{false, false};
  KernelTypes known_types;
  std::vector<InsideShape> inside_shapes;
  cubin::Uses load_uses = cubin::kAllComputed;
  CpuHeap* heap = nullptr;
  LocalBounds local{};
  bool kept_patches = false;
  uint32_t blocks = 0;  // if it is set, the kernel is the work of one block

 private:
  struct Trace : TraceTicket {
    bool ready() const override { return finished; }
    bool wait(Seconds /*limit*/) override { return finished; }
    TraceResult result() const override { return trace; }
    KernelPlace locate(uint64_t pc) const override {
      return {.name = pc < kSecondKernel ? "kernel" : "second", .offset = pc};
    }
    cubin::Uses uses_of_load(uint64_t /*pc*/) const override { return uses; }

    bool finished = false;
    TraceResult trace;
    cubin::Uses uses{};
  };

  class Split : public SplitLaunch {
   public:
    Split(CpuLauncher& launcher, const Shape& shape, TraceData& data)
        : SplitLaunch(shape), launcher_(launcher), data_(data) {}

    bool run() {
      ++launcher_.runs;
      data_.choice = sample();
      launch(0, sample().until);
      return launch_the_rest();
    }

   private:
    Sample wait_for_sample() override { return {&data_.work, {data_.regions, data_.region_count}}; }
    bool stop_tracing() override { return std::exchange(traces_, false); }
    void launch(uint32_t from_rank, uint32_t until_rank) override {
      data_.choice.from = from_rank, data_.choice.until = until_rank;
      Memory memory(launcher_.mapped_, traces_ ? &data_ : nullptr, false);
      if (traces_) memory.insides = launcher_.tables_;
      for (; memory.block < launcher_.blocks; ++memory.block) {
        if (!launcher_.has_entry_patch || trace::runs_now(data_, {memory.block, 0, 0}, {launcher_.blocks, 1, 1}, true))
          launcher_.kernel_(memory);
      }
    }

    CpuLauncher& launcher_;
    TraceData& data_;
    bool traces_ = true;
  };

  bool runs_to_end(TraceData* trace, bool follows_staging = false) {
    ++runs;
    try {
      Memory memory(mapped_, trace, follows_staging);
      memory.insides = tables_;
      for (; memory.block < std::max(blocks, 1U); ++memory.block) kernel_(memory);
      return true;
    } catch (const Memory::Fault&) {
      return false;
    }
  }

  Kernel kernel_;
  Extent mapped_;
  Tags tags_;
  bool traceable_;
  std::vector<InsideTables> tables_;
};

}  // namespace engine_tests
