// What the fuzzer feeds. A target throws only if the command would have broken a promise.
#pragma once

#include <span>
#include <string_view>

namespace fuzzing {

struct Target {
  std::string_view name;  // of its folder in seeds/
  void (*feed)(std::string_view bytes);
};

std::span<const Target> targets();

}  // namespace fuzzing
