// A copy or a memset, as the hooks describe it and as the watches pass it on.
#pragma once

#include "engine/checks/bad_copy.hpp"
#include "engine/findings/ledger.hpp"

namespace gpucheck {

struct Copy {
  CopySide to;
  CopySide from;
  bool is_memset = false;
  bool blocking = false;       // the program may reuse both sides, on any stream, once the call returns
  bool deferred = false;       // even a pageable source is read later, in stream order
  bool is_emulated = false;    // `after` is called before the bytes move
  bool in_graph = false;       // its order among the graph's kernels is not known
  bool reads_at_once = false;  // the source is read during the call, even if it is pinned
  Queue queue;
  AllocationPtr graphs_host_buffer;  // what the host's side was when a graph took this copy
};

struct CopyPlan {
  Copy copy;
  const Stack* stack = nullptr;
  CopyPlace to;
  CopyPlace from;
  bool faulty = false;  // and reported
  // The driver would have refused it but for the red zone or the quarantine, so the engine must.
  bool refused = false;
  std::shared_ptr<ScanTicket> scan;

  Interval call;
  Stamp stamp;
  std::shared_ptr<ScanTicket> hash_before;
  bool may_signal_kernel = false;  // that is running, and so may change the device's side at any time
  bool has_room = true;  // for a kernel of ours beside it; without that, the CPU looks at the host's side instead
  bool source_is_settled = false;  // though it is pinned, since nothing that is queued can write to it
  bool scans_destination = false;  // on the host, once the download has landed
  bool is_hashed = false;
  std::shared_ptr<Stopwatch> stopwatch;

  static bool is_on_device(const CopySide& side, const CopyPlace& place) {
    return side.claim == Claim::opaque || place.space() == Space::device || place.space() == Space::managed;
  }
  bool is_upload() const { return is_on_device(copy.to, to) && !is_on_device(copy.from, from); }
  bool is_download() const { return !copy.is_memset && !is_on_device(copy.to, to) && is_on_device(copy.from, from); }
  bool is_timed() const { return !copy.is_memset || copy.is_emulated || to.space() != Space::device; }
  uint64_t bytes() const { return copy.to.extent.bytes(); }

  Extent replaced() const { return copy.in_graph ? Extent{} : copy.to.extent; }

  // For an upload or a download.
  const Extent& host_extent() const { return is_upload() ? copy.from.extent : copy.to.extent; }
  const Extent& device_extent() const { return is_upload() ? copy.to.extent : copy.from.extent; }
  const CopyPlace& host_place() const { return is_upload() ? from : to; }
  const CopyPlace& device_place() const { return is_upload() ? to : from; }

  Activity activity() const {
    if (!is_upload() && !is_download()) return Activity::device_copies;
    if (host_place().space() == Space::pinned)
      return is_upload() ? Activity::pinned_uploads : Activity::pinned_downloads;
    return is_upload() ? Activity::pageable_uploads : Activity::pageable_downloads;
  }

  // Whether the CPU may look at the host's side now. Pinned memory is read later, in stream order, and pools and
  // mappings on the host may be closed to the CPU.
  bool host_side_is_settled() const {
    const Allocation* buffer = host_place().allocation.get();
    const bool is_early = is_upload() && (copy.reads_at_once || source_is_settled);
    if (buffer == nullptr || buffer->space == Space::pageable) return copy.blocking || is_early || !copy.deferred;
    return (copy.blocking || is_early) &&
           (buffer->allocator == Allocator::pinned || buffer->allocator == Allocator::registered);
  }
};

}  // namespace gpucheck
