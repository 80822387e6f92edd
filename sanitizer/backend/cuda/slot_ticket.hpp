#pragma once

#include <atomic>

#include "backend/cuda/waiting.hpp"

namespace gpucheck::cuda {

// A place in mapped memory for one answer from the device, which ends the answer with the slot's sequence.
struct AnswerSlot {
  std::atomic<bool> is_taken{false};
  uint32_t sequence = 0;
};

template <class Kind, class Answer>
class SlotTicket : public Kind {
 public:
  SlotTicket(AnswerSlot& slot, Answer& answer, CUstream stream) : slot_(slot), answer_(answer), stream_(stream) {}
  ~SlotTicket() override { slot_.is_taken = false; }
  SlotTicket(const SlotTicket&) = delete;
  SlotTicket& operator=(const SlotTicket&) = delete;

  bool ready() const override { return read_flag(answer_.sequence) == slot_.sequence; }

  // Only the hook that queued the work waits for it, so the stream still exists.
  bool wait(Seconds limit) override {
    return spin_until(
        limit, [this] { return ready(); }, [this] { return driver().cuStreamQuery(stream_); });
  }

 protected:
  AnswerSlot& slot_;
  Answer& answer_;
  CUstream stream_;
};

}  // namespace gpucheck::cuda
