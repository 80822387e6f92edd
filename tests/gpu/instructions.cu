// Loads and stores that are not what they seem: vectors, atomics, asynchronous copies and tensor maps.
// link: -lcuda
#include <cuda.h>
#include <cuda_fp16.h>

#include <cuda/ptx>

#include "arrays.cuh"

namespace {

struct alignas(16) Point {
  float x, y, z;
};

__global__ void write_all_lanes_but(int* out, int skipped, int period, int count) {
  for (int i = thread_index(); i < count; i += kThreads) {
    if (i % period != skipped) out[i] = 1;
  }
}

__global__ void count_positive(const int4* in, int* out) {
  __shared__ int counts[32];
  const int4 v = in[threadIdx.x];
  counts[threadIdx.x] = (v.x > 0) + (v.y > 0) + (v.z > 0) + (v.w > 0);
  __syncthreads();
  out[threadIdx.x] = counts[31 - threadIdx.x];
}

__global__ void larger_of_pair(const int2* in, int* out) {
  const int2 v = in[threadIdx.x];
  out[threadIdx.x] = max(v.x, v.y) > 0;
}

__global__ void sum_through_shared(const Point* in, float* out) {
  __shared__ Point tile[32];
  tile[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  const Point point = tile[31 - threadIdx.x];
  out[threadIdx.x] = point.x + point.y + point.z;
}

__global__ void sum_fields(const Point* in, float* out) {
  const Point point = in[threadIdx.x];
  out[threadIdx.x] = point.x + point.y + point.z;
}

__global__ void keep_every_other(const Point* in, Point* out) {
  const Point point = in[threadIdx.x];
  if (point.x * threadIdx.x < 16) out[threadIdx.x] = point;
}

__global__ void exchange(unsigned long long* wide, float* narrow) {
  atomicExch(wide + threadIdx.x, ~0ULL);
  atomicExch_system(narrow + threadIdx.x, 1.0F);
  atomicAdd(narrow + threadIdx.x, 1.0F);
}

__global__ void swap_out(int* cells, int* out) { out[threadIdx.x] = atomicExch(cells + threadIdx.x, 1) != 0; }
__global__ void find_least(int* least) { atomicMin(least, threadIdx.x); }

__global__ void copy_with_zero_fill(const char* in, int bytes, int* out) {
#if __CUDA_ARCH__ >= 800
  __shared__ int4 tile[32];
  const int left = min(max(bytes - int(threadIdx.x) * 16, 0), 16);
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2; cp.async.wait_all;" ::"r"(
                   unsigned(__cvta_generic_to_shared(tile + threadIdx.x))),
               "l"(in + threadIdx.x * 16), "r"(left)
               : "memory");
  out[threadIdx.x] = tile[threadIdx.x].x;
#endif
}

__global__ void read_then_write(const int* in, int* same, int* out, int last) {
  *out = in[last];
  __threadfence();
  same[last] = 1;
}

template <int kFields>
__global__ void move_then_overrun(const volatile int* from, volatile int* to, int* table, int last) {
#pragma unroll
  for (int i = 0; i < kFields; ++i) to[i] = from[i];
  table[last] = 1;
}

__global__ void read_double_at(const char* bytes, int offset, float* out) {
  *out = *reinterpret_cast<const double*>(bytes + offset);
}

constexpr int kTile = 16;

// Counts the positive elements of one tile.
__global__ void load_tile(const __grid_constant__ CUtensorMap map, int x, int y, int* out) {
#if __CUDA_ARCH__ >= 900
  using namespace cuda::ptx;
  __shared__ alignas(128) float tile[kTile * kTile];
  __shared__ uint64_t barrier;
  mbarrier_init(&barrier, 1);
  fence_proxy_async();
  const int corner[2] = {x, y};
  mbarrier_arrive_expect_tx(sem_release, scope_cta, space_shared, &barrier, sizeof tile);
  cp_async_bulk_tensor(space_cluster, space_global, tile, &map, corner, &barrier);
  while (!mbarrier_try_wait_parity(&barrier, 0)) {
  }
  *out = 0;
  for (const float value : tile) *out += value > 0;
#endif
}

CUtensorMap map_of(float* matrix, cuuint64_t columns, cuuint64_t rows, cuuint64_t pitch) {
  const cuuint64_t sizes[] = {columns, rows};
  const cuuint64_t stride = pitch * sizeof(float);
  const cuuint32_t tile[] = {kTile, kTile};
  const cuuint32_t steps[] = {1, 1};
  CUtensorMap map{};
  ok(cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 2, matrix, sizes, &stride, tile, steps,
                            CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE,
                            CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  return map;
}

}  // namespace

// expect: uninit-read
SCENARIO(lane_is_summed_through_shared_memory) {
  const ArrayOf<int> in(128), out(32);
  write_all_lanes_but<<<1, kThreads>>>(in, fixed ? -1 : 3, 4, 128);
  count_positive<<<1, 32>>>(reinterpret_cast<int4*>(in.get()), out);  // <- here
  require(download(out.get(), 32)[0] == 4);
}

