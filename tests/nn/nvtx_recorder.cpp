// An NVTX injection library, as a profiler is. It keeps the path of each range that was opened and closed.
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <list>
#include <set>
#include <string>
#include <vector>

extern "C" {
std::set<std::string> finished_ranges;  // "domain/outer/inner", and for a mark "domain: text"
}

namespace {

// The domain's name, then the path of each open range.
using Domain = std::vector<std::string>;

nvtxDomainHandle_t create_domain(const char* name) {
  static std::list<Domain> domains;
  return reinterpret_cast<nvtxDomainHandle_t>(&domains.emplace_back(1, name));
}

int push(nvtxDomainHandle_t handle, const nvtxEventAttributes_t* attributes) {
  if (handle == nullptr) return 0;
  Domain& domain = *reinterpret_cast<Domain*>(handle);
  const bool is_text = attributes->messageType == NVTX_MESSAGE_TYPE_ASCII;
  domain.push_back(domain.back() + "/" + (is_text ? attributes->message.ascii : "?"));
  return 0;
}

int pop(nvtxDomainHandle_t handle) {
  if (handle == nullptr) return 0;
  Domain& domain = *reinterpret_cast<Domain*>(handle);
  finished_ranges.insert(domain.back());
  domain.pop_back();
  return 0;
}

void mark(nvtxDomainHandle_t handle, const nvtxEventAttributes_t* attributes) {
  if (handle != nullptr)
    finished_ranges.insert(reinterpret_cast<Domain*>(handle)->front() + ": " + attributes->message.ascii);
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): NVTX looks for this name.
extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t export_table) {
  const auto* const callbacks = static_cast<const NvtxExportTableCallbacks*>(export_table(NVTX_ETID_CALLBACKS));
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  if (callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size) == 0) return 0;
  *table[NVTX_CBID_CORE2_DomainCreateA] = reinterpret_cast<NvtxFunctionPointer>(create_domain);
  *table[NVTX_CBID_CORE2_DomainRangePushEx] = reinterpret_cast<NvtxFunctionPointer>(push);
  *table[NVTX_CBID_CORE2_DomainRangePop] = reinterpret_cast<NvtxFunctionPointer>(pop);
  *table[NVTX_CBID_CORE2_DomainMarkEx] = reinterpret_cast<NvtxFunctionPointer>(mark);
  return 1;
}
