#pragma once

#include <filesystem>

#include "protocol/options.hpp"

namespace gpucheck::command {

// Sets this process's environment so that the programs it starts load the engine and write their journals to `folder`.
// Throws Failure if the engine is missing.
void export_engine_environment(const std::filesystem::path& folder, Options options);

}  // namespace gpucheck::command
