#include <algorithm>
#include <string_view>

#include "engine/checks/out_of_bounds/view_bounds.hpp"

namespace gpucheck {
namespace {

struct OutOfBounds : Checker {
  void on(const KernelFault& access) {
    const TraceHit& hit = access.hit;
    if (access.fault == Fault::wild_pointer) {
      const std::string_view pointer = tags.is_unwritten(static_cast<uint32_t>(hit.address >> 32))
                                           ? "a pointer that was never written"
                                       : hit.address < kNullPageBytes ? "a null pointer"
                                                                      : "a pointer to no allocation";
      access.report(reporter, finding(access.stack,
                                      fmt::format("a kernel {} {} through {} ({:#x})", access.verb(),
                                                  count_of(hit.size, "byte"), pointer, hit.address),
                                      "check that the pointer was set, and that its allocation succeeded."));
    }
    if (access.fault == Fault::local) return tell_local(access);
    if (access.fault == Fault::heap_overrun) return tell_heap(access);
    if (access.fault != Fault::out_of_bounds) return;
    const Allocation& buffer = *access.buffer;
    const bool before = access.first < buffer.address;
    Finding found = finding(access.stack,
                            fmt::format("a kernel {} {} {} of a buffer", access.verb(), count_of(hit.size, "byte"),
                                        before ? "before the start" : "past the end"),
                            "check the index against the buffer's size, also in the threads of the last block.");
    found.about(buffer, before ? access.first : std::max(access.first, buffer.end()), access.end).freed_at = nullptr;
    access.report(reporter, std::move(found));
  }

  void tell_local(const KernelFault& access) {
    const auto [above_top, depth] = access.hit.local;
    const bool before = above_top < -int64_t{depth};
    Finding found =
        finding(access.stack,
                fmt::format("a kernel {} {} {} of its thread's local memory", access.verb(),
                            count_of(access.hit.size, "byte"), before ? "before the start" : "past the end"),
                "check the index against the size of the local array.");
    if (depth != LocalBounds::kDeepest) {
      found.notes.push_back(fmt::format("The fault is at offset {} of the kernel's {} of local variables.",
                                        int64_t{above_top} + depth, count_of(depth, "byte")));
    }
    access.report(reporter, std::move(found));
  }

  void tell_heap(const KernelFault& access) {
    const TraceHit& hit = access.hit;
    const std::string_view where = hit.heap.begin == 0            ? "outside every block"
                                   : hit.address < hit.heap.begin ? "before the start of a block"
                                                                  : "past the end of a block";
    Finding found =
        finding(access.stack,
                fmt::format("a kernel {} {} {} of the device's heap", access.verb(), count_of(hit.size, "byte"), where),
                "check the index against the size that was asked for. malloc counts bytes, and new[] elements.");
    if (hit.heap.begin != 0) found.notes.push_back(access.heap_block_text());
    access.report(reporter, std::move(found));
  }

  void on(const InsideFault& fault) {
    const InsideHit& hit = fault.hit;
    if (hit.kind == InsideHit::Kind::at_array_end) return tell_crossing(fault);
    if (hit.kind != InsideHit::Kind::outside) return;
    Finding found = finding(
        fault.stack,
        fmt::format("a kernel {} {} {} of its shared memory", InsideFault::verb_of(hit.own.touch),
                    count_of(hit.size, "byte"), hit.offset < fault.layout.begin ? "before the start" : "past the end"),
        "check the index, and the size that the launch asks for, which counts bytes.");
    found.notes.push_back(fault.bytes_text());
    fault.report(reporter, std::move(found));
  }

  void tell_crossing(const InsideFault& fault) {
    Finding found = finding(fault.stack,
                            fmt::format("a kernel {} across the border between the shared arrays `{}` and `{}`",
                                        InsideFault::verb_of(fault.hit.own.touch), fault.crossed[0], fault.crossed[1]),
                            "check the index against the array's size, and that size against the block's.");
    found.notes = {fault.bytes_text(), "It is no fault if this one access is meant for both arrays."};
    fault.report(reporter, std::move(found));
  }

  void on(const OperandFault& given) {
    const auto& [fault, operation, operand, place] = given;
    if (fault != Fault::out_of_bounds) return;
    given.report(
        reporter,
        finding(operation.stack,
                fmt::format("{} {} {} past the end of {}", operation.name, operand.writes ? "writes" : "reads",
                            count_of(operand.extent.end() - place.usable_end, "byte"), operand.name()),
                "compare the sizes, the leading dimension and the transposition with the buffer's shape.")
            .about(*place.allocation, std::max(place.usable_end, operand.extent.address), operand.extent.end()));
  }

  void on(const RedZoneChanged& change) {
    const auto& [buffer, damage, after, launch, kernel] = change;
    const Stack* last_use = buffer.written_at != nullptr ? buffer.written_at : buffer.allocated_at;
    Finding found =
        finding(after != nullptr ? after : last_use,
                fmt::format("{} past the end of a buffer changed", count_of(damage.end - damage.first, "byte")),
                "check the index against the buffer's size; --trace=all names the kernel's line and thread.");
    found.notes.emplace_back(after != nullptr
                                 ? "This was seen right after this launch, which writes to the buffer."
                                 : "This was seen later. The stack is that of the buffer's last known use.");
    found.about(buffer, damage.first, damage.end).freed_at = nullptr;
    found.launch = launch;
    if (!kernel.empty()) {
      found.kernel = KernelPlace{std::string(kernel)};
      found.variant = TracedAccess::kStrayWrite;
    }
    reporter.report(std::move(found));
  }

  std::shared_ptr<void> views = listening<ViewBounds>(*this);
};

}  // namespace

template <>
CheckMaker make_check<"out-of-bounds"_check> = listening<OutOfBounds>;

}  // namespace gpucheck
