// A queue of work on one device, which runs in order.
#pragma once

#include <memory>

#include "gpucheck/device.hpp"

struct CUstream_st;

namespace gpucheck {
namespace detail {
class Queue;
// What the factors of a float product may be rounded to.
enum class Precision { fp32, tf32, bf16 };
}  // namespace detail

// A copy refers to the same queue. Use a queue from one thread at a time.
class Stream {
 public:
  explicit Stream(Device device = Device::preferred());

  Device device() const { return device_; }

  // Blocks until the work queued so far is done. Throws if any of it failed.
  void synchronize(Location where = Location::here()) const;
  // Later work on this stream runs after the work queued on `other` so far. Does not block on the same kind of device.
  void wait_for(const Stream& other, Location where = Location::here()) const;

  // The cudaStream_t; null on the CPU device.
  CUstream_st* native() const;

  detail::Queue& queue() const { return *queue_; }

 private:
  Device device_;
  std::shared_ptr<detail::Queue> queue_;
};

}  // namespace gpucheck
