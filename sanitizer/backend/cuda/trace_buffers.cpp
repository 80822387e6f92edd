#include "backend/cuda/trace_buffers.hpp"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <utility>

#include "backend/cuda/context_scope.hpp"
#include "backend/cuda/waiting.hpp"

namespace gpucheck::cuda {
struct Table {
  TraceData data;
  std::array<TraceRegion, kMaxTraceRegions> regions;
};

struct TraceBuffers::HostSide {
  Table table;  // uploaded before the launch, and overwritten by the download after it
  std::array<TraceHit, kTraceSlots> hits;
  HeapCounts heap_counts;
  bool has_heap_counts;
  uint32_t sequence;
};

TraceBuffers::HostSide& TraceBuffers::Buffer::host() const { return *reinterpret_cast<HostSide*>(mapped.host); }

bool TraceBuffers::Buffer::is_idle() const { return mapped.host == nullptr || read_flag(host().sequence) == sequence; }

class TraceBuffers::BufferTicket : public TraceTicket {
 public:
  BufferTicket(const Buffer& buffer, TracedCode code, std::vector<const InsideAnswer*> insides = {})
      : host_(buffer.host()),
        done_(buffer.done),
        sequence_(buffer.sequence),
        code_(std::move(code)),
        insides_(std::move(insides)) {}

  bool ready() const override { return read_flag(host_.sequence) >= sequence_; }

  bool wait(Seconds limit) override {
    return spin_until(
        limit, [this] { return ready(); }, [this] { return driver().cuEventQuery(done_); });
  }

  TraceResult result() const override {
    std::unique_lock lock(mutex_);
    TraceResult result = saved_ ? *saved_ : read();
    lock.unlock();
    code_.refine(result.hits);
    return result;
  }

  KernelPlace locate(uint64_t pc) const override { return code_.locate(pc); }
  cubin::Uses uses_of_load(uint64_t pc) const override { return code_.uses_of_load(pc); }

  // Called before the buffer is used again.
  void save() {
    const std::lock_guard lock(mutex_);
    saved_ = read();
  }

 private:
  TraceResult read() const {
    const bool has_ended = ready();
    TraceResult result = read_trace(host_.table.data, host_.table.regions.data(), host_.hits, has_ended);
    if (has_ended && host_.has_heap_counts) result.heap = std::make_shared<HeapCounts>(host_.heap_counts);
    for (const InsideAnswer* answer : insides_) result.insides.push_back(read_inside(*answer));
    return result;
  }

