// Opens ranges as Python's nvtx package does: only in a domain that is said to be enabled, and with registered strings.
#include <nvtx3/nvToolsExtPayload.h>

static nvtxDomainHandle_t domain;

void push(const char* name) {
  domain = nvtxDomainCreateA("app");
  if (!nvtxDomainIsEnabled(domain)) return;
  nvtxEventAttributes_t event = {
      .version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE, .messageType = NVTX_MESSAGE_TYPE_REGISTERED};
  event.message.registered = nvtxDomainRegisterStringA(domain, name);
  nvtxDomainRangePushEx(domain, &event);
}

void pop(void) { nvtxDomainRangePop(domain); }

int register_schema(void) { return (int)nvtxPayloadSchemaRegister(domain, NULL); }
