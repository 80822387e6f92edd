// Julia compiles functions, and names their addresses when asked. It interprets the lines at a file's top level, whose
// states are linked in among the collector's roots. Nothing here allocates from Julia's heap or lets the collector run.
#include "intercept/julia/frames.hpp"

#include <fmt/core.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "intercept/foreign.hpp"
#include "intercept/julia/generated_code.hpp"

namespace gpucheck::julia {
namespace {

constexpr int kOldestMinor = 10;
constexpr int kNewestMinor = 12;
constexpr int kFirstWithDebugInfo = 12;

constexpr const char* kTopLevel = "top-level scope";
constexpr const char* kMacro = "macro expansion";

// jl_frame_t. The strings are the caller's to free.
struct CompiledFrame {
  char* function;
  char* file;
  int line;
  void* instance;
  int is_from_c;
  int is_inlined;
};

// jl_gcframe_t
struct Roots {
  static constexpr size_t kOfInterpreter = 2;

  size_t count_and_flags;
  const Roots* previous;
};

// What jl_capture_interp_frame writes.
struct InterpretedFrame {
  static constexpr int kStatementShift = 10;

  Address mark;
  uint64_t descriptor;
  Address code;
  Address module;
};

// Before 1.12, CodeInfo has an array of these, and for each statement an index into it.
struct LineInfoNode {
  Address module, method, file;
  int32_t line, inlined_at;
};
constexpr int kCodeLocations = 8;
constexpr int kCodeLineTable = 40;

// Since then, it has one of these.
struct DebugInfo {
  Address file, line_table, edges, locations;
};
struct Location {
  int32_t line, edge, statement_in_edge;
};
constexpr int kCodeDebugInfo = 8;

constexpr Address kSymbolTag = 7 << 4;
constexpr int kSymbolText = 24;

Address type_of(Address value) { return field(value, -8) & ~Address{15}; }

// Julia's look-ups use LLVM, whose statics are destroyed at exit.
constinit std::atomic<bool> is_exiting{false};

std::filesystem::path installation() {
  Dl_info library{};
  dladdr(find_symbol<void>("jl_ver_minor"), &library);
  std::error_code ignored;
  return std::filesystem::canonical(library.dli_fname, ignored).parent_path().parent_path();
}

// An address in the executable, if that is Julia's own and not a program that embeds it.
const void* launcher_in(const std::filesystem::path& root) {
  std::error_code ignored;
  return equivalent(root / "bin/julia", "/proc/self/exe", ignored) ? pointer_to(getauxval(AT_ENTRY)) : nullptr;
}

class Julia : public Interpreter {
 public:
  explicit Julia(int minor) : minor_(minor) {}

  bool is_complete() const {
    return is_initialized_ != nullptr && function_info_ != nullptr && roots_ != nullptr && capture_ != nullptr &&
           code_type_ != nullptr && (minor_ < kFirstWithDebugInfo || (location_ != nullptr && debug_type_ != nullptr));
  }

  // Symbols are never freed, so the address of a file's name stands for it.
  uint64_t fingerprint(size_t depth) const override {
    uint64_t hash = 0;
    walk(depth, [&](const char* /*function*/, Address file, int line, Address /*anchor*/) {
      hash = hash_step(hash_step(hash, file), line);
    });
    return hash;
  }

  std::vector<Call> calls(size_t depth) const override {
    std::vector<Call> calls;
    walk(depth, [&](const char* function, Address file, int line, Address anchor) {
      calls.push_back({source_line(function, pointer_to<const char>(file + kSymbolText), line), anchor});
    });
    return calls;
  }

  std::optional<std::vector<SourceLine>> compiled_at(Address pc) const override {
    [[maybe_unused]] static const int registered = std::atexit([] { is_exiting = true; });
    if (is_exiting || is_initialized_() == 0) return std::nullopt;
    if (in_same_library(launcher_, pointer_to(pc))) return std::vector<SourceLine>{};
    CompiledFrame* frames = nullptr;
    const int count = function_info_(&frames, pc, /*skips_c=*/1, /*skips_inlined=*/0);
    std::optional<std::vector<SourceLine>> lines;
    for (const CompiledFrame& frame : std::span(frames, count)) {
      if (frame.function != nullptr && !lines) lines.emplace();
      if (frame.function != nullptr && frame.file != nullptr && frame.is_from_c == 0 && frame.line > 0)
        lines->push_back(source_line(frame.function, frame.file, frame.line));
      std::free(frame.function);
      std::free(frame.file);
    }
    std::free(frames);
    return lines;
  }

