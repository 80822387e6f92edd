// One launch for several units, each of which is too small to fill a GPU or to be worth a launch.
#pragma once

#include "pixels/unit.cuh"

namespace gpucheck::nn::pixels {

inline constexpr size_t kMostJobs = 12;  // They travel among the kernel's arguments.

template <class Visit>
void for_each_launch(std::span<const Unit> units, Visit visit) {
  for (size_t first = 0; first < units.size(); first += kMostJobs) {
    visit(units.subspan(first, std::min(kMostJobs, units.size() - first)));
  }
}

// Calls job(block), where the blocks are counted from the job's first.
template <class Job>
struct EachJob : Needs<80, Job::kMostThreads, Job::kResidentBlocks> {
  Job jobs[kMostJobs];
  int starts[kMostJobs + 1];

  __device__ void operator()() const {
    const auto block = static_cast<int>(blockIdx.x);
    int index = 0;
    while (block >= starts[index + 1]) ++index;
    jobs[index](block - starts[index]);
  }
};

template <class Job>
class Jobs {
 public:
  // Returns the address for a job to use.
  template <class T>
  T* declare(const TypedOperand<T>& operand) {
    operands_.push_back(operand);
    return operand.pointer();
  }

  void add(const Job& job, int blocks) {
    kernel_.jobs[count_] = job;
    kernel_.starts[count_ + 1] = kernel_.starts[count_] + blocks;
    ++count_;
  }

  void launch(KernelName name, const Stream& stream, size_t shared_bytes = 0) const {
    const ops::Grid grid{static_cast<size_t>(kernel_.starts[count_]), Job::kMostThreads, shared_bytes};
    ops::launch_blocks_on(operands_, name, stream, grid, kernel_);
  }

 private:
  EachJob<Job> kernel_{};
  size_t count_ = 0;
  std::vector<Operand> operands_;
};

}  // namespace gpucheck::nn::pixels
