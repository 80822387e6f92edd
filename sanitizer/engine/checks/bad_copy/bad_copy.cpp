#include <algorithm>

#include "engine/checks/checker.hpp"

namespace gpucheck {
namespace {

struct BadCopy : Checker {
  void on(const CopyFault& fault) {
    const CopyPlan& plan = fault.plan;
    const Extent &to = plan.copy.to.extent, &from = plan.copy.from.extent, &side = fault.is_source ? from : to;
    const auto& [buffer, usable_end] = fault.place();
    switch (fault.kind) {
      case CopyFault::Kind::freed: return;
      case CopyFault::Kind::not_on_host:
        return reporter.report(
            finding(plan.stack,
                    fmt::format("the direction of a copy says that its {} is on the host, but it is on the device",
                                fault.role()),
                    "correct the direction or swap the two pointers; cudaMemcpyDefault works the direction out.")
                .about(*buffer));
      case CopyFault::Kind::not_on_device:
        return reporter.report(
            finding(plan.stack,
                    fmt::format("the {} of a {} should be on the device, but {:#x} is not device memory", fault.role(),
                                fault.noun(), side.address),
                    "pass the device pointer here, and check the direction and the order of the arguments."));
      case CopyFault::Kind::overrun:
        return reporter.report(
            finding(
                plan.stack,
                fmt::format("a {} of {} runs {} past the end of its {}", fault.noun(), count_of(side.bytes(), "byte"),
                            count_of(side.end() - usable_end, "byte"), fault.role()),
                "compare the size and the offset with the allocation's; both count bytes, not elements.")
                .about(*buffer, std::max(usable_end, side.address), side.end()));
      case CopyFault::Kind::overlap: break;
    }
    Finding found = finding(
        plan.stack, fmt::format("the source and the destination of a copy of {} overlap", count_of(to.bytes(), "byte")),
        "copy through a second buffer; CUDA has no memmove.");
    if (buffer) found.about(*buffer, std::max(to.address, from.address), std::min(to.end(), from.end()));
    reporter.report(std::move(found));
  }

  void on(const Failure& failure) {
    if (failure.kind != Failure::Kind::bad_transfer || failure.stack->origin == Origin::vendor) return;
    reporter.report(finding(failure.stack, fmt::format("{} failed with {}", failure.call, failure.error),
                            "check the direction, the pitches and the size against both sides. Nothing was copied."));
  }
};

}  // namespace

template <>
CheckMaker make_check<"bad-copy"_check> = listening<BadCopy>;

}  // namespace gpucheck
