// What the engine needs from a device, in terms that have no CUDA in them.
#pragma once

#include <array>
#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/base/clock.hpp"
#include "engine/probes/heap_ledger.hpp"
#include "engine/probes/scan.hpp"
#include "engine/probes/trace_data.hpp"
#include "engine/probes/trace_result.hpp"

namespace gpucheck {

struct KernelPlace {
  using Index = std::array<uint32_t, 3>;

  std::string name;
  std::optional<Index> block;
  std::optional<Index> thread;
  std::string cubin;  // a file in the journal's folder, if the code has line information
  std::string function;
  uint64_t offset = 0;
  std::string raced_function;  // where another thread was, in the same cubin
  uint64_t raced_offset = 0;
  std::string raced_as;  // the key of that place in a report, if it is a malloc or a free
};

// Work of ours that is queued on a device.
class Ticket {
 public:
  virtual ~Ticket() = default;
  // Any thread may ask, at any time: it makes no driver call.
  virtual bool ready() const = 0;
  // False if the time ran out or the device failed.
  virtual bool wait(Seconds limit) = 0;
};

class ScanTicket : public Ticket {
 public:
  virtual const ScanResult& result(size_t job) const = 0;
  // For a submission that only fills: what has not begun by now will do nothing.
  virtual void cancel() {}
};

class ReadTicket : public Ticket {
 public:
  // What was at each place, one after the other.
  virtual const std::byte* bytes() const = 0;
};

class TraceTicket : public Ticket {
 public:
  // Before the ticket is ready, this gives the hits so far.
  virtual TraceResult result() const = 0;
  virtual KernelPlace locate(uint64_t pc) const = 0;
  virtual cubin::Uses uses_of_load(uint64_t pc) const = 0;

  bool is_partial = false;           // the launch was split, and some of its blocks ran untraced
  bool lacks_staging = false;        // although the request asked for those patches
  const HeapLedger* heap = nullptr;  // set if the heap was watched
};

// Times a stretch of a stream's work on the device.
class Stopwatch {
 public:
  virtual ~Stopwatch() = default;
  virtual void stop() = 0;
  // Empty until that work has ended. Only a hook may ask.
  virtual std::optional<Seconds> elapsed() = 0;
};

enum class StreamKind {
  independent,
  legacy,  // in order with every blocking stream
  blocking,
};

// One context on one device. It outlives every allocation and finding that points to it.
class Backend {
 public:
  virtual ~Backend() = default;
  virtual const std::string& name() const = 0;
  virtual bool reads_pageable_memory() const { return false; }
  // A launch with fewer blocks leaves room for a kernel of ours.
  virtual uint64_t multiprocessors() const { return UINT64_MAX; }
  // Completes with all that has been queued so far. Null if that cannot be asked now.
  virtual std::unique_ptr<Ticket> idle() { return nullptr; }
  // These queue up to kMaxJobs jobs, and return false or null if they could not.
  virtual bool fill(void* stream, std::span<const Job> jobs) = 0;
  virtual std::shared_ptr<ScanTicket> submit(void* stream, std::span<const Job> jobs) = 0;
  // Copies a few small, contiguous places of device memory to the host, in stream order. Null if it could not.
  virtual std::shared_ptr<ReadTicket> read(void* /*stream*/, std::span<const Extent> /*places*/) { return nullptr; }

  // One handle may stand for a different stream in each thread.
  virtual const void* identity_of(void* stream) const { return stream; }
  virtual StreamKind kind_of(void* /*stream*/) const { return StreamKind::independent; }
  // Makes later work on one stream wait for what is on the other now.
  virtual void follow(void* /*stream*/, void* /*leader*/) {}
  // Null if it cannot time work.
  virtual std::shared_ptr<Stopwatch> start_stopwatch(void* /*stream*/) { return nullptr; }
};

// Where work runs. Without a backend nothing may be queued, as on a stream that is being captured.
struct Queue {
  Backend* backend = nullptr;
  void* stream = nullptr;

  bool reaches(const auto& allocation) const { return backend != nullptr && allocation.backend == backend; }
};

}  // namespace gpucheck
