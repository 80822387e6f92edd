#include "engine/checks/cuda_error.hpp"

#include <fmt/core.h>

#include <cstdlib>

#include "protocol/setup_causes.hpp"

namespace gpucheck {
namespace {

std::string fix_for(Failure::Kind kind) {
  switch (kind) {
    case Failure::Kind::allocation:
      return "check the size, free what is no longer needed, and check the call's result.";
    case Failure::Kind::launch:
      return "keep the launch within the device's limits, and call cudaGetLastError after it. It did not run.";
    case Failure::Kind::transfer: return "check the call's arguments and its result. Nothing was copied or set.";
    case Failure::Kind::bad_transfer:
      return "check the direction, the pitches and the size against both sides. Nothing was copied.";
    case Failure::Kind::device:
      return "a kernel failed, and so will every later call. --trace=all names the line of a bad memory access.";
  }
  return {};
}

}  // namespace

Finding cuda_error(const Failure& failure, const Stack* stack) {
  Finding finding(failure.kind == Failure::Kind::bad_transfer ? "bad-copy"_check : "cuda-error"_check, stack,
                  fmt::format("{} failed with {}", failure.call, failure.error), fix_for(failure.kind));
  if (!failure.detail.empty()) finding.notes.push_back(failure.detail);
  if (const auto* cause = setup::cause_of(failure.status, std::getenv("CUDA_VISIBLE_DEVICES") != nullptr)) {
    finding.notes.emplace_back(cause->meaning);
    finding.fix = fmt::format("{} `gpucheck doctor PROGRAM` tells more.", cause->fix);
  }
  if (!failure.kernel.empty()) finding.kernel = KernelPlace{failure.kernel};
  return finding;
}

}  // namespace gpucheck
