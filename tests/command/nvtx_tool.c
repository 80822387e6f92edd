// Another NVTX tool, which prints each push. It wants no domain, and its extensions fail to start if TOOL_FAILS is set.
#include <nvtx3/nvToolsExtPayload.h>
#include <stdio.h>
#include <stdlib.h>

static int push(void) { return puts("pushed") < 0; }
static uint8_t domain_is_enabled(void) { return 0; }
static uint64_t register_schema(void) { return 42; }

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t export_table) {
  const NvtxExportTableCallbacks* callbacks = export_table(NVTX_ETID_CALLBACKS);
  NvtxFunctionTable table = NULL;
  unsigned size = 0;
  callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size);
  *table[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)push;
  return 1;
}

int InitializeInjectionNvtxExtension(nvtxExtModuleInfo_t* module) {
  if (module->moduleId != NVTX_EXT_PAYLOAD_MODULEID) return 0;
  module->segments->functionSlots[NVTX3EXT_CBID_nvtxDomainIsEnabled] = (intptr_t)domain_is_enabled;
  module->segments->functionSlots[NVTX3EXT_CBID_nvtxPayloadSchemaRegister] = (intptr_t)register_schema;
  return getenv("TOOL_FAILS") == NULL;
}
