// The steps around every launch and matrix product: validate the operands, and tell the stream's observer.
#pragma once

#include "core/backend.hpp"

namespace gpucheck::detail {

void submit_observed(KernelName name, const Stream& stream, std::span<const Operand> operands,
                     const std::function<void(Queue&)>& submit);

}  // namespace gpucheck::detail
