#include "cuda/blas_call.hpp"

#include <algorithm>
#include <array>

#include "core/hash.hpp"
#include "cuda/queues.hpp"
#include "interpose/engine.hpp"
#include "interpose/real_symbols.hpp"

namespace gpucheck::cuda {
namespace {

// Finding the library around an address takes milliseconds, so each thread keeps its answers.
template <class Find>
void* cached(const void* place, const void* what, Find find) {
  struct Answer {
    const void* place;
    const void* what;
    void* function;
  };
  // Not itself thread_local: a library that is loaded late gets little room for that.
  static thread_local std::array<Answer, 256>* cache = nullptr;
  if (cache == nullptr) cache = new std::array<Answer, 256>{};
  auto& answers = *cache;
  const size_t home = hash_bits(address_of(place) ^ address_of(what) << 7, 8);
  for (size_t probe = 0;; ++probe) {
    Answer& answer = answers[(home + probe) % answers.size()];
    if (answer.place == place && answer.what == what) return answer.function;
    if (answer.place == nullptr || probe == 8) return (answer = {place, what, find()}).function;
  }
}

}  // namespace

void* BlasLibrary::find_symbol(const char* name) const {
  return cached(hooked_, name, [&] { return symbol_near(hooked_, name); });
}

void* real_blas_function(const Hook& hook, const void* caller) {
  return cached(caller, &hook, [&] {
    void* real = hook.find_real(caller);
    return real != nullptr ? real : hook.load_real();
  });
}

std::optional<Counter> check_blas_operation(std::string_view name, const BlasOperation& operation) {
  Watches& watches = Engine::get().use().watches;
  const Queue queue = queue_for(operation.stream);
  // cuDNN and cuSOLVER multiply padded scratch, and then ignore part of the product.
  const Stack* stack = queue.backend != nullptr ? watches.session.stacks.capture() : nullptr;
  if (stack == nullptr || stack->origin == Origin::vendor) return std::nullopt;
  covered_queue = queue;
  const std::span operands(operation.operands.data(), operation.operands.size());
  const auto outcome = watches.operations.check({name, operands, queue, true}, stack);
  return outcome == OperationWatch::Outcome::unscanned ? Counter::launches_skipped : Counter::launches_scanned;
}

uint64_t bytes_of(cudaDataType type) {
  switch (type) {
    case CUDA_R_8I:
    case CUDA_R_8U:
    case CUDA_R_8F_E4M3:
    case CUDA_R_8F_E5M2: return 1;
    case CUDA_R_16F:
    case CUDA_R_16BF:
    case CUDA_C_8I: return 2;
    case CUDA_R_32F:
    case CUDA_R_32I:
    case CUDA_C_16F:
    case CUDA_C_16BF: return 4;
    case CUDA_R_64F:
    case CUDA_C_32F: return 8;
    case CUDA_C_64F: return 16;
    default: return 0;
  }
}

bool is_zero(const void* scalar, cudaDataType type) {
  const auto is_nothing = [](auto part) { return part == 0; };
  switch (type) {
    case CUDA_R_16F: return (*static_cast<const uint16_t*>(scalar) & 0x7FFF) == 0;
    case CUDA_R_32I: return *static_cast<const int32_t*>(scalar) == 0;
    case CUDA_R_64F:
    case CUDA_C_64F:
      return std::ranges::all_of(std::span(static_cast<const double*>(scalar), bytes_of(type) / 8), is_nothing);
    default: return std::ranges::all_of(std::span(static_cast<const float*>(scalar), bytes_of(type) / 4), is_nothing);
  }
}

std::optional<Extent> matrix(const void* data, uint64_t element_bytes, int64_t rows, int64_t columns, int64_t leading,
                             int64_t batches, int64_t stride) {
  if (element_bytes == 0 || rows < 0 || columns < 0 || leading < rows || batches < 0 || stride < 0) return std::nullopt;
  return Extent{address_of(data),        rows * element_bytes,           static_cast<uint64_t>(columns),
                leading * element_bytes, static_cast<uint64_t>(batches), stride * element_bytes};
}

}  // namespace gpucheck::cuda
