#include "cuda/tracer_library.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <glob.h>

#include <cstdlib>
#include <filesystem>
#include <span>
#include <vector>

namespace gpucheck::cuda {
namespace {

namespace fs = std::filesystem;

constexpr const char* kName = "libsanitizer-public.so";

void add_matches(const fs::path& pattern, std::vector<fs::path>& paths) {
  glob_t found{};
  if (glob(pattern.c_str(), 0, nullptr, &found) != 0) return;
  for (const char* path : std::span(found.gl_pathv, found.gl_pathc)) paths.emplace_back(path);
  globfree(&found);
}

// The toolkit's copy comes first, since it is the likeliest to match the driver.
std::vector<fs::path> candidates() {
  std::vector<fs::path> paths;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "VIRTUAL_ENV"}) {
    const char* root = std::getenv(variable);
    if (root == nullptr || *root != '/') continue;
    paths.push_back(fs::path(root) / "compute-sanitizer" / kName);
    add_matches(fs::path(root) / "lib/python3*/site-packages/nvidia/cu*/lib" / kName, paths);
  }
  paths.push_back(fs::path("/usr/local/cuda/compute-sanitizer") / kName);
  paths.emplace_back(kName);
  paths.push_back(fs::path(GPUCHECK_BUILD_TRACER_DIR) / kName);
  add_matches(fs::path("/usr/local/cuda-*/compute-sanitizer") / kName, paths);
  return paths;
}

}  // namespace

void* open_tracer_library(const std::string& chosen, std::string& reason) {
  if (!chosen.empty()) {
    void* library = dlopen(chosen.c_str(), RTLD_NOW);
    if (library == nullptr) reason = dlerror();
    return library;
  }
  for (const fs::path& path : candidates()) {
    if (void* library = dlopen(path.c_str(), RTLD_NOW)) return library;
  }
  reason = fmt::format(
      "{} was not found. It comes with the CUDA toolkit and with the nvidia-cuda-sanitizer-api wheel; "
      "--tracer-library names it",
      kName);
  return nullptr;
}

}  // namespace gpucheck::cuda
