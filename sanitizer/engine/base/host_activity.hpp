// What a thread does between a wait and its next call to the device. Reading a clock or doing I/O shows that the wait
// had a purpose. The notes take no lock, since signal handlers read clocks too.
#pragma once

#include <array>
#include <atomic>

#include "engine/base/extent.hpp"

namespace gpucheck::host_activity {

[[gnu::tls_model("initial-exec")]] inline constinit thread_local bool listening = false;
// Where those calls came from, since the driver reads clocks of its own accord.
inline constinit std::array<std::atomic<Address>, 8> callers{};
// Set once other processes or APIs may use device memory, as any wait may then be for their sake.
inline constinit std::atomic<bool> memory_is_shared{false};

inline void listen() {
  for (auto& caller : callers) caller.store(0, std::memory_order_relaxed);
  listening = true;
}

inline void note(const void* caller) {
  if (!listening) return;
  for (auto& slot : callers) {
    const Address known = slot.load(std::memory_order_relaxed);
    if (known == 0) slot.store(address_of(caller), std::memory_order_relaxed);
    if (known == 0 || known == address_of(caller)) return;
  }
}

}  // namespace gpucheck::host_activity
