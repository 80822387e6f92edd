// Kernels whose names say how their threads are ordered, or what becomes of the words that they load from shared
// memory.
#include <cooperative_groups.h>
#include <cstdint>

[[maybe_unused]] static __device__ uint32_t offset_of(const void* shared) { return __cvta_generic_to_shared(shared); }

static __device__ float* staged(float* tile, const float* in) {
  tile[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  return tile;
}

extern "C" {

__global__ void plain_sum(const float* in, float* out, int count) {
  __shared__ float tile[256];
  staged(tile, in);
  float sum = 0;
  for (int i = 0; i < count; ++i) sum += tile[i];
  for (int i = 0; i < count; ++i) sum += tile[i * blockDim.x + threadIdx.x];
  out[threadIdx.x] = sum;
}

__global__ void plain_histogram(const int* in, float* out, int count) {
  __shared__ float bins[256];
  for (int i = 0; i < count; ++i) atomicAdd(&bins[in[i]], 1.0F);
  __syncthreads();
  out[threadIdx.x] = bins[threadIdx.x];
}

__global__ void plain_last_block(const float* in, float* out, unsigned* next) {
  __shared__ float tile[256];
  out[blockIdx.x] = staged(tile, in)[3];
  __threadfence();
  out[atomicAdd(next, 1)] = 1;
}

__global__ void plain_aligned(const float* in, float* out) {
  __shared__ float few[5];
  extern __shared__ __align__(256) float rest[];
  out[threadIdx.x] = staged(few, in)[1] + staged(rest, in)[2];
}

__global__ void plain_arrival(float* out) {
  asm volatile("bar.arrive 1, 64;" ::: "memory");
  out[threadIdx.x] = 1;
}

__global__ void plain_count(float* out) { out[threadIdx.x] = __syncthreads_count(out[0] > 0); }

__global__ void signals_flag(const float* in, float* out) {
  __shared__ volatile int flag;
  if (threadIdx.x == 0) flag = in[0] > 0;
  while (flag == 0) continue;
  out[threadIdx.x] = 1;
}

__global__ void signals_count(float* out) {
  __shared__ unsigned arrived[32];
  while (atomicAdd(&arrived[threadIdx.y], 1) < blockDim.x) continue;
  out[threadIdx.x] = 1;
}

__global__ void signals_lock(float* out) {
  __shared__ int lock;
  for (bool is_done = false; !is_done;) {
    if (atomicCAS(&lock, 0, 1) != 0) continue;
    out[0] += 1;
    __threadfence();
    atomicExch(&lock, 0);
    is_done = true;
  }
}

#if __CUDA_ARCH__ >= 800
__global__ void signals_wide_tile() {
  cooperative_groups::tiled_partition<64>(cooperative_groups::this_thread_block()).sync();
}
#endif

__global__ void computed_product(const float* in, float* out) {
  __shared__ float tile[256];
  staged(tile, in);
  float sum = 0;
  for (int i = 0; i < 4; ++i) sum += in[i] * tile[i];
  out[threadIdx.x] = sum;
}

__global__ void computed_larger(const float* in, float* out, int* place) {
  __shared__ float tile[256];
  const float other = staged(tile, in)[threadIdx.x ^ 1];
  const bool is_larger = other > in[0];
  out[threadIdx.x] = is_larger ? other : in[1];
  place[threadIdx.x] = is_larger ? 3 : 7;
}

#define SHUFFLED(name, shuffle, widest)                                                             \
  __global__ void name(const float* in, float* out) {                                               \
    __shared__ float tile[256];                                                                     \
    staged(tile, in);                                                                               \
    if (threadIdx.x >= 32) return;                                                                  \
    float sum = tile[threadIdx.x];                                                                  \
    for (int distance = 1; distance <= (widest); distance *= 2) sum += shuffle(~0U, sum, distance); \
    out[threadIdx.x] = sum;                                                                         \
  }
SHUFFLED(computed_warp_sum, __shfl_down_sync, 16)
SHUFFLED(computed_butterfly, __shfl_xor_sync, 16)
SHUFFLED(optional_short_sum, __shfl_down_sync, 4)
SHUFFLED(optional_scan, __shfl_up_sync, 16)

// A merge looks one key past the end of either list.
__global__ void optional_merge(const float* in, float* out, int left, int right, int middle, int end) {
  __shared__ float tile[256];
  staged(tile, in);
  const float first = tile[left + threadIdx.x], second = tile[right + threadIdx.x];
  const bool takes_second = (right + threadIdx.x < end) & ((left + threadIdx.x >= middle) | (second < first));
  out[threadIdx.x] = takes_second ? second : first;
}

__global__ void moved_reversal(const float* in, float* out) {
  __shared__ float tile[256];
  out[threadIdx.x] = staged(tile, in)[255 - threadIdx.x];
}

// The compiler loads all four, whatever the count is.
__global__ void selected_head(const float* in, float* out, int count) {
  __shared__ float tile[256];
  staged(tile, in);
  float sum = in[0];
  for (int i = 0; i < 4; ++i) sum += i < count ? tile[i] : 0;
  out[threadIdx.x] = sum;
}

__global__ void selected_exchange(int* out) {
  __shared__ int cell;
  atomicExch(&cell, out[0]);
}

#if __CUDA_ARCH__ >= 900
#define UNMODELLED(name, text, ...)                                                                \
  __global__ void unmodelled_##name(const void* global) {                                          \
    __shared__ alignas(128) char tile[256];                                                        \
    asm volatile(text ::"r"(offset_of(tile)), "l"(global), "r"(offset_of(tile + 128)) : "memory"); \
  }
UNMODELLED(bulk_load, "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [%0], [%1], 64, [%2];")
UNMODELLED(bulk_store, "cp.async.bulk.global.shared::cta.bulk_group [%1], [%0], 64;")
UNMODELLED(bulk_sum, "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%1], [%0], 64;")
UNMODELLED(tile_load, "cp.async.bulk.tensor.1d.shared::cta.global.mbarrier::complete_tx::bytes [%0], [%1, {0}], [%2];")
UNMODELLED(tile_store, "cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%1, {0}], [%0];")
UNMODELLED(tile_sum, "cp.reduce.async.bulk.tensor.1d.global.shared::cta.add.bulk_group [%1, {0}], [%0];")
UNMODELLED(late_store, "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.u32 [%0], 1, [%2];")
UNMODELLED(late_sum, "red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u32 [%0], 1, [%2];")
UNMODELLED(cluster, "barrier.cluster.arrive; barrier.cluster.wait;")
#endif
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
UNMODELLED(warpgroup,
           "{.reg .f32 d<4>; wgmma.fence.sync.aligned;"
           "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {d0, d1, d2, d3}, %1, %1, 0, 1, 1, 0, 0;"
           "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; st.shared.f32 [%0], d0;}")
#endif
#if __CUDA_ARCH__ >= 1000
UNMODELLED(bulk_zeros, "st.bulk.weak.shared::cta [%0], 64, 0;")
#endif
#ifdef __CUDA_ARCH_FEAT_SM100_ALL
UNMODELLED(tensor_core, "tcgen05.commit.cta_group::1.mbarrier::arrive::one.b64 [%1];")
#endif
}
