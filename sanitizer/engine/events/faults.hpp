// What the policies have found out for checks. Each check says which of it is worth a finding, and in what words.
#pragma once

#include <fmt/core.h>

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "engine/events/copy.hpp"
#include "engine/events/work.hpp"
#include "engine/findings/reporter.hpp"
#include "engine/probes/poison_read.hpp"

namespace gpucheck {

enum class Fault {
  out_of_bounds,
  wild_pointer,
  freed,
  host_memory,
  misaligned,
  poison,
  local,
  heap_overrun,
  heap_freed,
  heap_free
};

// One kind of fault that a traced kernel has in one buffer.
struct TracedAccess {
  std::string_view verb() const { return !hit.writes ? "read" : hit.reads ? "updated" : "wrote"; }

  // A stray read must not stand for one.
  static constexpr const char* kStrayWrite = "write";
  bool is_stray_write() const { return hit.writes && fault != Fault::poison; }

  // Adds the kernel, the thread and the launch.
  Finding placed(Finding finding) const {
    finding.launch = launch;
    finding.kernel = kernel;
    finding.captured_at = captured_at;
    finding.last_written_at = written_at.value_or(finding.last_written_at);
    if (is_stray_write()) finding.variant = kStrayWrite;
    if (fault >= Fault::local) finding.variant += fmt::format(" {} {}", static_cast<int>(fault), hit.heap.pc);
    return finding;
  }

  void report(Reporter& reporter, Finding finding) const {
    if (held == nullptr) return reporter.report(placed(std::move(finding)));
    if (const auto id = reporter.hold(placed(std::move(finding)))) held->push_back(*id);
  }

  Fault fault;
  TraceHit hit;
  AllocationPtr buffer;  // for host memory, its block of the heap, if that is known
  Address first = 0;     // of the bytes at fault
  Address end = 0;
  PoisonUse use = PoisonUse::used;
  bool wrote_buffer = false;

  const Stack* stack = nullptr;
  uint64_t launch = 0;
  KernelPlace kernel;
  const Stack* captured_at = nullptr;
  std::optional<const Stack*> written_at;  // the buffer's, when the launch began
  bool device_reads_pageable = false;
  const HeapLedger* heap = nullptr;
  std::vector<size_t>* held = nullptr;  // set while the launch is still running
};

struct KernelFault : TracedAccess {
  std::string heap_block_text() const {
    return fmt::format("The fault is at offset {} of a block of {} at {:#x}.",
                       static_cast<int64_t>(hit.address - hit.heap.begin), count_of(hit.heap.bytes, "byte"),
                       hit.heap.begin);
  }
};

// A launch that may call malloc or free was watched to its end. The counts are those of all launches so far.
struct HeapCounted {
  const HeapLedger& ledger;
  const HeapCounts& counts;
  const TraceTicket& ticket;
  const Stack* stack;
  uint64_t launch;
  const Backend* device;
};

struct PoisonLoaded : TracedAccess {
  std::span<const AllocationPtr> written;  // by the launch
};

// A kernel that could not be traced has a freed buffer as an argument.
struct FreedArgument {
  const Allocation& buffer;
  const Stack* stack;
};

struct OperandFault {
  void report(Reporter& reporter, Finding finding) const {
    finding.launch = reporter.launches() + 1;
    reporter.report(std::move(finding));
  }
  Fault fault;
  const Operation& operation;
  const Operand& operand;
  const Place& place;
};

struct CopyFault {
  enum class Kind { freed, not_on_host, not_on_device, overrun, overlap };

  Kind kind;
  const CopyPlan& plan;
  bool is_source = false;

  const Place& place() const { return is_source ? plan.from : plan.to; }
  std::string_view role() const { return is_source ? "source" : "destination"; }
  std::string_view noun() const { return plan.copy.is_memset ? "memset" : "copy"; }
};

// The CPU could not touch `address`. `action` reads like "the CPU read" or "fwrite was given".
struct HostAccess {
  std::string_view action;
  Address address;
  const Allocation& buffer;
  const Stack* stack;
  const Stack* worker_stack = nullptr;  // if `stack` is that of the thread which waits for this one
};

// The CPU is about to touch bytes that may be closed to it. Without a stack it is the driver, and no fault.
struct ClosedPageTouched {
  Extent bytes;
  bool wrote;
  const Stack* stack;
  bool is_system_call = false;

  bool was_closed = false;
  std::optional<uint64_t> opened_lately;  // if so, the number of all openings so far
};

// Around the time between two calls, in which managed memory may be closed to the CPU.
struct CallEnded {};
struct ManagedOpens {};

// The CPU touched managed memory that a kernel uses, and the program had not waited for that.
struct ManagedRace {
  const Allocation& buffer;
  Address address;
  const ClosedPageTouched& touch;
  const Stack* launched_at;
  std::string_view kernel;  // empty for a graph
  bool kernel_writes;
};

struct ManagedPoisonRead {
  const Allocation& buffer;
  Address address;
  const Stack* stack;
};

// A copy carried poison that is neither chance nor the padding of structs.
struct PoisonCopied {
  const CopyPlan& plan;
  const ScanResult& scan;
  Extent scanned;  // either side of the copy
  const Allocation* source;
  enum class Pattern { plain, unset_field, rounding_of_size } pattern;
};
struct PoisonUploaded : PoisonCopied {};
struct PoisonDownloaded : PoisonCopied {};

struct PoisonInOperand {
  std::string_view operation;
  const Operand& operand;
  const Allocation& buffer;
  const ScanResult& scan;
  const Stack* stack;
  uint64_t launch;
  const Stack* written_at;
};

// After a launch whose tile loads were not traced, all that a tensor map covers is still poison.
struct PoisonInTensorMap {
  const Allocation& buffer;
  const ScanCounts& poison;
  const Stack* stack;
  uint64_t launch;
  std::string_view kernel;  // empty for a graph
};

// A copy or a product has written to `buffer`.
struct Rewritten {
  const Allocation& buffer;
  bool is_whole;
  const Allocation* poison_from = nullptr;
};

// Stray writes that were found afterwards.
struct RedZoneChanged {
  const Allocation& buffer;
  const ScanCounts& damage;
  const Stack* after;  // the launch that the look followed, or null if the buffer was freed or the program ended
  std::optional<uint64_t> launch;
  std::string_view kernel;
};
struct FreedMemoryChanged {
  const Allocation& buffer;
  const ScanCounts& damage;
};

}  // namespace gpucheck
