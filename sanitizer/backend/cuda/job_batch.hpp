// What the fill and scan kernel is given. Shared by the host and the device.
#pragma once

#include "engine/probes/scan.hpp"

namespace gpucheck::cuda {

// NOLINTBEGIN(modernize-avoid-c-arrays): device code

inline constexpr uint32_t kJobThreads = 256;
inline constexpr uint32_t kChunksPerStep = 4;  // loads in flight for each thread, to hide their latency

// In device memory. All zeros between launches, so `first` is kept inverted.
struct JobTotals {
  ScanCounts counts[kMaxJobs];
  uint32_t blocks_done;
};

// In mapped host memory, where it can be read without a driver call, even after the context is lost.
struct JobAnswer {
  ScanResult results[kMaxJobs];
  uint32_t sequence;
  uint32_t cancelled;  // the host's: a batch with this sequence is to do nothing
};

struct JobBatch {
  Job jobs[kMaxJobs];
  uint32_t block_ends[kMaxJobs];  // job i takes the blocks up to here
  uint32_t job_count;
  uint32_t sequence;
  Tags tags;
  JobTotals* totals;  // null when nobody waits for an answer
  JobAnswer* answer;
  bool can_be_cancelled;  // each block then pays for a look at host memory
};

// NOLINTEND(modernize-avoid-c-arrays)

GPUCHECK_HOST_DEVICE uint64_t chunks_per_row(const Extent& extent) {
  const bool aligned_rows = (extent.pitch | extent.plane_pitch) % kChunkBytes == 0;
  const uint64_t lead = aligned_rows ? extent.address % kChunkBytes : kChunkBytes - 1;
  return (lead + extent.row_bytes + kChunkBytes - 1) / kChunkBytes;
}

}  // namespace gpucheck::cuda
