// Copies a few values from the device, in stream order and without blocking.
#pragma once

#include <array>
#include <atomic>

#include "backend/cuda/mapped_memory.hpp"
#include "backend/cuda/slot_ticket.hpp"
#include "engine/probes/backend.hpp"

namespace gpucheck::cuda {

class ValueReader {
 public:
  // The context must be current, for both. Pinning memory may wait for the device, so it is not left until later.
  ValueReader();
  std::shared_ptr<ReadTicket> read(CUstream stream, std::span<const Extent> places);

 private:
  // One for each thread that is waiting, and for each wait that ran out.
  static constexpr size_t kSlots = 8;

  struct Answer;
  struct ValueTicket;

  std::optional<MappedMemory> answers_;
  std::array<AnswerSlot, kSlots> slots_;
};

}  // namespace gpucheck::cuda
