// The checks that the public calls share, made before anything is queued.
#pragma once

#include <fmt/core.h>

#include "core/backend.hpp"

namespace gpucheck::detail {

inline void require_on_device(const char* call, Device memory, const Stream& stream, Location where) {
  if (memory == stream.device()) return;
  throw Error(fmt::format("{}: the memory is on {}, but the stream is on {}. Use a stream of {}, or download the "
                          "memory and upload it to {}.",
                          call, memory.name(), stream.device().name(), memory.name(), stream.device().name()),
              where);
}

inline void require_not_recording(const char* call, const Stream& stream, Location where) {
  if (!stream.queue().recording) return;
  throw Error(fmt::format("{}: this cannot be recorded in a graph. Do it before or after the recorded work.", call),
              where);
}

}  // namespace gpucheck::detail
