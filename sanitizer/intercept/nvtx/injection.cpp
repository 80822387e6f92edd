#include "intercept/nvtx/injection.hpp"

#include <fnmatch.h>
#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <cstdlib>
#include <span>

#include "engine/base/hook_scope.hpp"
#include "engine/base/real_symbols.hpp"
#include "intercept/nvtx/memory.hpp"
#include "intercept/nvtx/texts.hpp"
#include "intercept/the_engine.hpp"

namespace gpucheck::nvtx {
namespace {

constexpr const char* kToolVariable = "NVTX_INJECTION64_PATH";
constexpr const char* kNextToolVariable = "GPUCHECK_NEXT_NVTX_TOOL";
// These libraries open ranges around their own functions, which say nothing that a stack does not.
constexpr auto kLibraryDomains =
    std::to_array<std::string_view>({"CCCL", "NCCL", "cuBLAS", "cuDNN", "cuFFT", "cuSOLVER", "cuSPARSE"});

constexpr auto kRuntimeCalls = std::to_array<std::string_view>({"upload", "download", "copy"});

// The other tool's function for a slot of NVTX's tables.
template <auto kSlot>
constinit std::atomic<NvtxFunctionPointer> next_function{nullptr};

template <auto kSlot, class Result, class... Arguments>
Result pass_on(Result otherwise, Arguments... arguments) {
  const NvtxFunctionPointer next = next_function<kSlot>;
  return next != nullptr ? reinterpret_cast<Result (*)(Arguments...)>(next)(arguments...) : otherwise;
}

constinit std::atomic<uint64_t> ranges_started{0};

// The last argument of each call is its message, and a domain comes before that.
template <class... Arguments>
auto last_of(Arguments... arguments) {
  return std::get<sizeof...(arguments) - 1>(std::tuple(arguments...));
}

const void* domain_among(const void* /*message*/) { return nullptr; }
const void* domain_among(nvtxDomainHandle_t domain, const void* /*message*/) { return domain; }

template <class... Arguments>
Range range_of(Arguments... arguments) {
  Range range{.scope = domain_among(arguments...)};
  const std::string domain = range.scope != nullptr ? name_of_handle(range.scope) : "";
  if (std::ranges::count(kLibraryDomains, domain) != 0) return range;
  range.name = text_of(last_of(arguments...));
  if (domain == "gpucheck" && std::ranges::count(kRuntimeCalls, range.name) != 0) range.name.clear();
  Engine& engine = the_engine();
  const auto matches = [&](const std::string& pattern) {
    return !pattern.empty() && !range.name.empty() &&
           (pattern == range.name || fnmatch(pattern.c_str(), range.name.c_str(), 0) == 0);
  };
  range.forbids_transfers = matches(engine.options.no_transfers_in);
  if (matches(engine.options.trace_all_from)) engine.lock_free.traces_all = true;
  return range;
}

template <auto kSlot, class... Arguments>
int push(Arguments... arguments) noexcept {
  {
    const HookScope scope;
    push_range(range_of(arguments...));
  }
  return pass_on<kSlot>(int{NVTX_NO_PUSH_POP_TRACKING}, arguments...);
}

template <auto kSlot, class... Domain>
int pop(Domain... domain) noexcept {
  {
    const HookScope scope;
    pop_range(domain_among(domain..., nullptr));
  }
  return pass_on<kSlot>(int{NVTX_NO_PUSH_POP_TRACKING}, domain...);
}

template <auto kSlot, class... Arguments>
nvtxRangeId_t start(Arguments... arguments) noexcept {
  const nvtxRangeId_t id = pass_on<kSlot>(nvtxRangeId_t{++ranges_started}, arguments...);
  const HookScope scope;
  Range range = range_of(arguments...);
  range.id = id;
  start_range(std::move(range));
  return id;
}

template <auto kSlot, class... Arguments>
void end(Arguments... arguments) noexcept {
  {
    const HookScope scope;
    end_range(last_of(arguments...));
  }
  if (const NvtxFunctionPointer next = next_function<kSlot>)
    reinterpret_cast<void (*)(Arguments...)>(next)(arguments...);
}

template <auto kSlot, class... Arguments>
void* make_handle(Arguments... arguments) noexcept {
  const std::string name = text_of(last_of(arguments...));
  // Two modules that name the same domain must get the same handle.
  void* handle = pass_on<kSlot>(pointer_to(std::hash<std::string>{}(name) | 1), arguments...);
  const HookScope scope;
  if (Engine* engine = engine_in_use; !remember_handle(handle, name) && engine != nullptr) {
    engine->reporter.note("The program registered so many NVTX strings that later ranges were not recognized.");
  }
  return handle;
}

// One module's slots. Each program and library that uses NVTX has tables of its own.
class Table {
 public:
  Table(const NvtxExportTableCallbacks& callbacks, NvtxCallbackModule module) {
    if (callbacks.GetModuleFunctionTable(module, &slots_, &size_) == 0) size_ = 0;
    for (unsigned slot = 0; slot < size_ && slot < unset_.size(); ++slot) {
      if (slots_[slot] != nullptr) unset_[slot] = *slots_[slot];
    }
  }

