#include "backend/cuda/value_reader.hpp"

#include <cstddef>

#include "backend/cuda/waiting.hpp"

namespace gpucheck::cuda {

struct ValueReader::Answer {
  // Room for a product's four tables of pointers at their longest, and its scalars.
  static constexpr size_t kBytes = 132 << 10;

  alignas(kHostPageBytes) std::array<std::byte, kBytes> bytes;
  uint32_t sequence;
};

struct ValueReader::ValueTicket : SlotTicket<ReadTicket, Answer> {
  using SlotTicket::SlotTicket;
  const std::byte* bytes() const override { return answer_.bytes.data(); }
};

ValueReader::ValueReader() : answers_(MappedMemory::create(kSlots * sizeof(Answer))) {}

std::shared_ptr<ReadTicket> ValueReader::read(CUstream stream, std::span<const Extent> places) {
  uint64_t bytes = 0;
  for (const Extent& place : places) bytes += place.bytes();
  if (!answers_ || bytes > Answer::kBytes) return nullptr;

  const RelaxedCapture relaxed;
  for (size_t index = 0; index < kSlots; ++index) {
    AnswerSlot& slot = slots_[index];
    if (slot.is_taken.exchange(true)) continue;
    Answer& answer = reinterpret_cast<Answer*>(answers_->host)[index];
    auto ticket = std::make_shared<ValueTicket>(slot, answer, stream);
    // An earlier copy, which nobody waits for any more, has yet to land.
    if (!ticket->ready()) continue;

    bool copied = true;
    std::byte* next = answer.bytes.data();
    for (const Extent& place : places) {
      copied = copied && driver().cuMemcpyDtoHAsync(next, place.address, place.bytes(), stream) == CUDA_SUCCESS;
      next += place.bytes();
    }
    // Queued even after a failure: the slot is not free again until the copies before it have ended.
    const Address flag = answers_->device + index * sizeof(Answer) + offsetof(Answer, sequence);
    const bool flagged = driver().cuStreamWriteValue32(stream, flag, ++slot.sequence, 0) == CUDA_SUCCESS;
    return copied && flagged ? ticket : nullptr;
  }
  return nullptr;
}

}  // namespace gpucheck::cuda
