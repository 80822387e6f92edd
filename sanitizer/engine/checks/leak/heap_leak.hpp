// Blocks that kernels took from the device's heap and never freed.
#pragma once

#include <map>

#include "engine/checks/checker.hpp"

namespace gpucheck {

struct HeapLeak : Checker {
  struct Site {
    HeapSite counts;
    const Stack* stack;
    uint64_t launch;
    KernelPlace kernel;
  };
  struct Heap {
    std::map<uint64_t, Site> sites;
    const Backend* device = nullptr;
    uint64_t launches = 0;
    bool has_gaps = false;
  };

  void on(const HeapCounted& counted) {
    Heap& heap = heaps[&counted.ledger];
    heap.device = counted.device;
    ++heap.launches;
    heap.has_gaps |= counted.counts.has_gaps != 0 || counted.counts.is_given_up != 0;
    for (const HeapSite& now : counted.counts.sites) {
      if (now.pc == 0 || now.made == 0) continue;
      if (!heap.sites.contains(now.pc))
        heap.sites[now.pc] = {now, counted.stack, counted.launch, counted.ticket.locate(now.pc)};
      // Launches on several streams are not read in the order in which they ended.
      HeapSite& known = heap.sites[now.pc].counts;
      if (now.made + now.freed >= known.made + known.freed) known = now;
    }
  }

  void on(const DeviceSettled&) { launches_before_exit = reporter.launches(); }

  void on(const ProgramEnds& end) {
    // The destructor of a static variable may launch a kernel when nothing is watched any more.
    if (end.status != 0 || reporter.launches() != launches_before_exit) return;
    for (const auto& [ledger, heap] : std::exchange(heaps, {})) {
      if (heap.has_gaps || !ledger->knows_all_blocks() || heap.launches != ledger->launches()) continue;
      for (const auto& [pc, site] : heap.sites) {
        if (site.counts.made > site.counts.freed) tell(site);
      }
    }
  }

  void tell(const Site& site) const {
    const uint64_t blocks = site.counts.made - site.counts.freed;
    Finding found = finding(site.stack,
                            fmt::format("{} in {} of the device's heap from here were never freed",
                                        count_of(site.counts.live_bytes, "byte"), count_of(blocks, "block")),
                            "free or delete each block in a kernel. It outlasts its launch, and cudaFree cannot.");
    found.kernel = site.kernel;
    found.launch = site.launch;
    found.variant = fmt::format("{} {}", site.kernel.function, site.kernel.offset);
    found.occurrences = blocks;
    if (site.counts.made == 1) {
      found.severity = Severity::advice;
      found.notes.emplace_back("It is the only block from here, so it may be meant to last.");
    }
    reporter.report(std::move(found));
  }

  // A program may leave its blocks for a reset to free, and a mistaken free is told as such.
  void on(const ContextEnding& end) {
    std::erase_if(heaps, [&](const auto& each) { return each.second.device == &end.device; });
  }
  void on(const Forked&) { heaps.clear(); }
  void on(const KernelFault& fault) {
    if (fault.fault == Fault::heap_free) heaps[fault.heap].has_gaps = true;
  }

  std::map<const HeapLedger*, Heap> heaps;
  uint64_t launches_before_exit = 0;
};

}  // namespace gpucheck
