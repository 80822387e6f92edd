// libFuzzer's entry point, for the target that FUZZ_TARGET names.
#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "targets.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const fuzzing::Target target = [] {
    const char* name = std::getenv("FUZZ_TARGET");
    const auto found = std::ranges::find(fuzzing::targets(), name ? name : "", &fuzzing::Target::name);
    if (found == fuzzing::targets().end()) std::abort();
    return *found;
  }();
  target.feed({reinterpret_cast<const char*>(data), size});
  return 0;
}
