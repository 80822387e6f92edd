#include "core/declaration.hpp"

#include <gpucheck/gpucheck.h>

#include <vector>

namespace gpucheck::detail {
namespace {

// The engine scans all of an operand that is read, so one that is read in part is declared for its bounds alone.
gpucheck_access engine_access(Access access) {
  switch (access) {
    case Access::reads: return GPUCHECK_READ;
    case Access::updates: return GPUCHECK_READ_WRITE;
    case Access::reads_some: return gpucheck_access{};
    default: return GPUCHECK_WRITE;
  }
}

}  // namespace

Declaration::Declaration(int engine_device, const char* name, std::span<const Operand> operands, void* stream) {
  if (gpucheck_engine() == nullptr) return;
  std::vector<gpucheck_operand> declared;
  declared.reserve(operands.size());
  for (const Operand& operand : operands) {
    if (operand.bytes == 0) continue;
    declared.push_back({operand.address, operand.bytes, 1, operand.bytes, engine_access(operand.access)});
  }
  accepted_ = gpucheck_launch_begin(engine_device, name, declared.data(), declared.size(), stream) != 0;
}

Declaration::~Declaration() { gpucheck_launch_end(); }

}  // namespace gpucheck::detail
