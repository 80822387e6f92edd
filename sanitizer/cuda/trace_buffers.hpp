// The memory through which traced launches get their tables and give their answers.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <mutex>

#include "core/backend.hpp"
#include "core/patience.hpp"
#include "cuda/mapped_memory.hpp"

namespace gpucheck::cuda {

// For one context, which must be current. Its owner lets one thread in at a time.
class TraceBuffers {
 public:
  using Locate = std::function<KernelPlace(uint64_t pc)>;

  // Queues the upload of `regions`, then calls `launch` with the device's copy, then queues the answer's download.
  // Null if nothing was launched.
  std::shared_ptr<TraceTicket> run(CUstream stream, const Tags& tags, std::span<const TraceRegion> regions,
                                   Patience& patience, Locate locate, const std::function<bool(void* data)>& launch);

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

  Buffer* acquire(Patience& patience);
  static bool create(Buffer& buffer);

  std::array<Buffer, 4> buffers_;
  size_t next_ = 0;
};

}  // namespace gpucheck::cuda