  const HostSide& host_;
  CUevent done_;
  uint32_t sequence_;
  TracedCode code_;
  std::vector<const InsideAnswer*> insides_;
  mutable std::mutex mutex_;
  std::optional<TraceResult> saved_;
};

bool TraceBuffers::create(Buffer& buffer) {
  // Whole pages: beside the program's small buffers, it would take their overruns and hide them.
  constexpr uint64_t kBytes = round_up(sizeof(Table), kDevicePageBytes);
  const ContextScope scope(context_);  // not a green one, which may not last
  if (buffer.device == 0 && driver().cuMemAlloc(&buffer.device, kBytes) != CUDA_SUCCESS) return false;
  engine_.tell(TakenByEngine{{buffer.device, kBytes}});
  if (buffer.done == nullptr && driver().cuEventCreate(&buffer.done, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS) {
    return false;
  }
  buffer.mapped = MappedMemory::create(round_up(sizeof(HostSide), 4096)).value_or(MappedMemory{});
  return buffer.mapped.host != nullptr;
}

TraceBuffers::Buffer* TraceBuffers::acquire(const TracedCode& code) {
  Buffer* buffer = std::ranges::find_if(buffers_, &Buffer::is_idle);
  if (buffer == buffers_.end()) {
    buffer = &buffers_[next_++ % buffers_.size()];
    BufferTicket oldest(*buffer, code);
    if (!engine_.lock_free.waits.wait_for(oldest)) return nullptr;
  }
  if (const auto ticket = std::exchange(buffer->ticket, {}).lock()) ticket->save();
  return buffer->mapped.host != nullptr || create(*buffer) ? buffer : nullptr;
}

std::shared_ptr<TraceTicket> TraceBuffers::run(CUstream stream, std::span<const TraceRegion> regions,
                                               TraceSettings settings, BlockChoice choice,
                                               std::span<const InsideWatch> watches, TracedCode code,
                                               const std::function<bool(Loaded&)>& launch) {
  Buffer* buffer = regions.size() <= kMaxTraceRegions ? acquire(code) : nullptr;
  if (buffer == nullptr) return nullptr;
  HostSide& host = buffer->host();
  std::fill_n(host.hits.begin(), host.table.data.hit_count, TraceHit{});
  host.has_heap_counts = false;
  // In place, since a temporary of this size would not fit on every thread's stack.
  TraceData& data = host.table.data;
  std::memset(&data, 0, sizeof data);
  data.tags = engine_.tags;
  data.regions = pointer_to<TraceRegion>(buffer->device + offsetof(Table, regions));
  data.hits = pointer_to<TraceHit>(buffer->mapped.device + offsetof(HostSide, hits));
  data.region_count = static_cast<uint32_t>(regions.size());
  data.settings = settings;
  data.choice = choice;
  std::vector<const InsideAnswer*> answers = buffer->inside.prepare(engine_, context_, stream, watches, data);
  data.inside_count = static_cast<uint32_t>(answers.size());
  for (size_t i = 0; i < answers.size(); ++i) {
    if (!watches[i].shape.is_node) continue;
    const std::optional<PatchApi::CodeRange> range = code.range_of(kernel_of(watches[i].shape));
    if (!range) answers.clear(), data.inside_count = 0;
    if (range) data.insides[i].code_begin = range->begin, data.insides[i].code_bytes = range->bytes;
  }
  std::ranges::copy(regions, host.table.regions.begin());

  const size_t bytes = offsetof(Table, regions) + regions.size_bytes();
  if (driver().cuMemcpyHtoDAsync(buffer->device, &host.table, bytes, stream) != CUDA_SUCCESS) return nullptr;
  Loaded loaded(*buffer, stream, bytes);
  const bool launched = launch(loaded);
  // Queued even if the launch failed: the buffer is not free again until its upload has ended.
  loaded.download();
  if (!launched) return nullptr;
  auto ticket = std::make_shared<BufferTicket>(*buffer, std::move(code), std::move(answers));
  buffer->ticket = ticket;
  return ticket;
}

void TraceBuffers::Loaded::choose_blocks(uint32_t from_rank, uint32_t until_rank) {
  const CUdeviceptr choice = buffer_.device + offsetof(TraceData, choice);
  driver().cuStreamWriteValue32(stream_, choice + offsetof(BlockChoice, from), from_rank, 0);
  driver().cuStreamWriteValue32(stream_, choice + offsetof(BlockChoice, until), until_rank, 0);
}

void TraceBuffers::Loaded::download_heap_counts(const HeapTable* table) {
  HostSide& host = buffer_.host();
  host.has_heap_counts = driver().cuMemcpyDtoHAsync(&host.heap_counts, address_of(table) + offsetof(HeapTable, counts),
                                                    sizeof(HeapCounts), stream_) == CUDA_SUCCESS;
}

void TraceBuffers::Loaded::download() {
  driver().cuMemcpyDtoHAsync(&buffer_.host().table, buffer_.device, bytes_, stream_);
  driver().cuStreamWriteValue32(stream_, buffer_.mapped.device + offsetof(HostSide, sequence), ++buffer_.sequence, 0);
  driver().cuEventRecord(buffer_.done, stream_);
}

const TraceData* TraceBuffers::Loaded::wait(Seconds limit) const {
  const bool has_ended = spin_until(
      limit, [this] { return buffer_.is_idle(); }, [this] { return driver().cuEventQuery(buffer_.done); });
  return has_ended ? &buffer_.host().table.data : nullptr;
}

std::span<const TraceRegion> TraceBuffers::Loaded::regions() const {
  const Table& table = buffer_.host().table;
  return {table.regions.data(), table.data.region_count};
}

}  // namespace gpucheck::cuda
