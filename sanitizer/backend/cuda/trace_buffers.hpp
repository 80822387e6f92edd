// The memory through which traced launches get their tables and give their answers.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <mutex>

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

  // Queues the upload of `regions`, then calls `launch` with the device's copy, then queues the answer's download.
  // Null if nothing was launched.
  std::shared_ptr<TraceTicket> run(CUstream stream, std::span<const TraceRegion> regions, TraceSettings settings,
                                   TracedCode code, const std::function<bool(void* data)>& launch);

 private:
  class BufferTicket;
  struct HostSide;

  struct Buffer {
    CUdeviceptr device = 0;
    MappedMemory mapped{};
    CUevent done = nullptr;
    uint32_t sequence = 0;
    std::weak_ptr<BufferTicket> ticket;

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

}  // namespace gpucheck::cuda