  // Call it once the other tool has filled in its own functions.
  template <auto kSlot, auto kOurs>
  void wrap() {
    if (kSlot >= size_) return;
    if (*slots_[kSlot] != unset_[kSlot]) next_function<kSlot> = *slots_[kSlot];
    *slots_[kSlot] = reinterpret_cast<NvtxFunctionPointer>(kOurs);
  }

 private:
  NvtxFunctionTable slots_ = nullptr;
  unsigned size_ = 0;
  std::array<NvtxFunctionPointer, 16> unset_{};
};

template <class Function>
Function next_tools(const char* name) {
  const char* path = std::getenv(kNextToolVariable);
  void* tool = path != nullptr ? dlopen(path, RTLD_LAZY) : nullptr;
  void* function = tool != nullptr ? real_dlsym()(tool, name) : nullptr;
  return is_in_engine(function) ? nullptr : reinterpret_cast<Function>(function);
}

// What NVTX hands to a tool for one of its extensions. It is spelled out because older toolkits lack that header.
struct ExtensionModule {
  struct Segment {
    size_t id;
    size_t slot_count;
    intptr_t* slots;
  };

  uint16_t nvtx_version;
  uint16_t struct_size;
  uint16_t id;
  uint16_t compatibility;
  size_t segment_count;
  Segment* segments;
};

constexpr uint16_t kMemoryModule = 1;
constexpr uint16_t kPayloadModule = 2;
constexpr size_t kDomainIsEnabledSlot = 7;

uint8_t domain_is_enabled(nvtxDomainHandle_t /*domain*/) { return 1; }

void mark(const std::string& text) {
  static auto* const domain = nvtxDomainCreateA("gpucheck checks");
  nvtxEventAttributes_t event{
      .version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE, .messageType = NVTX_MESSAGE_TYPE_ASCII};
  event.message.ascii = text.c_str();
  nvtxDomainMarkEx(domain, &event);
}

}  // namespace

std::optional<std::string> take_over(Engine& engine) {
  Dl_info library{};
  if (dladdr(reinterpret_cast<void*>(&mark), &library) == 0) return "NVTX ranges were not seen.";
  const char* tool = std::getenv(kToolVariable);
  if (tool != nullptr && *tool != '\0' && origin_of_library(tool) != Origin::engine) setenv(kNextToolVariable, tool, 1);
  setenv(kToolVariable, library.dli_fname, 1);
  if (std::getenv(kNextToolVariable) != nullptr) engine.reporter.sink().mark = mark;
  return std::nullopt;
}

// NOLINTBEGIN(readability-identifier-naming): NVTX looks for these names.

GPUCHECK_EXPORT int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t export_table) {
  const auto* callbacks = static_cast<const NvtxExportTableCallbacks*>(export_table(NVTX_ETID_CALLBACKS));
  if (callbacks == nullptr) return 0;
  Table core(*callbacks, NVTX_CB_MODULE_CORE);
  Table domains(*callbacks, NVTX_CB_MODULE_CORE2);
  if (const auto next = next_tools<NvtxInitializeInjectionNvtxFunc_t>("InitializeInjectionNvtx2")) next(export_table);

  using Domain = nvtxDomainHandle_t;
  using Event = const nvtxEventAttributes_t*;
#define GPUCHECK_WRAP(table, slot, function, ...) \
  table.wrap<slot, function<slot __VA_OPT__(, ) __VA_ARGS__>>()  // NOLINT
  GPUCHECK_WRAP(core, NVTX_CBID_CORE_RangePushA, push, const char*);
  GPUCHECK_WRAP(core, NVTX_CBID_CORE_RangePushW, push, const wchar_t*);
  GPUCHECK_WRAP(core, NVTX_CBID_CORE_RangePushEx, push, Event);
  GPUCHECK_WRAP(core, NVTX_CBID_CORE_RangePop, pop);
  GPUCHECK_WRAP(core, NVTX_CBID_CORE_RangeStartA, start, const char*);
  GPUCHECK_WRAP(core, NVTX_CBID_CORE_RangeStartW, start, const wchar_t*);
  GPUCHECK_WRAP(core, NVTX_CBID_CORE_RangeStartEx, start, Event);
  GPUCHECK_WRAP(core, NVTX_CBID_CORE_RangeEnd, end, nvtxRangeId_t);
  GPUCHECK_WRAP(domains, NVTX_CBID_CORE2_DomainRangePushEx, push, Domain, Event);
  GPUCHECK_WRAP(domains, NVTX_CBID_CORE2_DomainRangePop, pop, Domain);
  GPUCHECK_WRAP(domains, NVTX_CBID_CORE2_DomainRangeStartEx, start, Domain, Event);
  GPUCHECK_WRAP(domains, NVTX_CBID_CORE2_DomainRangeEnd, end, Domain, nvtxRangeId_t);
  GPUCHECK_WRAP(domains, NVTX_CBID_CORE2_DomainCreateA, make_handle, const char*);
  GPUCHECK_WRAP(domains, NVTX_CBID_CORE2_DomainCreateW, make_handle, const wchar_t*);
  GPUCHECK_WRAP(domains, NVTX_CBID_CORE2_DomainRegisterStringA, make_handle, Domain, const char*);
  GPUCHECK_WRAP(domains, NVTX_CBID_CORE2_DomainRegisterStringW, make_handle, Domain, const wchar_t*);
#undef GPUCHECK_WRAP
  return 1;
}

// NVTX's extensions, other than memory, are the other tool's. But nvtxDomainIsEnabled is among them, and a client that
// hears no from it, or sees this function fail, opens no range at all. Python's nvtx is one.
GPUCHECK_EXPORT int InitializeInjectionNvtxExtension(void* info) {
  auto* const module = static_cast<ExtensionModule*>(info);
  const std::span segments(module->segments, module->segment_count);
  const auto next = next_tools<int (*)(ExtensionModule*)>("InitializeInjectionNvtxExtension");
  if (next != nullptr && next(module) == 0) {
    for (const auto& segment : segments) std::fill_n(segment.slots, segment.slot_count, kDisabledSlot);
  }
  if (module->id == kMemoryModule && !segments.empty())
    watch_memory(module->compatibility, {segments.front().slots, segments.front().slot_count});
  if (module->id == kPayloadModule && !segments.empty() && segments.front().slot_count > kDomainIsEnabledSlot) {
    segments.front().slots[kDomainIsEnabledSlot] = reinterpret_cast<intptr_t>(&domain_is_enabled);
  }
  return 1;
}

// NOLINTEND(readability-identifier-naming)

}  // namespace gpucheck::nvtx
