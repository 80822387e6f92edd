// Stops at the first NaN or infinity in a kernel's operands, and says where it came from.
#pragma once

#include "core/network.hpp"
#include "gpucheck/enqueue.hpp"

namespace gpucheck::nn::detail {

class NanWatch final : public LaunchObserver {
 public:
  // Null unless the model asks for it.
  static std::unique_ptr<NanWatch> start(Network& network, Location where);
  NanWatch(Network& network, Location where);

  void before(const char* name, std::span<const Operand> operands) override;
  void after(const char* name, std::span<const Operand> operands) override;

 private:
  void inspect(const char* kernel, const Operand& operand, bool is_result);
  // "NaN", "an infinity", or null.
  const char* non_finite_in(const Operand& operand);

  Network& network_;
  Location where_;
  Buffer<int32_t> found_;
};

}  // namespace gpucheck::nn::detail
