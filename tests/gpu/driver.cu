// Programs that call the driver themselves: modules, contexts and virtual memory.
// link: -lcuda
#include <cuda.h>

#include <vector>

#include "scenario.cuh"

namespace {

constexpr unsigned kCount = 256;
constexpr size_t kBytes = kCount * sizeof(unsigned);

constexpr const char* kIncrementPtx = R"(
.version 7.0
.target sm_75
.address_size 64
.visible .entry increment(.param .u64 data) {
  .reg .u64 address, offset;
  .reg .u32 index, value;
  ld.param.u64 address, [data];
  cvta.to.global.u64 address, address;
  mov.u32 index, %tid.x;
  mul.wide.u32 offset, index, 4;
  add.u64 address, address, offset;
  ld.global.u32 value, [address];
  add.u32 value, value, 1;
  st.global.u32 [address], value;
  ret;
})";

// A new context, which becomes current, with the kernel loaded.
struct Context {
  Context() {
    ok(cuInit(0));
    ok(cuCtxCreate(&handle, nullptr, 0, 0));
    ok(cuModuleLoadData(&module, kIncrementPtx));
    ok(cuModuleGetFunction(&kernel, module, "increment"));
  }

  ~Context() {
    ok(cuCtxSetCurrent(handle));
    ok(cuModuleUnload(module));
    ok(cuCtxDestroy(handle));
  }

  void increment(CUdeviceptr data) const {
    void* arguments[] = {&data};
    ok(cuLaunchKernel(kernel, 1, 1, 1, kCount, 1, 1, 0, nullptr, arguments, nullptr));
  }

  CUcontext handle = nullptr;
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
};

CUdeviceptr allocate(bool zeroed, size_t bytes = kBytes) {
  CUdeviceptr data = 0;
  ok(cuMemAlloc(&data, bytes));
  if (zeroed) ok(cuMemsetD8(data, 0, bytes));
  return data;
}

void require_all(CUdeviceptr data, unsigned value, std::source_location where = std::source_location::current()) {
  ok(cuCtxSynchronize(), where);
  if (!fixed) return;
  std::vector<unsigned> values(kCount);
  ok(cuMemcpyDtoH(values.data(), data, kBytes), where);
  require(values == std::vector(kCount, value), where);
}

