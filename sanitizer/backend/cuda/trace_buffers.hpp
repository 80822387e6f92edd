// The memory through which traced launches get their tables and give their answers.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <mutex>

#include "backend/cuda/inside_buffer.hpp"
#include "backend/cuda/mapped_memory.hpp"
#include "backend/cuda/traced_code.hpp"
#include "engine/engine.hpp"
#include "engine/probes/backend.hpp"
#include "engine/probes/wait_limit.hpp"

namespace gpucheck::cuda {

// For one context, which must be current. Its owner lets one thread in at a time.
class TraceBuffers {
 public:
  TraceBuffers(Engine& engine, CUcontext context) : engine_(engine), context_(context) {}

  class Loaded;

  // Queues the upload of the tables, then calls `launch`, then queues the answer's download. Null if nothing was
  // launched.
  std::shared_ptr<TraceTicket> run(CUstream stream, std::span<const TraceRegion> regions, TraceSettings settings,
                                   BlockChoice choice, std::span<const InsideWatch> watches, TracedCode code,
                                   const std::function<bool(Loaded&)>& launch);

 private:
  class BufferTicket;
  struct HostSide;

  struct Buffer {
    CUdeviceptr device = 0;
    MappedMemory mapped{};
    CUevent done = nullptr;
    uint32_t sequence = 0;
    std::weak_ptr<BufferTicket> ticket;
    InsideBuffer inside;

    HostSide& host() const;
    bool is_idle() const;
  };

  Buffer* acquire(const TracedCode& code);
  bool create(Buffer& buffer);

  Engine& engine_;
  CUcontext context_;

  std::array<Buffer, 4> buffers_;
  size_t next_ = 0;
};

// The tables of one launch, on the device.
class TraceBuffers::Loaded {
 public:
  Loaded(Buffer& buffer, CUstream stream, size_t bytes) : buffer_(buffer), stream_(stream), bytes_(bytes) {}

  void* data() const { return pointer_to(buffer_.device); }
  CUstream stream() const { return stream_; }
  // These are in stream order.
  void choose_blocks(uint32_t from_rank, uint32_t until_rank);
  void download_heap_counts(const HeapTable* table);
  void download();
  // Waits for that download. Null if the time ran out or the device failed.
  const TraceData* wait(Seconds limit) const;
  std::span<const TraceRegion> regions() const;

 private:
  Buffer& buffer_;
  CUstream stream_;
  size_t bytes_;
};

}  // namespace gpucheck::cuda
