#include <algorithm>

#include "engine/checks/checker.hpp"
#include "engine/checks/use_after_free/carved_by_hand.hpp"
#include "engine/findings/holding.hpp"

namespace gpucheck {
namespace {

constexpr const char* kKeepIt =
    "keep the buffer until its last use. A graph keeps the addresses that it was built with.";

struct UseAfterFree : Checker {
  void on(const KernelFault& access) {
    if (access.fault == Fault::heap_freed) return tell_heap(access);
    if (access.fault != Fault::freed) return;
    Finding found = finding(access.stack, fmt::format("a kernel {} memory that was freed", access.verb()), kKeepIt);
    const auto* taken = access.buffer->notes.find<TookPlaceOf>();
    if (taken == nullptr || taken->launch != access.stack)
      return access.report(reporter,
                           found.about(*access.buffer, access.first, std::min(access.end, access.buffer->end())));
    // The graph may have reached the new buffer through a table of pointers, or by another kernel than a leftover's.
    const auto followed = std::ranges::find_if(taken->holdings, [&](const Holding& each) {
      return access.first < each.part.end() && access.end > each.part.address &&
             (each.use != Holding::Use::word || each.kernel == access.kernel.name);
    });
    if (followed == taken->holdings.end()) return;
    const Holding& held = *followed;
    found.about(*held.block, std::max(access.first, held.part.address), std::min(access.end, held.part.end()));
    TracedAccess stale = access;
    stale.written_at.reset();
    stale.report(reporter, held.explained(std::move(found), access.buffer.get()));
  }

  void tell_heap(const KernelFault& access) {
    Finding found = finding(access.stack, fmt::format("a kernel {} a freed block of the device's heap", access.verb()),
                            "free the block after its last use by any thread, with a barrier between the two.");
    found.notes.push_back(access.heap_block_text());
    access.report(reporter, std::move(found));
  }

  void on(const FreedArgument& argument) {
    Finding found = finding(argument.stack, "a kernel was given a pointer to memory that was freed", kKeepIt);
    found.severity = Severity::warning;
    found.notes.emplace_back("The launch could not be traced, so it is not known whether the pointer was followed.");
    reporter.report(found.about(argument.buffer));
  }

  void on(const OperandFault& given) {
    if (given.fault != Fault::freed) return;
    given.report(reporter,
                 finding(given.operation.stack,
                         fmt::format("{} was given freed memory as {}", given.operation.name, given.operand.name()),
                         "keep the buffer until its last use, or pass the one that replaced it.")
                     .about(*given.place.allocation));
  }

  void on(const CopyFault& fault) {
    if (fault.kind != CopyFault::Kind::freed) return;
    reporter.report(finding(fault.plan.stack,
                            fmt::format("the {} of a {} was already freed", fault.role(), fault.noun()),
                            fmt::format("free the buffer after the last {} that uses it.", fault.noun()))
                        .about(*fault.place().allocation));
  }

  void on(const HostAccess& access) {
    if (access.buffer.space == Space::device || access.buffer.is_live()) return;
    Finding found = finding(access.stack, fmt::format("{} memory that was freed", access.action),
                            "free the buffer after its last use.");
    found.worker_stack = access.worker_stack;
    reporter.report(found.about(access.buffer, access.address, access.address + 1));
  }

  void on(const FreedMemoryChanged& change) {
    const auto& [buffer, damage] = change;
    reporter.report(
        finding(buffer.freed_at,
                fmt::format("{} of a buffer changed after it was freed here", count_of(damage.found, "byte")),
                "look for a pointer to it that is kept on the device; --trace=all names the kernel.")
            .about(buffer, damage.first, damage.end));
  }

  std::shared_ptr<void> carved_by_hand = listening<CarvedByHand>(*this);
};

}  // namespace

template <>
CheckMaker make_check<"use-after-free"_check> = listening<UseAfterFree>;

}  // namespace gpucheck
