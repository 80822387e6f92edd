// The extension's structures are spelled out, since older toolkits lack its header.
#include "intercept/nvtx/memory.hpp"

#include <array>
#include <unordered_map>

#include "engine/base/guarded.hpp"
#include "intercept/foreign.hpp"
#include "intercept/nvtx/texts.hpp"
#include "intercept/pools/described_heaps.hpp"
#include "intercept/the_engine.hpp"

namespace gpucheck::nvtx {
namespace {

using Handle = DescribedHeaps::Handle;

enum Slot { heap_register, heap_unregister, heap_reset, regions_register, regions_resize, regions_unregister, naming };

constexpr uint16_t kCompatibility = 0x0102;
constexpr uint32_t kSubAllocator = 1;
constexpr uint32_t kVirtualAddresses = 1;
constexpr uint32_t kByHandle = 2;
constexpr Address kNoTool = UINT64_MAX;

struct AddressRange {
  size_t bytes;
  Address address;

  Extent extent() const { return {address, bytes}; }
};

struct HeapDescription {
  uint64_t header;
  uint32_t usage;
  uint32_t type;
  size_t range_bytes;
  const AddressRange* range;
};

template <class Element>
struct Elements {
  size_t count;
  size_t stride;
  Address first;

  size_t size() const { return first != 0 && stride >= sizeof(Element) ? count : 0; }
  Element operator[](size_t index) const { return field<Element>(first + index * stride, 0); }
};

template <class Element>
struct Batch {
  uint32_t header;
  uint32_t type;
  Elements<Element> elements;
};

struct Registration {
  uint32_t header;
  uint32_t type;
  Handle heap;
  Elements<AddressRange> elements;
  Handle* handles;
};

struct RegionName {
  uint32_t reference_type;
  int32_t name_type;
  Handle region;
  nvtxMessageValue_t name;
};

struct State {
  DescribedHeaps heaps{the_engine()};
  std::unordered_map<Handle, Address> other_tools_regions;  // ours are named by their addresses
  Address handles_made = 0;

  Address region_of(uint32_t type, Handle reference) const {
    const auto known = type == kByHandle ? other_tools_regions.find(reference) : other_tools_regions.end();
    return known != other_tools_regions.end() ? known->second : address_of(reference);
  }
};

void with_state(auto action) noexcept {
  const HookScope scope;
  shielded([&] { process_wide<State>().with(action); });
}

constinit std::array<std::atomic<intptr_t>, naming + 1> other_tools{};

template <class Result = void>
Result forward(Slot slot, nvtxDomainHandle_t domain, const void* argument) {
  const intptr_t next = other_tools[slot];
  return next != 0 ? pointer_to<Result(nvtxDomainHandle_t, const void*)>(next)(domain, argument) : Result();
}

Handle register_heap(nvtxDomainHandle_t domain, const HeapDescription* heap) {
  auto handle = forward<Handle>(heap_register, domain, heap);
  with_state([&](State& state) {
    // In any other kind of heap, memory is usable without a region.
    const bool has_blocks = heap != nullptr && heap->usage == kSubAllocator && heap->type == kVirtualAddresses &&
                            heap->range != nullptr && heap->range->bytes != 0 &&
                            state.heaps.make_room_for(heap->range->extent());
    if (handle == nullptr || address_of(handle) == kNoTool)
      handle = pointer_to(has_blocks ? heap->range->address : ++state.handles_made);
    if (has_blocks) state.heaps.add_heap(handle, heap->range->extent());
  });
  return handle;
}

void unregister_heap(nvtxDomainHandle_t domain, Handle heap) {
  with_state([&](State& state) { state.heaps.remove_heap(heap); });
  forward(heap_unregister, domain, heap);
}

void reset_heap(nvtxDomainHandle_t domain, Handle heap) {
  with_state([&](State& state) { state.heaps.reset_heap(heap); });
  forward(heap_reset, domain, heap);
}

void register_regions(nvtxDomainHandle_t domain, const Registration* batch) {
  forward(regions_register, domain, batch);
  if (batch == nullptr || batch->type != kVirtualAddresses) return;
  with_state([&](State& state) {
    for (size_t i = 0; i < batch->elements.size(); ++i) {
      const Extent region = batch->elements[i].extent();
      state.heaps.add_region(batch->heap, region);
      if (batch->handles == nullptr) continue;
      if (other_tools[regions_register] == 0) batch->handles[i] = pointer_to(region.address);
      if (address_of(batch->handles[i]) != region.address)
        state.other_tools_regions[batch->handles[i]] = region.address;
    }
  });
}

void resize_regions(nvtxDomainHandle_t domain, const Batch<AddressRange>* batch) {
  forward(regions_resize, domain, batch);
  if (batch == nullptr || batch->type != kVirtualAddresses) return;
  with_state([&](State& state) {
    for (size_t i = 0; i < batch->elements.size(); ++i) state.heaps.resize_region(batch->elements[i].extent());
  });
}

void unregister_regions(nvtxDomainHandle_t domain, const Batch<Handle>* batch) {
  with_state([&](State& state) {
    for (size_t i = 0; batch != nullptr && i < batch->elements.size(); ++i) {
      state.heaps.remove_region(state.region_of(batch->type, batch->elements[i]));
      if (batch->type == kByHandle) state.other_tools_regions.erase(batch->elements[i]);
    }
  });
  forward(regions_unregister, domain, batch);
}

void name_regions(nvtxDomainHandle_t domain, const Batch<RegionName>* batch) {
  forward(naming, domain, batch);
  with_state([&](State& state) {
    for (size_t i = 0; batch != nullptr && i < batch->elements.size(); ++i) {
      const RegionName named = batch->elements[i];
      state.heaps.name_region(state.region_of(named.reference_type, named.region),
                              text_of(named.name_type, named.name));
    }
  });
}

}  // namespace

void watch_memory(uint16_t compatibility, std::span<intptr_t> slots) {
  if (compatibility != kCompatibility || slots.size() < other_tools.size()) {
    const HookScope scope;
    return note_once_in_use(
        "A pool was checked as whole blocks: it describes itself with an unknown version of NVTX's memory extension.");
  }
  const auto wrap = [&](Slot slot, auto* ours) {
    if (slots[slot] > kDisabledSlot) other_tools[slot] = slots[slot];
    slots[slot] = reinterpret_cast<intptr_t>(ours);
  };
  wrap(heap_register, register_heap);
  wrap(heap_unregister, unregister_heap);
  wrap(heap_reset, reset_heap);
  wrap(regions_register, register_regions);
  wrap(regions_resize, resize_regions);
  wrap(regions_unregister, unregister_regions);
  wrap(naming, name_regions);
}

}  // namespace gpucheck::nvtx
