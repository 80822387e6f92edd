// Allocation, of every kind but virtual memory.
#include <array>

#include "backend/cuda/waiting.hpp"
#include "engine/base/host_activity.hpp"
#include "intercept/cuda/allocating.hpp"
#include "intercept/foreign.hpp"

namespace gpucheck::cuda {
namespace {

Allocation described(Call& call, Address address, uint64_t bytes, Allocator allocator, Space space, Backend* backend) {
  return {.address = address,
          .bytes = bytes,
          .allocator = allocator,
          .space = space,
          .backend = backend,

          .allocated_at = call.stack()};
}

CUresult mem_alloc(Call& call, CUdeviceptr* address, size_t bytes) {
  Context* context = Contexts::get().current();
  if (context == nullptr) return call.forward();
  uint64_t red_zone = call.engine.tell(RedZoneWanted{bytes, call.stack()}).granted;
  const CUresult status = allocate(call, bytes, red_zone,
                                   [&](uint64_t extra) { return call.forward_with(address, size_t{bytes + extra}); });
  if (status != CUDA_SUCCESS || bytes == 0) return status;
  Allocation buffer = described(call, *address, bytes, Allocator::plain, Space::device, context);
  buffer.red_zone = red_zone;
  add_with_blocking_fill(call, *context, buffer);
  latest_allocation = {buffer.address, Call::made_by_thread};
  return status;
}

CUresult mem_alloc_pitch(Call& call, CUdeviceptr* address, size_t* pitch, size_t width, size_t height,
                         unsigned element_bytes) {
  Context* context = Contexts::get().current();
  if (context == nullptr) return call.forward();
  // The red zone is one more row.
  uint64_t red_zone = call.engine.tell(RedZoneWanted{round_up(width, 512) * height, call.stack()}).granted;
  const CUresult status = allocate(call, width * height, red_zone, [&](uint64_t extra) {
    return call.forward_with(address, pitch, width, size_t{height + (extra != 0 ? 1 : 0)}, element_bytes);
  });
  if (status != CUDA_SUCCESS || width * height == 0) return status;
  Allocation buffer = described(call, *address, *pitch * height, Allocator::plain, Space::device, context);
  buffer.red_zone = red_zone != 0 ? *pitch : 0;
  buffer.row_bytes = width;
  buffer.pitch = *pitch;
  add_with_blocking_fill(call, *context, buffer);
  return status;
}

// These hand memory to the kernel, or to another process, by ways that no hook sees. A closed page would fail them.
bool has_unseen_io() {
  constexpr std::array kSigns{"MPI_Init", "ucp_init_version", "ibv_reg_mr", "io_uring_queue_init", "io_submit"};
  return std::ranges::any_of(kSigns, [](const char* name) { return find_symbol<void>(name) != nullptr; });
}

CUresult mem_alloc_managed(Call& call, CUdeviceptr* address, size_t bytes, unsigned flags) {
  Context* context = Contexts::get().current();
  if (context == nullptr) return call.forward();
  uint64_t red_zone = call.engine.tell(RedZoneWanted{bytes, call.stack()}).granted;
  const CUresult status = allocate(
      call, bytes, red_zone, [&](uint64_t extra) { return call.forward_with(address, size_t{bytes + extra}, flags); });
  if (status != CUDA_SUCCESS || bytes == 0) return status;
  Allocation buffer = described(call, *address, bytes, Allocator::managed, Space::managed, context);
  buffer.red_zone = red_zone;
  call.engine.lock_free.has_unseen_io = has_unseen_io();
  call.engine.tell(Allocating{buffer, {}, context->shares_managed_memory() ? Fill::on_cpu : Fill::none});
  return status;
}

// A buffer that has its pages to itself can be closed to the CPU while a download is under way, however small it is.
template <class... Flags>
CUresult mem_alloc_host(Call& call, void** address, size_t bytes, Flags... flags) {
  static constinit std::atomic<int64_t> padding_left{16 << 20};
  Context* context = Contexts::get().current();
  uint64_t padding = padding_left > 0 && bytes < SIZE_MAX / 2 ? round_up(bytes, kHostPageBytes) - bytes : 0;
  const CUresult status = allocate(call, bytes, padding, [&](uint64_t extra) {
    return call.forward_with(address, size_t{bytes + extra}, flags...);
  });
  if (status != CUDA_SUCCESS || bytes == 0) return status;
  padding_left -= static_cast<int64_t>(padding);
  Allocation buffer = described(call, address_of(*address), bytes, Allocator::pinned, Space::pinned, context);
  buffer.owns_its_pages = buffer.address % kHostPageBytes == 0 && (bytes + padding) % kHostPageBytes == 0;
  buffer.red_zone = padding;
  call.engine.tell(Allocating{buffer, {}, Fill::on_cpu});
  return status;
}

// Programs try this and carry on without it, so a failure is not reported. The memory is theirs, and keeps its bytes.
CUresult mem_host_register(Call& call, void* address, size_t bytes, unsigned /*flags*/) {
  Context* context = Contexts::get().current();
  const CUresult status = call.forward();
  if (status != CUDA_SUCCESS || bytes == 0) return status;
  use_engine();
  Allocation buffer = described(call, address_of(address), bytes, Allocator::registered, Space::pinned, context);
  buffer.is_checked = false;
  call.engine.tell(Allocating{buffer, {}, Fill::none});
  return status;
}

CUresult allocate_in_stream(Call& call, CUdeviceptr* address, size_t bytes, CUstream stream,
                            const std::function<CUresult(size_t)>& attempt) {
  const MemoryChange change;
  const Queue queue = queue_for(call.stream(stream));
  if (queue.backend == nullptr) {
    // Captured: the memory exists only while its graph says so.
    const CUresult status = allocate(call, bytes);
    if (status == CUDA_SUCCESS) call.engine.reporter.count(Counter::allocations_left_alone);
    return status;
  }
  uint64_t red_zone = call.engine.tell(RedZoneWanted{bytes, call.stack()}).granted;
  const CUresult status = allocate(call, bytes, red_zone, [&](uint64_t extra) { return attempt(bytes + extra); });
  if (status != CUDA_SUCCESS || bytes == 0) return status;

  // The pool may be on another device, or on the host.
  int device = -1;
  unsigned type = 0;
  auto wanted = std::to_array({CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_MEMORY_TYPE});
  auto answers = std::to_array<void*>({&device, &type});
  driver().cuPointerGetAttributes(wanted.size(), wanted.data(), answers.data(), *address);
  const bool on_host = type == CU_MEMORYTYPE_HOST;
  const bool is_local = !on_host && device == static_cast<Context*>(queue.backend)->device();
  Allocation buffer = described(call, *address, bytes, Allocator::stream_ordered,
                                on_host ? Space::pinned : Space::device, is_local ? queue.backend : nullptr);
  buffer.red_zone = red_zone;
  call.engine.tell(Allocating{buffer, queue, Fill::queued});
  return status;
}

CUresult mem_alloc_async(Call& call, CUdeviceptr* address, size_t bytes, CUstream stream) {
  return allocate_in_stream(call, address, bytes, stream,
                            [&](size_t padded) { return call.forward_with(address, padded, stream); });
}

CUresult mem_alloc_from_pool(Call& call, CUdeviceptr* address, size_t bytes, CUmemoryPool pool, CUstream stream) {
  return allocate_in_stream(call, address, bytes, stream,
                            [&](size_t padded) { return call.forward_with(address, padded, pool, stream); });
}

template <class... Arguments>
CUresult create_array(Call& call, Arguments... /*unused*/) {
  const CUresult status = allocate(call, 0);
  if (status == CUDA_SUCCESS) call.engine.reporter.count(Counter::allocations_left_alone);
  return status;
}

// Another process or API owns this memory. The driver is asked about its addresses when they turn up.
template <class... Arguments>
CUresult adopt(Call& call, Arguments... /*unused*/) {
  const CUresult status = call.forward();
  if (status == CUDA_SUCCESS) use_engine().reporter.count(Counter::allocations_left_alone);
  host_activity::memory_is_shared = true;
  return status;
}

CUresult create_texture(Call& call, CUtexObject* /*texture*/, const CUDA_RESOURCE_DESC* memory,
                        const void* /*sampling*/, const void* /*view*/) {
  if (memory != nullptr && memory->resType == CU_RESOURCE_TYPE_LINEAR)
    call.engine.tell(Described{.address = memory->res.linear.devPtr, .is_shared = true});
  if (memory != nullptr && memory->resType == CU_RESOURCE_TYPE_PITCH2D)
    call.engine.tell(Described{.address = memory->res.pitch2D.devPtr, .is_shared = true});
  return call.forward();
}

// The program must see the size that it asked for.
void hide_red_zone(Call& call, Address address, size_t* bytes) {
  call.engine.look_at_outer([&](auto find) {
    const AllocationPtr buffer = find(address);
    if (bytes != nullptr && buffer && buffer->is_live() && *bytes == buffer->bytes + buffer->red_zone)
      *bytes = buffer->bytes;
  });
}

CUresult get_address_range(Call& call, CUdeviceptr* /*base*/, size_t* bytes, CUdeviceptr address) {
  const CUresult status = call.forward();
  if (status == CUDA_SUCCESS) hide_red_zone(call, address, bytes);
  return status;
}

CUresult get_pointer_attributes(Call& call, unsigned count, CUpointer_attribute* attributes, void** answers,
                                CUdeviceptr address) {
  const CUresult status = call.forward();
  for (unsigned i = 0; status == CUDA_SUCCESS && i < count; ++i) {
    if (attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
      hide_red_zone(call, address, static_cast<size_t*>(answers[i]));
  }
  return status;
}

CUresult get_pointer_attribute(Call& call, void* answer, CUpointer_attribute attribute, CUdeviceptr address) {
  return get_pointer_attributes(call, 1, &attribute, &answer, address);
}

constexpr auto create_plain_array = create_array<void*, const void*>;
constexpr auto create_mipmapped_array = create_array<void*, const void*, unsigned>;
constexpr auto import_ipc = adopt<CUdeviceptr*, CUipcMemHandle, unsigned>;
constexpr auto import_pointer = adopt<void*, void*, void*>;

}  // namespace

GPUCHECK_HOOK("cuMemAlloc", "_v2", 3020, mem_alloc);
GPUCHECK_HOOK("cuMemAllocPitch", "_v2", 3020, mem_alloc_pitch);
GPUCHECK_HOOK("cuMemAllocManaged", "", 6000, mem_alloc_managed);
GPUCHECK_HOOK("cuMemAllocHost", "_v2", 3020, mem_alloc_host<>);
GPUCHECK_HOOK("cuMemHostAlloc", "", 2020, mem_alloc_host<unsigned>);
GPUCHECK_HOOK("cuMemHostRegister", "_v2", 6050, mem_host_register);
GPUCHECK_STREAM_HOOK("cuMemAllocAsync", "", "_ptsz", 11020, mem_alloc_async);
GPUCHECK_STREAM_HOOK("cuMemAllocFromPoolAsync", "", "_ptsz", 11020, mem_alloc_from_pool);
GPUCHECK_HOOK("cuArrayCreate", "_v2", 3020, create_plain_array);
GPUCHECK_HOOK("cuArray3DCreate", "_v2", 3020, create_plain_array);
GPUCHECK_HOOK("cuMipmappedArrayCreate", "", 5000, create_mipmapped_array);
GPUCHECK_HOOK("cuIpcOpenMemHandle", "_v2", 11000, import_ipc);
GPUCHECK_HOOK("cuMemPoolImportPointer", "", 11020, import_pointer);
GPUCHECK_HOOK("cuExternalMemoryGetMappedBuffer", "", 10000, import_pointer);
GPUCHECK_HOOK("cuGraphicsResourceGetMappedPointer", "_v2", 3020, import_pointer);

GPUCHECK_HOOK("cuTexObjectCreate", "", 5000, create_texture);
GPUCHECK_HOOK("cuMemGetAddressRange", "_v2", 3020, get_address_range);
GPUCHECK_HOOK("cuPointerGetAttribute", "", 4000, get_pointer_attribute);
GPUCHECK_HOOK("cuPointerGetAttributes", "", 7000, get_pointer_attributes);

}  // namespace gpucheck::cuda
