// What is known about the machine code that a traced launch ran.
#pragma once

#include <span>
#include <vector>

#include "backend/cuda/kernels.hpp"
#include "backend/cuda/patch_api.hpp"
#include "engine/findings/journal.hpp"
#include "engine/probes/trace_data.hpp"

namespace gpucheck::cuda {

class TracedCode {
 public:
  TracedCode(PatchApi& api, Journal& journal, std::span<Kernel* const> kernels)
      : api_(api), journal_(journal), kernels_(kernels.begin(), kernels.end()) {}

  std::optional<PatchApi::CodeRange> range_of(const Kernel& kernel) const {
    return api_.code_range(kernel.module, kernel.name);
  }
  KernelPlace locate(uint64_t pc) const { return find(pc).place; }
  cubin::Uses uses_of_load(uint64_t pc) const;

  // Corrects the hits that the patches could not judge by themselves.
  void refine(std::vector<TraceHit>& hits) const;

 private:
  struct Found {
    KernelPlace place;
    std::shared_ptr<LoadedModule> module;
  };

  Found find(uint64_t pc) const;

  PatchApi& api_;
  Journal& journal_;
  std::vector<Kernel*> kernels_;
};

}  // namespace gpucheck::cuda
