#include "cuda/fill.hpp"

namespace gpucheck::detail {
namespace {

constexpr unsigned kThreads = 256;

template <class Word>
__global__ void fill_words(Word* to, size_t count, Word value) {
  const size_t i = size_t{blockIdx.x} * kThreads + threadIdx.x;
  if (i < count) to[i] = value;
}

template <class Word>
void queue_words(void* to, size_t count, uint64_t value, cudaStream_t stream) {
  const auto blocks = static_cast<unsigned>((count + kThreads - 1) / kThreads);
  fill_words<<<blocks, kThreads, 0, stream>>>(static_cast<Word*>(to), count, static_cast<Word>(value));
}

}  // namespace

void queue_fill(void* to, size_t count, uint64_t value, size_t element_bytes, cudaStream_t stream) {
  switch (element_bytes) {
    case 1: return queue_words<uint8_t>(to, count, value, stream);
    case 2: return queue_words<uint16_t>(to, count, value, stream);
    case 4: return queue_words<uint32_t>(to, count, value, stream);
    default: return queue_words<uint64_t>(to, count, value, stream);
  }
}

}  // namespace gpucheck::detail