// Two pages of physical memory, and addresses for four.
class Pages {
 public:
  Pages() {
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = kDevice;
    ok(cuMemGetAllocationGranularity(&bytes_, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    ok(cuMemAddressReserve(&base_, 4 * bytes_, 0, 0, 0));
    for (auto& page : pages_) ok(cuMemCreate(&page, bytes_, &properties, 0));
  }

  ~Pages() {
    for (const auto page : pages_) ok(cuMemRelease(page));
    ok(cuMemAddressFree(base_, 4 * bytes_));
  }

  CUdeviceptr map(int page, int slot) const {
    const CUdeviceptr address = base_ + slot * bytes_;
    const CUmemAccessDesc access{kDevice, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    ok(cuMemMap(address, bytes_, 0, pages_[page], 0));
    ok(cuMemSetAccess(address, bytes_, &access, 1));
    return address;
  }

  void unmap(CUdeviceptr address) const {
    ok(cuCtxSynchronize());
    ok(cuMemUnmap(address, bytes_));
  }

 private:
  static constexpr CUmemLocation kDevice{CU_MEM_LOCATION_TYPE_DEVICE, 0};

  size_t bytes_ = 0;
  CUdeviceptr base_ = 0;
  CUmemGenericAllocationHandle pages_[2] = {};
};

}  // namespace

// expect: uninit-read
// builds: per-thread
SCENARIO(each_driver_launch) {
  const Context context;
  CUdeviceptr plain = allocate(fixed), packed = allocate(fixed), configured = allocate(fixed);
  context.increment(plain);  // <- here

  size_t size = sizeof packed;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
  ok(cuLaunchKernel(context.kernel, 1, 1, 1, kCount, 1, 1, 0, nullptr, nullptr, extra));  // <- here

  const CUlaunchConfig config{1, 1, 1, kCount, 1, 1};
  void* arguments[] = {&configured};
  ok(cuLaunchKernelEx(&config, context.kernel, arguments, nullptr));  // <- here
  for (const CUdeviceptr data : {plain, packed, configured}) {
    require_all(data, 1);
    ok(cuMemFree(data));
  }
}

// As PyCUDA ends its contexts.
// expect: uninit-read
SCENARIO(context_ends_with_its_last_user) {
  Context& context = *new Context;
  CUcontext same = nullptr;
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  ok(cuCtxAttach(&same, 0));
  ok(cuCtxDetach(same));
  const CUdeviceptr data = allocate(fixed);
  context.increment(data);  // <- here
  require_all(data, 1);
  ok(cuMemFree(data));
  ok(cuCtxDetach(context.handle));
}

// expect: bad-copy
SCENARIO(driver_memsets_count_elements) {
  const Context context;
  const CUdeviceptr data = allocate(true);
  CUdeviceptr base = 0;
  size_t bytes = 0;
  ok(cuMemGetAddressRange(&base, &bytes, data + 4));
  require(base == data && bytes == kBytes);

  ok(cuMemsetD16(data, 0, fixed ? kBytes / 2 : kBytes));  // <- here
  ok(cuMemsetD32(data, 5, fixed ? kCount : kBytes));      // <- here
  require_all(data, 5);
  ok(cuMemFree(data));
}

// expect: out-of-bounds
SCENARIO(second_of_two_contexts) {
  const Context first;
  const CUdeviceptr in_first = allocate(true);
  first.increment(in_first);
  ok(cuCtxSynchronize());
  {
    const Context second;
    const CUdeviceptr in_second = allocate(true, fixed ? kBytes : kBytes - 4);
    second.increment(in_second);  // <- here
    ok(cuMemcpyPeer(in_second, second.handle, in_first, first.handle, kBytes - 4));
    require_all(in_second, 1);
    ok(cuMemFree(in_second));
  }
  ok(cuCtxSetCurrent(first.handle));
  first.increment(in_first);
  require_all(in_first, 2);
  ok(cuMemFree(in_first));
}

// expect: uninit-read
SCENARIO(fresh_mapping) {
  const Context context;
  const Pages pages;
  const CUdeviceptr data = pages.map(0, 0);
  if (fixed) ok(cuMemsetD32(data, 0, kCount));
  context.increment(data);  // <- here
  require_all(data, 1);
  pages.unmap(data);
}

// expect: clean
SCENARIO(remapping_keeps_data) {
  const Context context;
  const Pages pages;
  const CUdeviceptr low = pages.map(0, 0), high = pages.map(1, 1);
  const CUdeviceptr across_both = high - kBytes / 2;
  ok(cuMemsetD32(across_both, 7, kCount));
  context.increment(across_both);
  pages.unmap(low);
  pages.unmap(high);

  const CUdeviceptr moved_low = pages.map(0, 2), moved_high = pages.map(1, 3);
  context.increment(moved_high - kBytes / 2);
  require_all(moved_high - kBytes / 2, 9);

  const CUdeviceptr alias = pages.map(1, 0);
  ok(cuMemsetD32(alias, 3, kCount));
  require_all(moved_high, 3);
  for (const CUdeviceptr address : {moved_low, moved_high, alias}) pages.unmap(address);
}

// expect: use-after-free
SCENARIO(kernel_uses_unmapped_memory) {
  const Context context;
  const Pages pages;
  const CUdeviceptr data = pages.map(0, 0);
  ok(cuMemsetD32(data, 0, kCount));
  if (!fixed) pages.unmap(data);
  context.increment(data);  // <- here
  require_all(data, 1);
  if (fixed) pages.unmap(data);
}
