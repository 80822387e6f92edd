// How hooks find the one engine of this process. Everything else is handed what it uses. process/ defines these.
#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "engine/base/hook_scope.hpp"
#include "engine/engine.hpp"
#include "engine/findings/journal.hpp"

namespace gpucheck {

// It is never destroyed, since hooks run until the process is gone.
Engine& the_engine();
Journal& the_journal();

// Counts a call to a device, and on the first one starts to watch the host's accesses.
Engine& use_engine();

// Null until then.
inline constinit std::atomic<Engine*> engine_in_use{nullptr};

// A note for the summary that waits for the first use of a device, since a program with none is to hear nothing.
void note_once_in_use(std::string text);

// How the engine asks the driver about an address. Null when there is no driver to ask.
inline constinit std::atomic<std::optional<Allocation> (*)(Address)> driver_lookup{nullptr};

int add_emulated_device(std::string name, int64_t view_offset);
Backend* emulated_device(int number);

// Counts a call whose checks were lost to an exception, which must not reach the program.
void hook_failed(const std::exception& error) noexcept;

void shielded(auto&& action) {
  try {
    action();
  } catch (const std::exception& error) {
    hook_failed(error);
  }
}

}  // namespace gpucheck
