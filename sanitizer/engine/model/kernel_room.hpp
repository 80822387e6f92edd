// Tells whether a kernel of ours can be put on one of the program's streams without the risk of stopping it.
#pragma once

#include <vector>

#include "engine/model/order.hpp"

namespace gpucheck {

// A persistent kernel may hold every multiprocessor until the host has copied something on another stream. Copies need
// none, so that works, unless a scan or a fill of ours is stuck in front of the copy. Not thread-safe.
class KernelRoom {
 public:
  // `blocks` is 0 for a kernel that is known to end by itself.
  void launched(const Order& order, Stamp launch, const Backend* backend, uint64_t blocks) {
    if (launch.stream >= streams_.size()) streams_.resize(launch.stream + 1);
    Stream& stream = streams_[launch.stream];
    stream.latest_tick = launch.tick;
    // A small launch may be queued behind a large one that has not ended.
    if (blocks != 0)
      stream.suspect = {launch, backend,
                        order.is_awaited(stream.suspect.launch) ? blocks : std::max(blocks, stream.suspect.blocks)};
  }

  // The program has talked to a running kernel, so its next launch may also overtake a job of ours and shut it out.
  void kernel_was_signalled() { kernels_wait_for_host_ = true; }
  bool has_kernels_that_wait() const { return kernels_wait_for_host_; }

  // For the stream of `work`. A kernel of the program's own that was queued there since shows that it expects room.
  bool is_certain(const Order& order, const Backend& backend, Stamp work) const {
    const uint64_t own_tick = work.stream < streams_.size() ? streams_[work.stream].latest_tick : 0;
    uint64_t blocks = 0;
    for (const Stream& other : streams_) {
      const auto& [launch, device, its_blocks] = other.suspect;
      if (device != &backend || launch.tick <= own_tick) continue;
      if (kernels_wait_for_host_ || !order.precedes(launch, work.stream)) blocks += its_blocks;
    }
    return blocks < backend.multiprocessors();
  }

  void found_busy() { busy_until_ = coarse_now() + kBusySpell; }
  bool was_busy_lately() const { return coarse_now() < busy_until_; }

 private:
  // Asking a busy device whether it is idle takes 0.1 ms, so this keeps that within 1% of the time.
  static constexpr std::chrono::milliseconds kBusySpell{10};

  struct Suspect {
    Stamp launch;
    const Backend* backend = nullptr;
    uint64_t blocks = 0;
  };

  struct Stream {
    uint64_t latest_tick = 0;
    Suspect suspect;
  };

  std::vector<Stream> streams_;
  bool kernels_wait_for_host_ = false;
  Clock::time_point busy_until_;
};

}  // namespace gpucheck
