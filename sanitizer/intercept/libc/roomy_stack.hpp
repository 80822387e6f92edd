#pragma once

#include <functional>

namespace gpucheck {

// Calls `work` on a stack of its own, since a program's stack for signals may have a few KiB and a report needs more.
void call_on_roomy_stack(const std::function<void()>& work);

}  // namespace gpucheck
