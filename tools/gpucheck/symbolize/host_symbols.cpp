#include "symbolize/host_symbols.hpp"

#include <link.h>

#include <filesystem>

#include "base/byte_reader.hpp"
#include "base/elf_image.hpp"
#include "base/function_name.hpp"
#include "base/mapped_file.hpp"
#include "symbolize/source_file.hpp"

// The header lives among GCC's own, where other compilers do not look.
#include GPUCHECK_BACKTRACE_HEADER

// libbacktrace is made to read the running process: it opens the file that it is given, and asks dl_iterate_phdr where
// that is loaded and what else is. The linker's --wrap sends the question here, and during a look-up the answer is
// "only that file, at 0". Its addresses are then the file's own, PIE or not, and none of our libraries is mixed in.
namespace {
thread_local bool reading_foreign_file = false;
}

using ModuleCallback = int (*)(dl_phdr_info*, size_t, void*);

// The linker chooses these two names.
extern "C" int __real_dl_iterate_phdr(ModuleCallback callback, void* data);

extern "C" int __wrap_dl_iterate_phdr(ModuleCallback callback, void* data) {
  if (!reading_foreign_file) return __real_dl_iterate_phdr(callback, data);
  dl_phdr_info main_program{};
  main_program.dlpi_name = "";
  return callback(&main_program, sizeof main_program, data);
}

namespace gpucheck::report {
namespace {

// Missing debug information is an error to libbacktrace, and ordinary here.
void ignore_error(void*, const char*, int) {}

int append_frame(void* stack, uintptr_t, const char* file, int line, const char* function) noexcept {
  Frame frame{.function = function ? demangled(function) : "", .inlined = true};
  if (file && line > 0) {
    frame.file = std::filesystem::path(file).lexically_normal().string();
    frame.line = static_cast<uint32_t>(line);
  }
  static_cast<Stack*>(stack)->push_back(std::move(frame));
  return 0;
}

void keep_symbol(void* result, uintptr_t, const char* symbol, uintptr_t, uintptr_t) noexcept {
  if (symbol) *static_cast<std::string*>(result) = symbol;
}

// libbacktrace dies of SIGBUS on a truncated file, and given one that it cannot open, it reads this program instead.
bool is_whole_binary(const std::string& path) {
  try {
    ElfImage(MappedFile(path).bytes()).require_whole();
    return true;
  } catch (const MalformedData&) {
    return false;
  }
}

}  // namespace

HostSymbols::HostSymbols(std::string path) : path_(std::move(path)) {
  if (is_whole_binary(path_)) state_ = backtrace_create_state(path_.c_str(), /*threaded=*/0, ignore_error, nullptr);
}

const Stack& HostSymbols::frames_at(uint64_t address) {
  const auto [entry, is_new] = cache_.try_emplace(address);
  if (is_new) entry->second = look_up(address);
  return entry->second;
}

Stack HostSymbols::look_up(uint64_t address) const {
  Stack frames;
  std::string symbol;
  if (state_) {
    reading_foreign_file = true;
    backtrace_pcinfo(state_, address, append_frame, ignore_error, &frames);
    backtrace_syminfo(state_, address, keep_symbol, ignore_error, &symbol);
    reading_foreign_file = false;
  }
  if (frames.empty()) frames.emplace_back();

  // For a function of internal linkage, only the symbol table has the namespace and the parameters.
  Frame& outermost = frames.back();
  outermost.inlined = false;
  if (outermost.function.empty() || symbol.starts_with("_Z")) {
    outermost.function = demangled(symbol.substr(0, symbol.find_first_of(".@")));  // less ".cold" or a version
  }
  for (Frame& frame : frames) {
    frame.module = path_;
    frame.offset = address;
    locate_source(frame);
  }
  return frames;
}

}  // namespace gpucheck::report
