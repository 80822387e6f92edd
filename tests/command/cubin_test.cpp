#include <set>

#include "base/elf_image.hpp"
#include "base/frame_role.hpp"
#include "base/function_name.hpp"
#include "support.hpp"
#include "symbolize/device_symbols.hpp"
#include "symbolize/line_table.hpp"

using namespace gpucheck::report;
using namespace command_tests;

namespace {

constexpr const char* kAddKernel = "_Z3addPfPKf";
constexpr const char* kHalvesKernel = "_Z6halvesP6__halfPKS_Pf";
constexpr uint64_t kInstructionBytes = 16;

std::string read_cubin(const std::string& name) { return read_file(FIXTURE_DIR "/" + name + ".cubin"); }

std::string at(const std::string& function, const std::string& mark) {
  return function + ':' + std::to_string(marked_line("kernels.cu", mark));
}

// The stacks of all of a function's instructions, as text: the user's frames with their lines, the others as "library".
std::set<std::string> stacks_in(const std::string& cubin, const std::string& function) {
  std::set<std::string> stacks;
  for (uint64_t offset = 0; offset < 4096; offset += kInstructionBytes) {
    const Stack stack = device_frames(cubin, function, offset);
    const std::vector<FrameRole> roles = roles_of(stack);
    std::string text = roles.front() == FrameRole::library ? "library" : "";
    for (size_t i = 0; i < stack.size(); ++i) {
      if (roles[i] != FrameRole::user) continue;
      text += (text.empty() ? "" : " < ") + bare_name(stack[i].function) + ':' + std::to_string(stack[i].line);
    }
    stacks.insert(text);
  }
  return stacks;
}

}  // namespace

TEST_CASE("Inlined device code leads back to the kernel's line", "[cubin]") {
  const std::string cubin = read_cubin(GENERATE("lineinfo_75", "lineinfo_90", "lineinfo_120"));
  const std::set<std::string> add = stacks_in(cubin, kAddKernel);
  const std::set<std::string> halves = stacks_in(cubin, kHalvesKernel);
  CAPTURE(add, halves);
  CHECK(add.contains(at("load_pair", "pair") + " < " + at("add", "load")));
  CHECK(add.contains("library < " + at("add", "atomic")));
  CHECK(halves.contains("library < " + at("halves", "half")));
  CHECK(halves.contains(at("apart", "apart")));
  CHECK(!halves.contains("library < " + at("halves", "atomic")));
  CHECK(device_frames(cubin, kAddKernel, 0).back().file == PROJECT_DIR "/tests/command/kernels.cu");
}

TEST_CASE("A debug build has lines for each function", "[cubin]") {
  const std::string cubin = read_cubin("debug");
  CHECK(stacks_in(cubin, kAddKernel).contains(at("add", "atomic")));
  CHECK(stacks_in(cubin, "_Z5apartPKf").contains(at("apart", "apart")));
}

TEST_CASE("Without lines, the function alone is known", "[cubin]") {
  CHECK(stacks_in(read_cubin("plain"), kAddKernel) == std::set<std::string>{"add:0"});
  CHECK(stacks_in("", kAddKernel) == std::set<std::string>{"add:0"});
  CHECK(stacks_in(read_cubin("lineinfo_90"), "absent") == std::set<std::string>{"absent:0"});
}

TEST_CASE("A damaged cubin still gives a frame", "[cubin]") {
  const std::string cubin = read_cubin("lineinfo_90");
  const std::string_view lines = ElfImage(cubin).section(".debug_line");
  const auto lines_start = static_cast<size_t>(lines.data() - cubin.data());
  std::mt19937 random(3);
  for (int round = 0; round < 6000; ++round) {
    std::string bytes = round % 2 ? damaged(cubin, random) : cubin;
    if (round % 2 == 0) damaged(std::string(lines), random).copy(&bytes[lines_start], lines.size());
    const Stack stack = device_frames(bytes, kHalvesKernel, random() % 32 * kInstructionBytes);
    REQUIRE((!stack.empty() && stack.size() <= kMaxInlineDepth && !stack.back().inlined));
  }
}
