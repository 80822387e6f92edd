// Virtual memory management. Physical memory keeps its bytes from one mapping to the next, so it is poisoned only when
// it first becomes writable, and only if nothing else can have reached it.

#include "backend/cuda/waiting.hpp"
#include "intercept/cuda/allocating.hpp"

namespace gpucheck::cuda {
namespace {

using MemoryHandle = CUmemGenericAllocationHandle;

struct VirtualMemory {
  struct Physical {
    CUmemLocation location;
    uint64_t bytes;
    bool untouched = true;
    int mappings = 0;
  };
  struct Mapping {
    uint64_t bytes;
    std::shared_ptr<Physical> physical;  // null for an import
    const Stack* stack;
  };

  std::map<MemoryHandle, std::shared_ptr<Physical>> created;
  std::map<Address, Mapping> awaiting_access;
};

Guarded<VirtualMemory>& virtual_memory() {
  static auto* const memory = new Guarded<VirtualMemory>;
  return *memory;
}

CUresult create(Call& call, MemoryHandle* handle, size_t bytes, const CUmemAllocationProp* properties,
                unsigned long long /*flags*/) {
  const CUresult status = allocate(call, bytes);
  if (status != CUDA_SUCCESS) return status;
  const auto physical = std::make_shared<VirtualMemory::Physical>(properties->location, bytes);
  unmapped_bytes += bytes;
  virtual_memory().with([&](VirtualMemory& memory) { memory.created[*handle] = physical; });
  return status;
}

CUresult release(Call& call, MemoryHandle handle) {
  virtual_memory().with([&](VirtualMemory& memory) {
    if (const auto released = memory.created.extract(handle); released && released.mapped()->mappings == 0)
      unmapped_bytes -= released.mapped()->bytes;
  });
  return call.forward();
}

CUresult share_physical(Call& call, MemoryHandle handle) {
  virtual_memory().with([&](VirtualMemory& memory) {
    if (memory.created.contains(handle)) memory.created[handle]->untouched = false;
  });
  return call.forward();
}

CUresult export_handle(Call& call, void* /*shareable*/, MemoryHandle handle, CUmemAllocationHandleType /*type*/,
                       unsigned long long /*flags*/) {
  return share_physical(call, handle);
}

CUresult bind_multicast(Call& call, MemoryHandle /*group*/, size_t /*group_offset*/, MemoryHandle handle,
                        size_t /*offset*/, size_t /*bytes*/, unsigned long long /*flags*/) {
  return share_physical(call, handle);
}

// For a multicast group or a fabric's endpoint, through which other devices then write.
template <class Target>
CUresult bind_physical_on_device(Call& call, Target /*target*/, CUdevice /*device*/, size_t /*target_offset*/,
                                 MemoryHandle handle, size_t /*offset*/, size_t /*bytes*/,
                                 unsigned long long /*flags*/) {
  return share_physical(call, handle);
}

CUresult map(Call& call, CUdeviceptr address, size_t bytes, size_t /*offset*/, MemoryHandle handle,
             unsigned long long /*flags*/) {
  const CUresult status = call.forward();
  if (status != CUDA_SUCCESS) return status;
  virtual_memory().with([&, stack = call.stack()](VirtualMemory& memory) {
    const auto physical = memory.created.contains(handle) ? memory.created[handle] : nullptr;
    if (physical && physical->mappings == 0) unmapped_bytes -= physical->bytes;
    if (physical && ++physical->mappings > 1) physical->untouched = false;
    memory.awaiting_access[address] = {bytes, physical, stack};
  });
  return status;
}

std::vector<std::pair<Address, VirtualMemory::Mapping>> take_mappings(Address address, size_t bytes) {
  return virtual_memory().with([&](VirtualMemory& memory) {
    auto& waiting = memory.awaiting_access;
    const auto first = waiting.lower_bound(address), last = waiting.lower_bound(address + bytes);
    std::vector<std::pair<Address, VirtualMemory::Mapping>> taken(first, last);
    waiting.erase(first, last);
    return taken;
  });
}

CUresult set_access(Call& call, CUdeviceptr address, size_t bytes, const CUmemAccessDesc* grants, size_t count) {
  const CUresult status = call.forward();
  if (status != CUDA_SUCCESS) return status;
  use_engine();
  Context* context = Contexts::get().current();
  const auto is_our_device = [&](const CUmemLocation& location) {
    return context != nullptr && location.type == CU_MEM_LOCATION_TYPE_DEVICE && location.id == context->device();
  };
  const auto ours =
      std::find_if(grants, grants + count, [&](const auto& grant) { return is_our_device(grant.location); });
  const bool writable = ours != grants + count && ours->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  if (ours != grants + count && !writable) {
    call.engine.tell(MemoryGone{[&](const Allocation& buffer) { return buffer.address - address < bytes; }});
  }

  for (const auto& [start, mapping] : take_mappings(address, bytes)) {
    const bool is_local = writable && mapping.physical && is_our_device(mapping.physical->location);
    const bool on_host = mapping.physical && mapping.physical->location.type != CU_MEM_LOCATION_TYPE_DEVICE;
    const Allocation buffer{.address = start,
                            .bytes = mapping.bytes,
                            .allocator = Allocator::mapped,
                            .space = on_host ? Space::pinned : Space::device,
                            .backend = is_local ? context : nullptr,
                            .is_checked = is_local,
                            .allocated_at = mapping.stack};
    // A framework's mappings are a pool, whose blocks are filled one by one.
    if (is_local && mapping.physical->untouched && mapping.stack->origin == Origin::program) {
      add_with_blocking_fill(call, *context, buffer);
    } else {
      call.engine.tell(Allocating{buffer, {}, Fill::none});
    }
  }
  return status;
}

CUresult unmap(Call& call, CUdeviceptr address, size_t bytes) {
  const MemoryChange change;
  take_mappings(address, bytes);
  Engine& engine = use_engine();
  std::vector<AllocationPtr> parts;
  for (Address at = address; at < address + bytes; at = parts.back()->end()) {
    parts.push_back(engine.tell(Freeing{at, Allocator::mapped, call.stack()}).buffer);
    if (!parts.back()) break;
  }
  const CUresult status = call.forward();
  if (status != CUDA_SUCCESS) return status;
  for (const AllocationPtr& part : parts) {
    if (part) engine.tell(Retiring{part, call.stack()});
  }
  if (!parts.empty() && !parts.back()) {
    engine.tell(
        MemoryGone{[&](const Allocation& buffer) { return buffer.is_live() && buffer.address - address < bytes; }});
  }
  return status;
}

}  // namespace

GPUCHECK_HOOK("cuMemCreate", "", 10020, create);
GPUCHECK_HOOK("cuMemRelease", "", 10020, release);
GPUCHECK_HOOK("cuMemExportToShareableHandle", "", 10020, export_handle);
GPUCHECK_HOOK("cuMulticastBindMem", "", 12010, bind_multicast);
GPUCHECK_HOOK("cuMulticastBindMem", "_v2", 13010, bind_physical_on_device<MemoryHandle>);
GPUCHECK_HOOK("cuLogicalEndpointBindMem", "", 13030, bind_physical_on_device<uint32_t>);
GPUCHECK_HOOK("cuMemMap", "", 10020, map);
GPUCHECK_HOOK("cuMemSetAccess", "", 10020, set_access);
GPUCHECK_HOOK("cuMemUnmap", "", 10020, unmap);

}  // namespace gpucheck::cuda