// expect: uninit-read
SCENARIO(one_lane_in_the_middle_is_unwritten) {
  const ArrayOf<int> in(128), out(32);
  write_all_lanes_but<<<1, kThreads>>>(in, fixed ? -1 : 41, 128, 128);
  count_positive<<<1, 32>>>(reinterpret_cast<int4*>(in.get()), out);  // <- here
  require(download(out.get(), 32)[10] == 4);
}

// expect: uninit-read
SCENARIO(first_of_each_pair_is_unwritten) {
  const ArrayOf<int> in(64), out(32);
  write_all_lanes_but<<<1, kThreads>>>(in, fixed ? -1 : 0, 2, 64);
  larger_of_pair<<<1, 32>>>(reinterpret_cast<int2*>(in.get()), out);  // <- here
  require(download(out.get(), 32)[0] == 1);
}

// expect: clean
SCENARIO(padding_comes_along_in_vectors) {
  const ArrayOf<Point> in(32), kept(32);
  const Array out(32);
  write_all_lanes_but<<<1, kThreads>>>(reinterpret_cast<int*>(in.get()), 3, 4, 128);
  sum_fields<<<1, 32>>>(in, out);
  sum_through_shared<<<1, 32>>>(in, out);
  keep_every_other<<<1, 32>>>(in, kept);
  ok(cudaDeviceSynchronize());
}

// expect: clean
SCENARIO(exchanges_give_first_values) {
  const ArrayOf<unsigned long long> wide(32);
  const Array narrow(32);
  exchange<<<1, 32>>>(wide, narrow);
  require_all(narrow, 2, 32);
}

// expect: uninit-read
SCENARIO(exchange_uses_old_value) {
  const ArrayOf<int> cells = ones_if_fixed<int>(32), out(32);
  swap_out<<<1, 32>>>(cells, out);  // <- here
  require(download(out.get(), 32)[0] == 1);
}

// expect: uninit-read
SCENARIO(minimum_starts_unwritten) {
  const ArrayOf<int> least = ones_if_fixed<int>(1);
  find_least<<<1, 32>>>(least);  // <- here
  require(download(least.get(), 1)[0] == 0);
}

// expect: out-of-bounds
SCENARIO(zero_fill_stops_too_late) {
  const ArrayOf<char> in = ones<char>(101);
  const ArrayOf<int> out(32);
  copy_with_zero_fill<<<1, 32>>>(in, fixed ? 101 : 120, out);  // <- here
  ok(cudaDeviceSynchronize());
}

// expect: out-of-bounds
// needs: Sanitizer API 13.5
SCENARIO(zero_fill_stops_one_byte_late) {
  const ArrayOf<char> in = ones<char>(101);
  const ArrayOf<int> out(32);
  copy_with_zero_fill<<<1, 32>>>(in, fixed ? 101 : 102, out);  // <- here
  ok(cudaDeviceSynchronize());
}

// expect: out-of-bounds
// findings: 2
SCENARIO(stray_read_then_stray_write) {
  const ArrayOf<int> data = ones<int>(), out(1);
  read_then_write<<<1, 1>>>(data, data, out, fixed ? kCount - 1 : kCount);  // <- here
  ok(cudaDeviceSynchronize());
}

// expect: out-of-bounds
SCENARIO(overrun_after_more_moves_than_a_table_holds) {
  constexpr int kFields = 1200;
  const ArrayOf<int> from(kFields), to(kFields), table(kCount);
  write_all_lanes_but<<<1, kThreads>>>(from, -1, 1, 1);
  move_then_overrun<kFields><<<1, 1>>>(from, to, table, fixed ? kCount - 1 : kCount);  // <- here
  ok(cudaDeviceSynchronize());
}

// expect: cuda-error
// findings: 1
SCENARIO(misaligned_double) {
  const ArrayOf<char> bytes = ones<char>(64);
  const Array out(1);
  read_double_at<<<1, 1>>>(bytes, fixed ? 8 : 12, out);  // <- here
  ok(cudaDeviceSynchronize());
}

// expect: uninit-read
// needs: Sanitizer API 13.5
SCENARIO(tile_reaches_unwritten_rows) {
  const Array matrix(64 * 64);
  const ArrayOf<int> out(1);
  fill<<<16, kThreads>>>(matrix, 1, 64 * 40);
  load_tile<<<1, 1>>>(map_of(matrix, 64, 64, 64), 16, fixed ? 24 : 25, out);  // <- here
  require(download(out.get(), 1)[0] == kTile * kTile);
}

// expect: out-of-bounds
// needs: Sanitizer API 13.5
SCENARIO(tensor_map_has_a_row_too_many) {
  const Array matrix = ones(64 * 20);
  const ArrayOf<int> out(1);
  load_tile<<<1, 1>>>(map_of(matrix, 60, fixed ? 20 : 21, 64), 48, 16, out);  // <- here
  require(download(out.get(), 1)[0] == 12 * 4);
}

__global__ void add_to_half(__half* values, int index) { atomicAdd(values + index, __float2half(1)); }  // <- here

// An atomic on a half loads and swaps the word around it.
// expect: out-of-bounds
SCENARIO(atomic_on_the_last_of_three_halves) {
  const ArrayOf<__half> values(std::vector<__half>(3, __float2half(0)));
  add_to_half<<<1, 32>>>(values, fixed ? 2 : 4);
  require(!fixed || __half2float(download(values.get(), 3)[2]) == 32);
}
