// A pool that describes itself through NVTX's memory extension: faults with their correct twins, and correct programs
// that look like faults.
#include <cuda.h>
#include <nvtx3/nvToolsExtMem.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>
#include <vector>

#include "scenarios.hpp"

namespace {

constexpr size_t kArena = 1 << 16;
constexpr size_t kBlock = 400;

nvtxDomainHandle_t domain() { return nvtxDomainCreateA("arena"); }
nvtxMemVirtualRangeDesc_t range(CUdeviceptr address, size_t bytes) { return {bytes, reinterpret_cast<void*>(address)}; }
void write(CUdeviceptr to, size_t bytes) {
  const std::vector<char> ones(bytes, 1);
  cuMemcpy(to, reinterpret_cast<CUdeviceptr>(ones.data()), bytes);
}

// A correct twin must get back what it wrote.
void read(CUdeviceptr from, size_t bytes) {
  std::vector<char> host(bytes);
  cuMemcpy(reinterpret_cast<CUdeviceptr>(host.data()), from, bytes);
  if (!faulty && std::ranges::count(host, 1) != std::ssize(host)) std::abort();
}

void use(CUdeviceptr block, size_t bytes) { write(block, bytes), read(block, bytes); }

struct Memory {
  Memory() { cuMemAlloc(&address, kArena); }
  ~Memory() { cuMemFree(address); }
  operator CUdeviceptr() const { return address; }
  CUdeviceptr address = 0;
};

nvtxMemHeapHandle_t heap(CUdeviceptr address, size_t bytes = kArena,
                         uint32_t usage = NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR) {
  const auto whole = range(address, bytes);
  const nvtxMemHeapDesc_t description{NVTX_EXT_COMPATID_MEM,         sizeof description, 0,     usage,
                                      NVTX_MEM_TYPE_VIRTUAL_ADDRESS, sizeof whole,       &whole};
  return nvtxMemHeapRegister(domain(), &description);
}

std::vector<nvtxMemRegionHandle_t> regions(nvtxMemHeapHandle_t in, const std::vector<nvtxMemVirtualRangeDesc_t>& all) {
  std::vector<nvtxMemRegionHandle_t> handles(all.size());
  const nvtxMemRegionsRegisterBatch_t batch{
      NVTX_EXT_COMPATID_MEM, sizeof batch, NVTX_MEM_TYPE_VIRTUAL_ADDRESS, in, all.size(), sizeof all[0], all.data(),
      handles.data()};
  nvtxMemRegionsRegister(domain(), &batch);
  return handles;
}

CUdeviceptr region(nvtxMemHeapHandle_t in, CUdeviceptr address, size_t bytes = kBlock) {
  return regions(in, {range(address, bytes)}), address;
}

void resize(CUdeviceptr address, size_t bytes) {
  const auto now = range(address, bytes);
  const nvtxMemRegionsResizeBatch_t batch{
      NVTX_EXT_COMPATID_MEM, sizeof batch, NVTX_MEM_TYPE_VIRTUAL_ADDRESS, 1, sizeof now, &now};
  nvtxMemRegionsResize(domain(), &batch);
}

void give_back(uint32_t type, nvtxMemRegionRef_t reference) {
  const nvtxMemRegionsUnregisterBatch_t batch{NVTX_EXT_COMPATID_MEM, sizeof batch, type, 1,
                                              sizeof reference,      &reference};
  nvtxMemRegionsUnregister(domain(), &batch);
}

void give_back(CUdeviceptr address) { give_back(NVTX_MEM_REGION_REF_TYPE_POINTER, {reinterpret_cast<void*>(address)}); }

void name(CUdeviceptr address, const char* text) {
  const nvtxMemRegionNameDesc_t named{
      NVTX_MEM_REGION_REF_TYPE_POINTER, NVTX_MESSAGE_TYPE_ASCII, {reinterpret_cast<void*>(address)}, {text}};
  const nvtxMemRegionsNameBatch_t batch{NVTX_EXT_COMPATID_MEM, sizeof batch, 0, 1, sizeof named, &named};
  nvtxMemRegionsName(domain(), &batch);
}

size_t or_too_many(size_t bytes) { return faulty ? bytes + 4 : bytes; }

struct Scenario {
  std::string_view name;
  const char* check;  // empty for a correct program
  void (*run)(CUdeviceptr arena);
};

const std::vector<Scenario> kScenarios = {
    {"overrun", "bad-copy",
     [](CUdeviceptr arena) {
       const CUdeviceptr block = region(heap(arena), arena + 1024);
       name(block, "weights");
       write(block, or_too_many(kBlock));
     }},
    {"unwritten", "uninit-download",
     [](CUdeviceptr arena) {
       const CUdeviceptr block = region(heap(arena), arena);
       write(block, faulty ? kBlock / 2 : kBlock);
       read(block, kBlock);
     }},
    {"freed_by_handle", "use-after-free",
     [](CUdeviceptr arena) {
       const auto handles = regions(heap(arena), {range(arena, kBlock), range(arena + 512, kBlock)});
       give_back(NVTX_MEM_REGION_REF_TYPE_HANDLE, {.handle = handles[faulty ? 1 : 0]});
       write(arena + 512, kBlock);
     }},
    {"freed_twice", "bad-free",
     [](CUdeviceptr arena) {
       give_back(region(heap(arena), arena));
       if (faulty) give_back(arena);
     }},
    {"reset", "use-after-free",
     [](CUdeviceptr arena) {
       auto* const pool = heap(arena);
       region(pool, arena);
       nvtxMemHeapReset(domain(), pool);
       if (!faulty) region(pool, arena);
       write(arena, kBlock);
     }},
    {"resized", "bad-copy",
     [](CUdeviceptr arena) {
       write(region(heap(arena), arena), kBlock);
       resize(arena, 0);
       resize(arena, 2 * kBlock);
       write(arena + kBlock, kBlock);
       read(arena, 2 * kBlock);
       resize(arena, kBlock / 2);
       write(arena, or_too_many(kBlock / 2));
     }},
    {"two_heaps_in_one_allocation", "bad-copy",
     [](CUdeviceptr arena) {
       auto *first = heap(arena + 4096, 4096), *second = heap(arena + 16384, 4096);
       region(first, arena + 4096);
       use(arena, 4096), use(arena + 8192, kArena - 8192);
       region(second, arena + 16384);
       use(arena + 8192, 8192);
       nvtxMemHeapUnregister(domain(), first);
       use(arena, 16384);
       write(arena + 16384, or_too_many(kBlock));
     }},
    {"described_anew", "bad-copy",
     [](CUdeviceptr arena) {
       region(heap(arena), arena, 2 * kBlock);
       write(region(heap(arena), arena), or_too_many(kBlock));
     }},
    {"unwritten_after_the_heap", "uninit-download",
     [](CUdeviceptr arena) {
       auto* const pool = heap(arena);
       use(region(pool, arena), kBlock);
       nvtxMemHeapUnregister(domain(), pool);
       if (!faulty) write(arena, 4096);
       read(arena, 4096);
     }},
    {"written_before_it_is_described", "",
     [](CUdeviceptr arena) {
       auto* const pool = heap(arena);
       write(arena, kArena / 2);
       read(region(pool, arena + 512), kBlock);
       give_back(arena + 512);
       read(region(pool, arena + 256, 2 * kBlock), 2 * kBlock);
     }},
    {"layout", "",
     [](CUdeviceptr arena) {
       region(heap(arena, kArena, NVTX_MEM_HEAP_USAGE_TYPE_LAYOUT), arena);
       give_back(region(NVTX_MEM_HEAP_HANDLE_PROCESS_WIDE, arena + 1024));
       use(arena, 4096);
     }},
    {"region_in_a_region", "",
     [](CUdeviceptr arena) {
       auto* const pool = heap(arena);
       give_back(region(pool, region(pool, arena), 16));
       use(arena, kBlock);
     }},
    {"heap_in_a_region", "",
     [](CUdeviceptr arena) {
       auto* const inner = heap(region(heap(arena), arena, 4096), 4096);
       give_back(region(inner, arena));
       region(inner, arena, 4096);
       nvtxMemHeapUnregister(domain(), inner);
       use(arena, 4096);
     }},
    {"given_back_after_the_heap", "",
     [](CUdeviceptr arena) {
       auto* const pool = heap(arena);
       region(pool, arena), region(pool, arena + 512), region(pool, arena + 1024, 0);
       give_back(arena + 1024);
       nvtxMemHeapReset(domain(), pool);
       give_back(arena + 512);
       nvtxMemHeapUnregister(domain(), pool);
       give_back(arena);
       use(arena, 4096);
     }},
    {"host_heap", "",
     [](CUdeviceptr /*arena*/) {
       std::vector<char> host(kArena);
       const auto address = reinterpret_cast<CUdeviceptr>(host.data());
       give_back(region(heap(address), address));
     }},
};

}  // namespace

int main(int count, char** arguments) {
  list_or_run(count, arguments, kScenarios, [](const Scenario& scenario) { scenario.run(Memory()); });
}