 private:
  void walk(size_t depth, auto on_line) const {
    const Roots* const* innermost = roots_();  // null on a thread that is not Julia's
    for (const Roots* roots = innermost ? *innermost : nullptr; roots && depth != 0; roots = roots->previous) {
      // The state lies just below its roots, and ends with a word that is set once it is valid.
      const Address state_end = address_of(roots) - sizeof(Address);
      if ((roots->count_and_flags & Roots::kOfInterpreter) == 0 || field(state_end, 0) == 0) continue;
      InterpretedFrame frame{};
      if (capture_(&frame, state_end, sizeof frame / sizeof(Address)) == 0 || type_of(frame.code) != *code_type_)
        continue;
      const auto on_place = [&](const char* function, Address file, int line) {
        if (line > 0 && type_of(file) == kSymbolTag) on_line(function, file, line, state_end);
      };
      const size_t statement = frame.descriptor >> InterpretedFrame::kStatementShift;
      minor_ < kFirstWithDebugInfo
          ? in_line_table(frame.code, statement, on_place)
          : in_debug_info(field(frame.code, kCodeDebugInfo), statement + 1, kTopLevel, on_place);
      --depth;
    }
  }

  // An array's first word points to its elements.
  static void in_line_table(Address code, size_t statement, auto& on_place) {
    const auto elements = [&](int offset) { return field(field(code, offset), 0); };
    for (int32_t index = pointer_to<const int32_t>(elements(kCodeLocations))[statement]; index > 0;) {
      const LineInfoNode& node = *pointer_to<const LineInfoNode* const>(elements(kCodeLineTable))[index - 1];
      index = node.inlined_at;
      on_place(index > 0 ? kMacro : kTopLevel, node.file, node.line);
    }
  }

  void in_debug_info(Address object, size_t statement, const char* function, auto& on_place) const {
    const auto info = field<DebugInfo>(object, 0);
    const Location at = location_(info.locations, statement);
    // A simple vector's elements follow its length.
    if (at.edge > 0)
      in_debug_info(pointer_to<const Address>(info.edges)[at.edge], at.statement_in_edge, kMacro, on_place);
    if (type_of(info.line_table) != *debug_type_) return on_place(function, info.file, at.line);
    if (at.line > 0) in_debug_info(info.line_table, at.line, function, on_place);
  }

  // The files of Base are named without their folder.
  SourceLine source_line(const char* function, const char* file, int line) const {
    const std::string in_base = (root_ / "share/julia/base" / file).lexically_normal();
    return {function, access(in_base.c_str(), F_OK) == 0 ? in_base : file, static_cast<uint32_t>(line)};
  }

  const int minor_;
  const std::filesystem::path root_ = installation();
  const void* const launcher_ = launcher_in(root_);
  int (*is_initialized_)() = find_symbol<int()>("jl_is_initialized");
  int (*function_info_)(CompiledFrame**, Address, int,
                        int) = find_symbol<int(CompiledFrame**, Address, int, int)>("jl_getFunctionInfo");
  const Roots* const* (*roots_)() = find_symbol<const Roots* const*()>("jl_get_pgcstack");
  size_t (*capture_)(InterpretedFrame*, Address,
                     size_t) = find_symbol<size_t(InterpretedFrame*, Address, size_t)>("jl_capture_interp_frame");
  Location (*location_)(Address, size_t) = find_symbol<Location(Address, size_t)>("jl_uncompress1_codeloc");
  const Address* code_type_ = find_symbol<const Address>("jl_code_info_type");
  const Address* debug_type_ = find_symbol<const Address>("jl_debuginfo_type");
};

}  // namespace

std::optional<std::string> read_frames_for(StackTable& stacks) {
  auto* const major = find_symbol<int()>("jl_ver_major");
  auto* const minor = find_symbol<int()>("jl_ver_minor");
  if (major == nullptr || minor == nullptr) return std::nullopt;
  // libjulia only forwards, and its functions lead nowhere until it has loaded the library that has this one.
  if (find_symbol<void>("jl_lock_profile") == nullptr)
    return "Stacks have no Julia frames: gpucheck started before Julia's runtime was loaded.";
  auto julia = std::make_unique<Julia>(minor());
  if (major() != 1 || minor() < kOldestMinor || minor() > kNewestMinor || !julia->is_complete() ||
      !unwind_generated_code()) {
    return fmt::format("Stacks have no Julia frames: this is Julia {}.{}, and gpucheck knows 1.{} to 1.{}.", major(),
                       minor(), kOldestMinor, kNewestMinor);
  }
  stacks.set_interpreter(julia.release());
  return std::nullopt;
}

}  // namespace gpucheck::julia
