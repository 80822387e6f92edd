#include "cuda/trace_buffers.hpp"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "cuda/waiting.hpp"

namespace gpucheck::cuda {
namespace {

struct Table {
  TraceData data;
  std::array<TraceRegion, kMaxTraceRegions> regions;
};

}  // namespace

struct TraceBuffers::HostSide {
  Table table;  // uploaded before the launch, and overwritten by the download after it
  std::array<TraceHit, kTraceSlots> hits;
  uint32_t sequence;
};

TraceBuffers::HostSide& TraceBuffers::Buffer::host() const { return *reinterpret_cast<HostSide*>(mapped.host); }

bool TraceBuffers::Buffer::is_idle() const { return mapped.host == nullptr || read_flag(host().sequence) == sequence; }

class TraceBuffers::BufferTicket : public TraceTicket {
 public:
  BufferTicket(const Buffer& buffer, Locate locate)
      : host_(buffer.host()), done_(buffer.done), sequence_(buffer.sequence), locate_(std::move(locate)) {}

  bool ready() const override { return read_flag(host_.sequence) >= sequence_; }

  bool wait(Seconds limit) override {
    return spin_until(
        limit, [this] { return ready(); }, [this] { return driver().cuEventQuery(done_); });
  }

  TraceResult result() const override {
    const std::lock_guard lock(mutex_);
    return saved_ ? *saved_ : read();
  }

  KernelPlace locate(uint64_t pc) const override { return locate_(pc); }

  // Called before the buffer is used again.
  void save() {
    const std::lock_guard lock(mutex_);
    saved_ = read();
  }

 private:
  TraceResult read() const {
    TraceResult result;
    const bool finished = ready();
    const TraceData& data = host_.table.data;
    for (uint32_t slot = 0; slot < kTraceSlots; ++slot) {
      if (read_flag(host_.hits[slot].order) == 0) continue;
      TraceHit& hit = result.hits.emplace_back(host_.hits[slot]);
      hit.lowest = finished ? data.hits[slot].lowest : hit.address;
      hit.highest = finished ? data.hits[slot].highest : hit.address;
    }
    std::ranges::sort(result.hits, {}, &TraceHit::order);
    if (finished) {
      result.regions.assign(host_.table.regions.begin(), host_.table.regions.begin() + data.region_count);
      result.evidence = data.evidence;
    }
    return result;
  }

  const HostSide& host_;
  CUevent done_;
  uint32_t sequence_;
  Locate locate_;
  mutable std::mutex mutex_;
  std::optional<TraceResult> saved_;
};

bool TraceBuffers::create(Buffer& buffer) {
  // Whole pages: beside the program's small buffers, it would take their overruns and hide them.
  constexpr uint64_t kBytes = round_up(sizeof(Table), kDevicePageBytes);
  if (buffer.device == 0 && driver().cuMemAlloc(&buffer.device, kBytes) != CUDA_SUCCESS) return false;
  if (buffer.done == nullptr && driver().cuEventCreate(&buffer.done, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS) {
    return false;
  }
  buffer.mapped = MappedMemory::create(round_up(sizeof(HostSide), 4096)).value_or(MappedMemory{});
  return buffer.mapped.host != nullptr;
}

TraceBuffers::Buffer* TraceBuffers::acquire(Patience& patience) {
  Buffer* buffer = std::ranges::find_if(buffers_, &Buffer::is_idle);
  if (buffer == buffers_.end()) {
    buffer = &buffers_[next_++ % buffers_.size()];
    BufferTicket oldest(*buffer, {});
    if (!patience.wait_for(oldest)) return nullptr;
  }
  if (const auto ticket = std::exchange(buffer->ticket, {}).lock()) ticket->save();
  return buffer->mapped.host != nullptr || create(*buffer) ? buffer : nullptr;
}

std::shared_ptr<TraceTicket> TraceBuffers::run(CUstream stream, const Tags& tags, std::span<const TraceRegion> regions,
                                               Patience& patience, Locate locate,
                                               const std::function<bool(void* data)>& launch) {
  Buffer* buffer = regions.size() <= kMaxTraceRegions ? acquire(patience) : nullptr;
  if (buffer == nullptr) return nullptr;
  HostSide& host = buffer->host();
  host.hits = {};
  host.table.data = {.tags = tags,
                     .regions = pointer_to<TraceRegion>(buffer->device + offsetof(Table, regions)),
                     .host_hits = pointer_to<TraceHit>(buffer->mapped.device + offsetof(HostSide, hits)),
                     .region_count = static_cast<uint32_t>(regions.size())};
  for (TraceHit& hit : host.table.data.hits) hit.lowest = UINT64_MAX;
  std::ranges::copy(regions, host.table.regions.begin());

  const size_t bytes = offsetof(Table, regions) + regions.size_bytes();
  if (driver().cuMemcpyHtoDAsync(buffer->device, &host.table, bytes, stream) != CUDA_SUCCESS) return nullptr;
  const bool launched = launch(pointer_to(buffer->device));
  // Queued even if the launch failed: the buffer is not free again until its upload has ended.
  driver().cuMemcpyDtoHAsync(&host.table, buffer->device, bytes, stream);
  driver().cuStreamWriteValue32(stream, buffer->mapped.device + offsetof(HostSide, sequence), ++buffer->sequence, 0);
  driver().cuEventRecord(buffer->done, stream);
  if (!launched) return nullptr;
  auto ticket = std::make_shared<BufferTicket>(*buffer, std::move(locate));
  buffer->ticket = ticket;
  return ticket;
}

}  // namespace gpucheck::cuda
