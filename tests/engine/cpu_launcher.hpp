// Runs stand-ins for kernels on the CPU, through the same access check that traces real ones.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <source_location>

#include "core/trace_access.hpp"
#include "watch/launch.hpp"

namespace engine_tests {

using namespace gpucheck;

// A kernel's view of memory. Each source line is one instruction.
class Memory {
 public:
  struct Fault {};

  Memory(const Extent& mapped, TraceData* trace) : mapped_(mapped), trace_(trace) {}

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

 private:
  void touch(const trace::Access& access) {
    if (trace_ != nullptr) trace::check_access(*trace_, access);
    if (access.address - mapped_.address >= mapped_.bytes()) throw Fault{};
  }

  Extent mapped_;
  TraceData* trace_;
};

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

  std::shared_ptr<TraceTicket> run_traced(std::span<const TraceRegion> given) override {
    std::vector<TraceRegion> regions(given.begin(), given.end());
    std::array<TraceHit, kTraceSlots> hits{};
    TraceData data{tags_, regions.data(), hits.data(), static_cast<uint32_t>(regions.size())};
    for (TraceHit& hit : data.hits) hit.lowest = UINT64_MAX;

    const auto ticket = std::make_shared<Trace>();
    ticket->finished = runs_to_end(&data);
    for (size_t slot = 0; slot < kTraceSlots; ++slot) {
      if (hits[slot].order == 0) continue;
      TraceHit& hit = ticket->trace.hits.emplace_back(hits[slot]);
      hit.lowest = ticket->finished ? data.hits[slot].lowest : hit.address;
      hit.highest = ticket->finished ? data.hits[slot].highest : hit.address;
    }
    std::ranges::sort(ticket->trace.hits, {}, &TraceHit::order);
    if (ticket->finished) {
      ticket->trace.regions = regions;
      ticket->trace.evidence = data.evidence;
    }
    return ticket;
  }

  int runs = 0;

 private:
  struct Trace : TraceTicket {
    bool ready() const override { return finished; }
    bool wait(Seconds /*limit*/) override { return finished; }
    TraceResult result() const override { return trace; }
    KernelPlace locate(uint64_t /*pc*/) const override { return {"kernel"}; }

    bool finished = false;
    TraceResult trace;
  };

  bool runs_to_end(TraceData* trace) {
    ++runs;
    try {
      Memory memory(mapped_, trace);
      kernel_(memory);
      return true;
    } catch (const Memory::Fault&) {
      return false;
    }
  }

  Kernel kernel_;
  Extent mapped_;
  Tags tags_;
  bool traceable_;
};

}  // namespace engine_tests
