#include "run/preload.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <random>

#include "base/failure.hpp"

namespace gpucheck::command {
namespace {

std::filesystem::path find_engine() {
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe");
  std::filesystem::path engine = self.parent_path().parent_path() / "lib" / "libgpucheck.so";
  if (access(engine.c_str(), R_OK) != 0) {
    throw Failure(fmt::format("cannot read the engine '{}': {}; keep gpucheck's bin and lib folders side by side",
                              engine.string(), std::strerror(errno)));
  }
  return engine;
}

// LD_PRELOAD splits at spaces and colons, expands $LIB and the like, and has no way to quote.
std::filesystem::path preloadable_path(const std::filesystem::path& engine, const std::filesystem::path& folder) {
  if (engine.string().find_first_of(" :$") == std::string::npos) return engine;
  std::filesystem::path link = folder / engine.filename();
  std::filesystem::create_symlink(engine, link);
  return link;
}

void prepend_to_list(const char* variable, const std::string& item) {
  const char* old = std::getenv(variable);
  setenv(variable, (old && *old ? item + ':' + old : item).c_str(), /*replace=*/1);
}

}  // namespace

void export_engine_environment(const std::filesystem::path& folder, Options options) {
  prepend_to_list("LD_PRELOAD", preloadable_path(find_engine(), folder));
  // AddressSanitizer refuses to start behind another library. Any child may use it, so this is always set.
  prepend_to_list("ASAN_OPTIONS", "verify_asan_link_order=0");

  if (options.tracer_library.find('/') != std::string::npos) {
    options.tracer_library = std::filesystem::absolute(options.tracer_library);  // The program may change folder.
  }
  setenv("GPUCHECK_OPTIONS", to_text(options).c_str(), /*replace=*/1);
  setenv("GPUCHECK_JOURNAL", folder.c_str(), /*replace=*/1);
  // A seed that is already set repeats the poison of an earlier run.
  setenv("GPUCHECK_SEED", std::to_string(std::random_device{}()).c_str(), /*replace=*/0);
}

}  // namespace gpucheck::command
