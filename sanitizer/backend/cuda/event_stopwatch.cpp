#include "backend/cuda/event_stopwatch.hpp"

#include "backend/cuda/context_scope.hpp"
#include "backend/cuda/waiting.hpp"

namespace gpucheck::cuda {
namespace {

constexpr size_t kMaxPairs = 1024;  // past this, copies are priced from the samples so far

}  // namespace

class EventStopwatches::Running : public Stopwatch {
 public:
  Running(EventStopwatches& owner, const Pair& events, CUstream stream)
      : owner_(owner), events_(events), stream_(stream) {
    driver().cuEventRecord(events_[0], stream_);
  }
  ~Running() override {
    const std::lock_guard lock(owner_.mutex_);
    owner_.spare_.push_back(events_);
  }
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;

  void stop() override { driver().cuEventRecord(events_[1], stream_); }

  std::optional<Seconds> elapsed() override {
    float milliseconds = 0;
    const RelaxedCapture relaxed;
    if (!owner_.valid_ || captures != 0 ||
        driver().cuEventElapsedTime(&milliseconds, events_[0], events_[1]) != CUDA_SUCCESS) {
      return std::nullopt;
    }
    return Seconds{milliseconds / 1e3};
  }

 private:
  EventStopwatches& owner_;
  Pair events_;
  CUstream stream_;
};

std::shared_ptr<Stopwatch> EventStopwatches::start(CUcontext context, CUstream stream) {
  Pair events{};
  std::unique_lock lock(mutex_);
  if (!spare_.empty()) {
    events = spare_.back();
    spare_.pop_back();
  } else if (made_++ >= kMaxPairs) {
    return nullptr;
  }
  lock.unlock();
  for (CUevent& event : events) {
    if (event != nullptr) continue;
    const ContextScope scope(context);  // not a green one, which may not last
    if (driver().cuEventCreate(&event, CU_EVENT_DEFAULT) != CUDA_SUCCESS) return nullptr;
  }
  return std::make_shared<Running>(*this, events, stream);
}

}  // namespace gpucheck::cuda
