#pragma once

#include <algorithm>
#include <memory>

#include "engine/findings/usage.hpp"

namespace gpucheck {

// The time that copies of one kind and about one size take. The host's clock would count the kernels that a copy waits
// for, and miss an asynchronous copy altogether, so some copies are timed on the device and stand for the rest.
class CopyMeter {
 public:
  static constexpr uint64_t kSmallBytes = 64 << 10;  // up to here, a copy's time hardly depends on its size

  bool wants_sample(uint64_t bytes) const {
    return !stopwatch_ && (calls() < kFirstSamples || calls() % kSamplePeriod == 0 || bytes >= kAlwaysSampledBytes);
  }

  // `holds_host`: the call returned no sooner than the copy ended, or else it is too small to take longer than the
  // call.
  void add(uint64_t bytes, Seconds in_call, bool holds_host, std::shared_ptr<Stopwatch> stopwatch) {
    if (stopwatch) {
      priced_ = total();
      unpriced_ = {};
      stopwatch_ = std::move(stopwatch);
      timed_bytes_ = bytes;
    }
    unpriced_ += {1, bytes, in_call};
    holds_host_ = holds_host;
    in_calls_ += in_call;
  }

  void extend_last(Seconds more) { unpriced_.time += more; }

  // Call it from a hook, since it asks the device.
  void read_stopwatch() {
    const std::optional<Seconds> elapsed = stopwatch_ ? stopwatch_->elapsed() : std::nullopt;
    if (!elapsed) return;
    sample_ = {1, timed_bytes_, *elapsed};
    stopwatch_.reset();
  }

  Cost total() const {
    Cost rest = unpriced_;
    if (sample_.bytes != 0) {
      const double samples = sample_.bytes <= kSmallBytes
                                 ? static_cast<double>(rest.calls)
                                 : static_cast<double>(rest.bytes) / static_cast<double>(sample_.bytes);
      rest.time = holds_host_ ? std::min(rest.time, samples * sample_.time) : samples * sample_.time;
    }
    return rest += priced_;
  }

  // What the calls spent waiting for earlier work, if that is most of their time.
  Cost behind_other_work() const {
    const Seconds copying = total().time;
    return in_calls_ > 2 * copying ? Cost{calls(), 0, in_calls_ - copying} : Cost{};
  }

 private:
  static constexpr uint64_t kFirstSamples = 4;               // the very first copies are slower than the rest
  static constexpr uint64_t kSamplePeriod = 64;              // each sample costs two calls to the driver
  static constexpr uint64_t kAlwaysSampledBytes = 16 << 20;  // beside such a copy, those are free

  uint64_t calls() const { return priced_.calls + unpriced_.calls; }

  Cost priced_;
  Cost unpriced_;
  Cost sample_;
  Seconds in_calls_{0};
  bool holds_host_ = true;
  std::shared_ptr<Stopwatch> stopwatch_;
  uint64_t timed_bytes_ = 0;
};

}  // namespace gpucheck
