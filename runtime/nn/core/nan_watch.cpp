#include "core/nan_watch.hpp"

#include <fmt/core.h>
#include <gpucheck/gpucheck.h>

#include "gpucheck/copy.hpp"
#include "ops/ops.hpp"

namespace gpucheck::nn::detail {

std::unique_ptr<NanWatch> NanWatch::start(Network& network, Location where) {
  return network.stops_at_nan ? std::make_unique<NanWatch>(network, where) : nullptr;
}

NanWatch::NanWatch(Network& network, Location where)
    : LaunchObserver(network.stream()),
      network_(network),
      where_(where),
      found_(Buffer<int32_t>::zeros(2, stream(), where)) {}

void NanWatch::before(const char* name, std::span<const Operand> operands) {
  for (const Operand& operand : operands) {
    if (operand.access == Access::reads || operand.access == Access::updates) inspect(name, operand, false);
  }
}

void NanWatch::after(const char* name, std::span<const Operand> operands) {
  for (const Operand& operand : operands) {
    if (operand.access == Access::writes || operand.access == Access::updates) inspect(name, operand, true);
  }
}

const char* NanWatch::non_finite_in(const Operand& operand) {
  const View<const float> values(operand.device, static_cast<const float*>(operand.address),
                                 operand.bytes / sizeof(float));
  ops::flag_non_finite(found_.view(), values, stream());
  const std::vector<int32_t> found = download(found_, stream());
  if (found[0] != 0) return "NaN";
  return found[1] != 0 ? "an infinity" : nullptr;
}

void NanWatch::inspect(const char* kernel, const Operand& operand, bool is_result) {
  if (!operand.holds_floats || operand.bytes == 0 || network_.activity().empty()) return;
  // Poison is asked about first: scanning it for NaN would itself be a read of unwritten memory.
  const size_t unwritten = gpucheck_unwritten_bytes(operand.address, operand.bytes, stream().native());
  const char* const value = unwritten == 0 ? non_finite_in(operand) : "NaN";
  if (value == nullptr) return;

  std::string tensor = network_.name_at(operand.address);
  if (tensor.empty()) tensor = is_result ? "its result" : "its input";
  const auto stop = [&](NotFinite::Origin origin, const std::string& story) {
    throw NotFinite(
        fmt::format("at step {}, `{}` in {} {}", network_.progress().steps + 1, kernel, network_.activity(), story),
        origin, where_);
  };
  if (unwritten != 0) {
    stop(NotFinite::Origin::poison,
         fmt::format("{} NaN in {}. It is poison: {} of its {} bytes were never written. Write them first.",
                     is_result ? "left" : "was given", tensor, unwritten, operand.bytes));
  }
  if (is_result) {
    stop(NotFinite::Origin::arithmetic,
         fmt::format("made {} in {}. It came from arithmetic on finite operands. Lower the learning rate, or scale the "
                     "inputs.",
                     value, tensor));
  }
  stop(
      NotFinite::Origin::given,
      fmt::format("was given {} in {}. No watched kernel made it, so look at the data and the loaded weights.{}", value,
                  tensor, gpucheck_engine() == nullptr ? " Run under gpucheck to rule out unwritten memory." : ""));
}

}  // namespace gpucheck::nn::detail
