#include "engine/checks/checker.hpp"

namespace gpucheck {
namespace {

struct BadBarrier : Checker {
  void on(const InsideFault& fault) {
    const InsideHit& hit = fault.hit;
    if (hit.kind == InsideHit::Kind::other_barrier) {
      Finding found = finding(fault.stack, "the threads of a block met at different calls of __syncthreads",
                              "move the barrier out of the branch or loop that only some of the threads take.");
      found.notes.push_back(fmt::format("Meanwhile, {} was at another one.", fault.other_thread()));
      fault.report(reporter, std::move(found));
    } else if (hit.kind == InsideHit::Kind::not_in_mask) {
      Finding found = finding(fault.stack, "a thread synchronized its warp with a mask that leaves itself out",
                              "name every lane that makes the call, as __ballot_sync of the branch's condition does.");
      found.notes.push_back(fmt::format("Lane {} gave the mask {:#010x}, to __syncwarp, a shuffle or a vote.",
                                        hit.own.thread % kWarpLanes, hit.mask));
      fault.report(reporter, std::move(found));
    }
  }
};

}  // namespace

template <>
CheckMaker make_check<"bad-barrier"_check> = listening<BadBarrier>;

}  // namespace gpucheck
