#include "engine/checks/checker.hpp"

namespace gpucheck {
namespace {

struct DeviceMemoryOnHost : Checker {
  void on(const HostAccess& access) {
    if (access.buffer.space != Space::device) return;
    Finding found = finding(access.stack, fmt::format("{} device memory", access.action),
                            "copy the data to the host first, or do this work on the device.");
    found.worker_stack = access.worker_stack;
    reporter.report(found.about(access.buffer, access.address, access.address + 1));
  }
};

}  // namespace

template <>
CheckMaker make_check<"host-access"_check> = listening<DeviceMemoryOnHost>;

}  // namespace gpucheck
