#pragma once

#include "engine/findings/finding.hpp"

namespace gpucheck {

// Each of these blames the queued work that was not waited for, and keeps the other side under a key of its own.

Finding source_changed(const Stack* upload, const Stack* noticed_at);
Finding destination_touched(const Stack* download, bool wrote, const Stack* access);
// `driver_waits`: this way of freeing happens to wait for the device.
Finding freed_in_flight(const Stack* copy, bool driver_waits, const Stack* free);
Finding block_reused(const Stack* earlier_use, const Allocation& freed, const Stack* new_use);

}  // namespace gpucheck
