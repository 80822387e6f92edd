// Another tool for NVTX's memory extension, with handles of its own. It prints those that come back to it.
#include <nvtx3/nvToolsExtMem.h>
#include <stdio.h>

static intptr_t register_heap(void) { return 7; }

static void register_regions(nvtxDomainHandle_t domain, const nvtxMemRegionsRegisterBatch_t* batch) {
  (void)domain;
  printf("heap %zu\n", (size_t)batch->heap);
  for (size_t i = 0; i < batch->regionCount; ++i) batch->regionHandleElementsOut[i] = (nvtxMemRegionHandle_t)(100 + i);
}

static void unregister_regions(nvtxDomainHandle_t domain, const nvtxMemRegionsUnregisterBatch_t* batch) {
  (void)domain;
  printf("region %zu\n", (size_t)batch->refElements[0].handle);
}

int InitializeInjectionNvtxExtension(nvtxExtModuleInfo_t* module) {
  intptr_t* slots = module->segments->functionSlots;
  slots[NVTX3EXT_CBID_nvtxMemHeapRegister] = (intptr_t)register_heap;
  slots[NVTX3EXT_CBID_nvtxMemRegionsRegister] = (intptr_t)register_regions;
  slots[NVTX3EXT_CBID_nvtxMemRegionsUnregister] = (intptr_t)unregister_regions;
  return 1;
}
