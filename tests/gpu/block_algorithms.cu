// CUB's algorithms for a block and a warp, inside kernels of the program's own, on tiles that are only partly full.
#include <cub/block/block_discontinuity.cuh>
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>

#include "arrays.cuh"

namespace {

constexpr int kWidth = 96, kItems = 4, kTile = kWidth * kItems, kValid = kTile - 53, kBins = 16;

template <cub::BlockLoadAlgorithm kLoad, cub::BlockScanAlgorithm kScan, cub::BlockStoreAlgorithm kStore>
__global__ void running_sum(int* out, const int* in, bool syncs) {
  using Load = cub::BlockLoad<int, kWidth, kItems, kLoad>;
  using Scan = cub::BlockScan<int, kWidth, kScan>;
  using Store = cub::BlockStore<int, kWidth, kItems, kStore>;
  __shared__ union {
    typename Load::TempStorage load;
    typename Scan::TempStorage scan;
    typename Store::TempStorage store;
  } room;
  int items[kItems];
  Load(room.load).Load(in, items, kValid, 0);
  if (syncs) __syncthreads();
  Scan(room.scan).InclusiveSum(items, items);
  __syncthreads();
  Store(room.store).Store(out, items, kValid);
}

template <cub::BlockReduceAlgorithm kWay>
__global__ void partial_sum(int* out, const int* in, int valid) {
  using Reduce = cub::BlockReduce<int, kWidth, kWay>;
  __shared__ typename Reduce::TempStorage room;
  const int sum = Reduce(room).Sum(in[threadIdx.x], valid);
  if (threadIdx.x == 0) *out = sum;
}

template <cub::BlockHistogramAlgorithm kWay>
__global__ void count_bins(int* out, const int* in) {
  using Histogram = cub::BlockHistogram<int, kWidth, kItems, kBins, kWay>;
  __shared__ typename Histogram::TempStorage room;
  __shared__ int bins[kBins];
  int items[kItems];
  cub::LoadDirectBlocked(threadIdx.x, in, items);
  Histogram(room).Histogram(items, bins);
  __syncthreads();
  if (threadIdx.x < kBins) out[threadIdx.x] = bins[threadIdx.x];
}

__global__ void count_distinct(int* out, bool merges) {
  using Radix = cub::BlockRadixSort<int, kWidth, kItems>;
  using Merge = cub::BlockMergeSort<int, 64, kItems>;
  using Heads = cub::BlockDiscontinuity<int, kWidth>;
  __shared__ Radix::TempStorage radix;
  __shared__ Merge::TempStorage merge;
  __shared__ Heads::TempStorage heads;
  int keys[kItems], is_head[kItems];
  for (int i = 0; i < kItems; ++i) keys[i] = (threadIdx.x * kItems + i) * 7 % kBins;
  if (merges) {
    Merge(merge).Sort(keys, cuda::std::less<>{});
    if (threadIdx.x == 63) *out = keys[kItems - 1] + 1;
    return;
  }
  Radix(radix).Sort(keys);
  Heads(heads).FlagHeads(is_head, keys, cuda::std::not_equal_to<>{});
  for (const int head : is_head) atomicAdd(out, head);
}

// A warp of a size that is no power of two goes through shared memory.
template <int kLanes>
__global__ void sum_of_running_sums(int* out, const int* in) {
  __shared__ typename cub::WarpScan<int, kLanes>::TempStorage scan;
  __shared__ typename cub::WarpReduce<int, kLanes>::TempStorage reduce;
  int running = 0;
  cub::WarpScan<int, kLanes>(scan).InclusiveSum(in[threadIdx.x], running);
  const int sum = cub::WarpReduce<int, kLanes>(reduce).Sum(running);
  if (threadIdx.x == 0) *out = sum;
}

template <class... Arguments>
std::vector<int> result_of(void (*kernel)(int*, Arguments...), int threads, auto... arguments) {
  const ArrayOf<int> out(std::vector<int>(kTile, 0));
  kernel<<<1, threads>>>(out, arguments...);  // <- here
  return download(out.get(), kTile);
}

}  // namespace

// expect: shared-race
SCENARIO(storage_is_reused_without_a_barrier) {
  const ArrayOf<int> in = ones<int>(kTile);
  const auto kernel = running_sum<cub::BLOCK_LOAD_TRANSPOSE, cub::BLOCK_SCAN_RAKING, cub::BLOCK_STORE_TRANSPOSE>;
  const int last = result_of(kernel, kWidth, in.get(), fixed)[kValid - 1];
  require(!fixed || last == kValid);
}

// expect: clean
SCENARIO(scans_and_transposes) {
  using namespace cub;
  const ArrayOf<int> in = ones<int>(kValid);
  for (const auto kernel :
       {running_sum<BLOCK_LOAD_WARP_TRANSPOSE, BLOCK_SCAN_WARP_SCANS, BLOCK_STORE_WARP_TRANSPOSE>,
        running_sum<BLOCK_LOAD_WARP_TRANSPOSE_TIMESLICED, BLOCK_SCAN_RAKING_MEMOIZE, BLOCK_STORE_VECTORIZE>}) {
    require(result_of(kernel, kWidth, in.get(), true)[kValid - 1] == kValid);
  }
}

// expect: clean
SCENARIO(reductions_of_partial_tiles) {
  const ArrayOf<int> in = ones<int>(kTile);
  for (const auto kernel : {partial_sum<cub::BLOCK_REDUCE_RAKING>, partial_sum<cub::BLOCK_REDUCE_WARP_REDUCTIONS>,
                            partial_sum<cub::BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY>}) {
    for (const int valid : {kWidth, 41}) require(result_of(kernel, kWidth, in.get(), valid)[0] == valid);
  }
  require(result_of(sum_of_running_sums<32>, 32, in.get())[0] == 32 * 33 / 2);
  require(result_of(sum_of_running_sums<24>, 24, in.get())[0] == 24 * 25 / 2);
}

// expect: clean
SCENARIO(sorts_and_histograms) {
  const ArrayOf<int> in = ones<int>(kTile);
  for (const auto kernel : {count_bins<cub::BLOCK_HISTO_SORT>, count_bins<cub::BLOCK_HISTO_ATOMIC>})
    require(result_of(kernel, kWidth, in.get())[1] == kTile);
  require(result_of(count_distinct, kWidth, false)[0] == kBins);
  require(result_of(count_distinct, 64, true)[0] == kBins);
}
