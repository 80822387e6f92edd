#include "gpucheck/stream.hpp"

#include "core/preconditions.hpp"

namespace gpucheck {

Stream::Stream(Device device) : device_(device), queue_(detail::backend_of(device).make_queue()) {}

void Stream::synchronize(Location where) const {
  detail::require_not_recording("synchronize", *this, where);
  queue_->synchronize(where);
}

void Stream::wait_for(const Stream& other, Location where) const {
  detail::require_not_recording("wait_for", *this, where);
  detail::require_not_recording("wait_for", other, where);
  if (device_.is_cuda() == other.device_.is_cuda()) {
    queue_->wait_for(*other.queue_, where);
  } else {
    other.synchronize(where);
  }
}

CUstream_st* Stream::native() const { return queue_->native(); }

}  // namespace gpucheck
