// What the hooks into cuBLAS and cuBLASLt have in common.
#pragma once

#include <cublas_api.h>

#include <boost/container/static_vector.hpp>
#include <optional>

#include "cuda/covered_launches.hpp"
#include "interpose/engine.hpp"
#include "interpose/hook_scope.hpp"
#include "interpose/hook_table.hpp"
#include "watch/operation_watch.hpp"

namespace gpucheck::cuda {

// The cuBLAS that a call was meant for; a process may have loaded two.
class BlasLibrary {
 public:
  explicit BlasLibrary(void* hooked_function) : hooked_(hooked_function) {}

  // `name` must be a string literal, since it is cached by its address.
  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(find_symbol(name));
  }

 private:
  void* find_symbol(const char* name) const;

  void* hooked_;
};

struct BlasOperation {
  explicit BlasOperation(void* stream) : stream(stream) {}

  boost::container::static_vector<Operand, 6> operands;
  void* stream;
};

void* real_blas_function(const Hook& hook, const void* caller);

inline std::string_view without_version(std::string_view symbol) { return symbol.substr(0, symbol.find("_v2")); }

// Checks the operands, and says how the kernels that follow count. Empty if they are to be traced like any others.
std::optional<Counter> check_blas_operation(std::string_view name, const BlasOperation& operation);

// A handler describes the call, or gives nothing if it cannot, as when the scalars are on the device.
template <auto Handler, Hook& kHook, class = decltype(Handler)>
struct BlasThunk;

template <auto Handler, Hook& kHook, class... Arguments>
struct BlasThunk<Handler, kHook, std::optional<BlasOperation> (*)(BlasLibrary, Arguments...)> {
  static cublasStatus_t call(Arguments... arguments) {
    const std::optional<Counter> outer = launches_covered_as;
    void* real = nullptr;
    try {
      const HookScope scope;
      real = real_blas_function(kHook, __builtin_return_address(0));
      if (real != nullptr && !outer && !scope.nested()) {
        if (auto operation = Handler(BlasLibrary(real), arguments...)) {
          static const std::string_view name = without_version(kHook.symbol);
          launches_covered_as = check_blas_operation(name, *operation);
        }
      }
    } catch (const std::exception& error) {
      Engine::hook_failed(error);
      launches_covered_as = outer;
    }
    if (real == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
    const cublasStatus_t status = reinterpret_cast<cublasStatus_t (*)(Arguments...)>(real)(arguments...);
    launches_covered_as = outer;
    return status;
  }
};

// 0 for a type that packs several values in a byte, or is unknown.
uint64_t bytes_of(cudaDataType type);

// For a scalar on the host.
bool is_zero(const void* scalar, cudaDataType type);

// A column-major matrix, or a batch of them. Empty if the sizes are ones that cuBLAS will refuse.
std::optional<Extent> matrix(const void* data, uint64_t element_bytes, int64_t rows, int64_t columns, int64_t leading,
                             int64_t batches = 1, int64_t stride = 0);

inline constexpr const char* kBetaAdvice = "pass beta = 0 when the output is fresh, or clear it first.";

}  // namespace gpucheck::cuda

#define GPUCHECK_BLAS_HOOK(symbol, library, handler) \
  GPUCHECK_DEFINE_HOOK(BlasThunk, handler, symbol, nullptr, 0, false, library)
