#include "gpucheck/profile_range.hpp"

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>

namespace gpucheck {
namespace {

nvtxDomainHandle_t domain() {
  static auto* const handle = nvtxDomainCreateA("gpucheck");
  return handle;
}

}  // namespace

ProfileRange::ProfileRange(const char* name) {
  nvtxEventAttributes_t attributes{};
  attributes.version = NVTX_VERSION;
  attributes.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
  attributes.message.ascii = name;
  nvtxDomainRangePushEx(domain(), &attributes);
}

ProfileRange::~ProfileRange() { nvtxDomainRangePop(domain()); }

}  // namespace gpucheck
#else
gpucheck::ProfileRange::ProfileRange(const char* /*name*/) {}
gpucheck::ProfileRange::~ProfileRange() = default;
#endif
