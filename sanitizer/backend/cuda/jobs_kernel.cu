// Fills, scans, verifies and examines memory in aligned 16-byte chunks.
#include "backend/cuda/job_batch.hpp"
#include "engine/probes/census.hpp"

namespace gpucheck::cuda {
namespace {

using Atomic64 = unsigned long long;

struct Span {
  Address at;  // of the chunk
  Address begin;
  Address end;  // of its row

  __device__ bool is_whole() const { return at >= begin && at + kChunkBytes <= end; }
};

template <bool kContiguous>
__device__ Span span_of(const Extent& extent, uint64_t row_chunks, uint64_t index) {
  const uint64_t row = kContiguous ? 0 : index / row_chunks;
  const Address begin = kContiguous ? extent.address : extent.row_address(row);
  return {begin / kChunkBytes * kChunkBytes + (index - row * row_chunks) * kChunkBytes, begin,
          begin + extent.row_bytes};
}

// The slow way, for the edges of a row and for damage.
__device__ __noinline__ void restore_bytes(Span span, uint32_t tag, ScanCounts* damage) {
  for (Address at = max(span.at, span.begin); at < min(span.at + kChunkBytes, span.end); ++at) {
    uint8_t* byte = pointer_to<uint8_t>(at);
    if (damage != nullptr && *byte == tag_byte(tag, at)) continue;
    if (damage != nullptr) damage->note(at, 1);
    *byte = tag_byte(tag, at);
  }
}

__device__ uint64_t hash_of_chunk(const Chunk& chunk, Span span) {
  uint64_t hash = 0;
#pragma unroll
  for (uint32_t i = 0; i < 4; ++i) {
    const Address at = span.at + 4 * i;
    if (at < span.begin || at >= span.end) continue;
    const uint32_t mask = span.end - at >= 4 ? ~0U : (1U << 8 * (span.end - at)) - 1;
    hash += hash_of_word(chunk.words[i] & mask, (at - span.begin) / 4);
  }
  return hash;
}

// The usual case, with no arithmetic between the loads.
__device__ bool is_free_of_nan(const Extent& extent, uint64_t first, uint64_t chunks) {
  if (first + (kChunksPerStep - 1) * kJobThreads >= chunks) return false;
  const uint4* source = pointer_to<const uint4>(extent.address / kChunkBytes * kChunkBytes) + first;
  int highest = 0;
#pragma unroll
  for (uint32_t i = 0; i < kChunksPerStep; ++i) {
    const uint4 v = source[i * kJobThreads];
    highest = max(highest, max(max(int(v.x), int(v.y)), max(int(v.z), int(v.w))));
  }
  return highest < 0x7FC00000;
}

template <bool kContiguous>
__device__ void run(const Job& job, const Tags& tags, uint32_t block, uint32_t blocks, ScanCounts& counts) {
  const Extent& extent = job.extent;
  const uint64_t row_chunks = chunks_per_row(extent);
  const uint64_t chunks = row_chunks * extent.rows * extent.planes;
  constexpr uint64_t kTile = kJobThreads * kChunksPerStep;
  for (uint64_t first = block * kTile + threadIdx.x; first < chunks; first += blocks * kTile) {
    if (kContiguous && job.kind == Job::Kind::scan && job.cast.mask == 0 && is_free_of_nan(extent, first, chunks))
      continue;
    uint4 loaded[kChunksPerStep];
#pragma unroll
    for (uint32_t i = 0; i < kChunksPerStep; ++i) {
      const Span span = span_of<kContiguous>(extent, row_chunks, first + i * kJobThreads);
      if (first + i * kJobThreads >= chunks || span.at >= span.end) continue;
      if (job.kind != Job::Kind::fill) {
        loaded[i] = *pointer_to<const uint4>(span.at);
      } else if (span.is_whole()) {
        *pointer_to<uint4>(span.at) = make_uint4(job.tag, job.tag, job.tag, job.tag);
      } else {
        restore_bytes(span, job.tag, nullptr);
      }
    }
    if (job.kind == Job::Kind::fill) continue;
#pragma unroll
    for (uint32_t i = 0; i < kChunksPerStep; ++i) {
      const Span span = span_of<kContiguous>(extent, row_chunks, first + i * kJobThreads);
      if (first + i * kJobThreads >= chunks || span.at >= span.end) continue;
      const uint4 v = loaded[i];
      if (job.kind == Job::Kind::scan) {
        scan_chunk({{v.x, v.y, v.z, v.w}}, span.at, span.begin, span.end, tags, job.cast, counts);
      } else if (job.kind == Job::Kind::examine) {
        examine_chunk({{v.x, v.y, v.z, v.w}}, span.at, span.begin, span.end, format_of(static_cast<DataType>(job.tag)),
                      tags, counts);
      } else if (job.kind == Job::Kind::hash) {
        counts.hash += hash_of_chunk({{v.x, v.y, v.z, v.w}}, span);
      } else if (v.x != job.tag || v.y != job.tag || v.z != job.tag || v.w != job.tag) {
        ScanCounts damage = counts;  // a copy, so that `counts` stays in registers
        restore_bytes(span, job.tag, &damage);
        counts = damage;
      }
    }
  }
}

__device__ void add_up(ScanCounts& total, const ScanCounts& part) {
  const auto cell = [](uint64_t& field) { return reinterpret_cast<Atomic64*>(&field); };
  if (part.lookalikes != 0) atomicAdd(cell(total.lookalikes), part.lookalikes);
  if (part.hash != 0) atomicAdd(cell(total.hash), part.hash);
  if (part.found == 0) return;
  atomicAdd(cell(total.found), part.found);
  atomicAdd(cell(total.pairs), part.pairs);
  atomicAdd(cell(total.solid_chunks), part.solid_chunks);
  atomicMax(cell(total.first), ~part.first);
  atomicMax(cell(total.end), part.end);
}

// Into the first lane. Atomics on 64 bits of shared memory are slow when a whole block makes them.
__device__ void add_up_warp(ScanCounts& counts) {
  if (!__any_sync(~0U, (counts.found | counts.lookalikes | counts.hash) != 0)) return;
  for (int lanes = 16; lanes != 0; lanes /= 2) {
    const auto neighbours = [lanes](uint64_t value) { return __shfl_down_sync(~0U, value, lanes); };
    counts.found += neighbours(counts.found);
    counts.pairs += neighbours(counts.pairs);
    counts.solid_chunks += neighbours(counts.solid_chunks);
    counts.lookalikes += neighbours(counts.lookalikes);
    counts.hash += neighbours(counts.hash);
    counts.first = min(counts.first, neighbours(counts.first));
    counts.end = max(counts.end, neighbours(counts.end));
  }
}

__device__ void answer(const JobBatch& batch) {
  for (uint32_t job = 0; job < batch.job_count; ++job) {
    const volatile ScanCounts& total = batch.totals->counts[job];
    const ScanCounts counts{total.found,  total.pairs, total.solid_chunks, total.lookalikes,
                            ~total.first, total.end,   total.hash};
    ScanResult& result = batch.answer->results[job];
    const bool sampled = batch.jobs[job].kind == Job::Kind::scan && counts.found != 0;
    const uint32_t words = sampled ? words_to_sample(batch.jobs[job].extent, counts.first) : 0;
    for (uint32_t word = threadIdx.x; sampled && word < kSampleWords; word += kJobThreads) {
      const bool unwritten = word < words && is_unwritten_at(counts.first + 4 * word, batch.tags, batch.jobs[job].cast);
      const uint32_t bits = __ballot_sync(~0U, unwritten);
      if (word % 32 == 0) result.sample[word / 32] = bits;
    }
    __syncthreads();
    if (threadIdx.x != 0) continue;
    result.counts = counts;
    result.sample_words = words;
    batch.totals->counts[job] = {0, 0, 0, 0, 0, 0};
  }
  if (threadIdx.x == 0) batch.totals->blocks_done = 0;
  __threadfence_system();
  __syncthreads();
  if (threadIdx.x == 0) *static_cast<volatile uint32_t*>(&batch.answer->sequence) = batch.sequence;
}

}  // namespace

extern "C" __global__ void __launch_bounds__(kJobThreads, 4) gpucheck_jobs(const __grid_constant__ JobBatch batch) {
  uint32_t index = 0;
  while (blockIdx.x >= batch.block_ends[index]) ++index;
  const uint32_t first_block = index == 0 ? 0 : batch.block_ends[index - 1];
  const uint32_t blocks = batch.block_ends[index] - first_block;
  const Job& job = batch.jobs[index];
  ScanCounts counts;
  if (batch.can_be_cancelled &&
      __syncthreads_or(threadIdx.x == 0 && current(&batch.answer->cancelled) == batch.sequence)) {
    // The memory is the program's by now.
  } else if (job.extent.rows == 1 && job.extent.planes == 1) {
    run<true>(job, batch.tags, blockIdx.x - first_block, blocks, counts);
  } else {
    run<false>(job, batch.tags, blockIdx.x - first_block, blocks, counts);
  }
  if (batch.totals == nullptr) return;

  __shared__ uint64_t block_cells[sizeof(ScanCounts) / sizeof(uint64_t)];
  __shared__ bool is_last;
  auto& in_block = *reinterpret_cast<ScanCounts*>(block_cells);
  if (threadIdx.x == 0) in_block = {0, 0, 0, 0, 0, 0};
  __syncthreads();
  add_up_warp(counts);
  if (threadIdx.x % 32 == 0) add_up(in_block, counts);
  __syncthreads();
  if (threadIdx.x == 0) {
    in_block.first = ~in_block.first;
    add_up(batch.totals->counts[index], in_block);
    __threadfence();
    is_last = atomicAdd(&batch.totals->blocks_done, 1) == gridDim.x - 1;
  }
  __syncthreads();
  if (is_last) answer(batch);
}

// The driver moves the stacks of all kernels down, by as much as the patches need.
extern "C" __global__ void gpucheck_stack_top(uint32_t* top) { asm volatile("stacksave.u32 %0;" : "=r"(*top)); }

// Copies `bytes` and fills the rest of 16 with zeros. Its trace shows whether the Sanitizer API tells the two apart.
extern "C" __global__ void gpucheck_zero_fill(const void* source, uint32_t bytes) {
#if __CUDA_ARCH__ >= 800
  __shared__ uint4 tile;
  const auto to = static_cast<uint32_t>(__cvta_generic_to_shared(&tile));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2; cp.async.wait_all;" ::"r"(to), "l"(source), "r"(bytes));
#endif
}

}  // namespace gpucheck::cuda
