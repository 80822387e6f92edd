// How programs find the driver's functions, and how they start it.
#include <fmt/core.h>

#include <cstring>

#include "intercept/cuda/driver_call.hpp"
#include "protocol/setup_causes.hpp"

namespace gpucheck::cuda {
namespace {

void* entry_point(const char* name, int version, bool per_thread) {
  void* function = nullptr;
  const auto flags = per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : CU_GET_PROC_ADDRESS_LEGACY_STREAM;
  driver().cuGetProcAddress(name, &function, version, flags, nullptr);
  return function;
}

// The driver says which row an answer belongs to, so a signature newer than any row is left alone, not miscalled.
CUresult swap_in_hook(Call& call, const char* name, void** function, int version) {
  const CUresult status = call.forward();
  if (status != CUDA_SUCCESS || name == nullptr || function == nullptr || *function == nullptr) return status;
  bool should_be_hooked = false;
  // A driver that predates a row gives its older function for that too.
  const HookEntry* oldest = nullptr;
  for (const HookEntry& entry : hook_table()) {
    const Hook& hook = *entry.hook;
    if (hook.base_name == nullptr || std::strcmp(hook.base_name, name) != 0) continue;
    should_be_hooked |= version >= hook.since;
    if (entry_point(name, hook.since, hook.per_thread) == *function &&
        (oldest == nullptr || hook.since < oldest->hook->since))
      oldest = &entry;
  }
  if (oldest != nullptr) {
    void* unset = nullptr;
    oldest->hook->real.compare_exchange_strong(unset, *function);
    *function = oldest->thunk;
    return status;
  }
  if (should_be_hooked) {
    call.engine.reporter.note(fmt::format("Calls to {} in its CUDA {} form were not seen.", name, version));
  }
  return status;
}

CUresult get_proc_address(Call& call, const char* name, void** function, int version, cuuint64_t /*flags*/) {
  return swap_in_hook(call, name, function, version);
}

CUresult get_proc_address_v2(Call& call, const char* name, void** function, int version, cuuint64_t /*flags*/,
                             CUdriverProcAddressQueryResult* /*result*/) {
  return swap_in_hook(call, name, function, version);
}

CUresult init(Call& call, unsigned /*flags*/) {
  const CUresult status = call.forward();
  if (status == CUDA_SUCCESS) {
    use_engine();
    Contexts::get();
  } else if (const auto* cause = setup::cause_of(status, std::getenv("CUDA_VISIBLE_DEVICES") != nullptr)) {
    call.engine.reporter.note(fmt::format("CUDA did not start. {} `gpucheck doctor` tells more.", cause->meaning),
                              false);
  }
  return status;
}

}  // namespace

GPUCHECK_HOOK("cuGetProcAddress", "", 11030, get_proc_address);
GPUCHECK_HOOK("cuGetProcAddress", "_v2", 12000, get_proc_address_v2);
GPUCHECK_HOOK("cuInit", "", 2000, init);

}  // namespace gpucheck::cuda
