#include "core/declaration.hpp"

#include <gpucheck/gpucheck.h>

#include <vector>

namespace gpucheck::detail {
namespace {

gpucheck_access engine_access(Access access) {
  if (access == Access::reads) return GPUCHECK_READ;
  return access == Access::writes ? GPUCHECK_WRITE : GPUCHECK_READ_WRITE;
}

}  // namespace

Declaration::Declaration(int engine_device, const char* name, std::span<const Operand> operands, void* stream) {
  if (gpucheck_engine() == nullptr) return;
  std::vector<gpucheck_operand> declared;
  declared.reserve(operands.size());
  for (const Operand& operand : operands) {
    // The engine takes a declared operand to be used in full.
    if (operand.bytes == 0 || operand.access == Access::touches) continue;
    declared.push_back({operand.address, operand.bytes, 1, operand.bytes, engine_access(operand.access)});
  }
  accepted_ = gpucheck_launch_begin(engine_device, name, declared.data(), declared.size(), stream) != 0;
}

Declaration::~Declaration() { gpucheck_launch_end(); }

}  // namespace gpucheck::detail
