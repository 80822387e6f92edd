#include "engine/checks/checker.hpp"

namespace gpucheck {
namespace {

struct HostPointer : Checker {
  Finding pageable(const Stack* stack, std::string message, const AllocationPtr& heap_block,
                   bool device_reads_it) const {
    Finding found =
        finding(stack, std::move(message),
                "copy the data to the device and pass that pointer. A struct that is copied keeps its host pointers.");
    if (device_reads_it) {
      found.severity = Severity::advice;
      found.notes.emplace_back("This device can reach pageable memory, slowly. Most cannot.");
    }
    if (heap_block) found.about(*heap_block);
    return found;
  }

  void on(const KernelFault& access) {
    if (access.fault != Fault::host_memory) return;
    access.report(
        reporter,
        pageable(access.stack, fmt::format("a kernel {} pageable host memory ({:#x})", access.verb(), access.first),
                 access.buffer, access.device_reads_pageable));
  }

  void on(const OperandFault& given) {
    const auto& [fault, operation, operand, place] = given;
    if (fault != Fault::host_memory) return;
    given.report(reporter,
                 pageable(operation.stack,
                          fmt::format("{} was given pageable host memory ({:#x}) as {}", operation.name,
                                      operand.extent.address, operand.name()),
                          place.allocation,
                          operation.queue.backend != nullptr && operation.queue.backend->reads_pageable_memory()));
  }
};

}  // namespace

template <>
CheckMaker make_check<"host-pointer"_check> = listening<HostPointer>;

}  // namespace gpucheck
