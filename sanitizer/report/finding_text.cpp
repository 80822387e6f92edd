#include "report/finding_text.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/frame_role.hpp"
#include "report/function_name.hpp"
#include "report/stack_text.hpp"

namespace gpucheck::report {
namespace {

std::string index_text(const Index3& index) { return fmt::format("({}, {}, {})", index[0], index[1], index[2]); }

std::string when_line(const Finding& finding) {
  std::string text = fmt::format("  After {:.2f} s", finding.seconds);
  if (!finding.processes.empty()) {
    const auto& [pid, program] = finding.processes.front();
    text += fmt::format(" in {} (process {})", printable(program.substr(program.rfind('/') + 1)), pid);
  }
  if (finding.launch) text += fmt::format(", {} launch {}", finding.kernel ? "at" : "after", grouped(finding.launch));
  if (finding.kernel) {
    text += ", in kernel " + printable(bare_name(finding.kernel->name), 200);
    if (finding.kernel->block) text += ", block " + index_text(*finding.kernel->block);
    if (finding.kernel->thread) text += ", thread " + index_text(*finding.kernel->thread);
  }
  return text + (finding.stack.empty() ? ".\n" : ":\n");
}

std::string buffer_line(const BufferInfo& buffer) {
  std::string what = fmt::format("a {}{}buffer of {}", printable(buffer.space), buffer.space.empty() ? "" : " ",
                                 counted(buffer.bytes, "byte", "bytes"));
  if (!buffer.name.empty()) what = fmt::format("'{}', {}", printable(buffer.name, 200), what);
  what += fmt::format(" at {:#x}", buffer.address);
  if (!buffer.device.empty()) what += " on " + printable(buffer.device);
  if (!buffer.at_fault) return fmt::format("  The memory is {}.\n", what);

  const auto [first, end] = *buffer.at_fault;
  const std::string bytes =
      first == end - 1 ? fmt::format("byte {}", first) : fmt::format("bytes {} to {}", first, end - 1);
  const char* side = first < 0                                   ? ", before the start"
                     : static_cast<uint64_t>(end) > buffer.bytes ? ", past the end"
                                                                 : "";
  return fmt::format("  The fault is in {}{} of {}.\n", bytes, side, what);
}

// Only the user's innermost frame on each side counts: whatever called it may be someone else's binary.
std::string debug_hints(const Stack& stack, const Palette& palette) {
  const std::vector<FrameRole> roles = roles_of(stack);
  std::string text;
  for (const bool device : {true, false}) {
    for (size_t i = 0; i < stack.size(); ++i) {
      const Frame& frame = stack[i];
      if (roles[i] != FrameRole::user || frame.device != device || frame.module.empty()) continue;
      if (!frame.line) {
        const std::string hint = device
                                     ? "Hint: compile the kernel with nvcc -lineinfo to see its source line."
                                     : fmt::format("Hint: build {} with -g, and do not strip it, to see source lines.",
                                                   printable(frame.module.substr(frame.module.rfind('/') + 1)));
        text += "  " + palette.faint(hint) + '\n';
      }
      break;
    }
  }
  return text;
}

}  // namespace

std::string finding_label(const Finding& finding, const Palette& palette) {
  return palette.severity(finding.severity, fmt::format("{}[{}]", name_of(finding.severity), info(finding.check).name));
}

std::string finding_text(const Finding& finding, const Palette& palette) {
  std::string text =
      fmt::format("gpucheck: {}: {}\n", finding_label(finding, palette), palette.strong(printable(finding.message)));
  text += when_line(finding) + stack_text(finding.stack, palette);
  for (const RelatedInfo& row : kRelatedStacks) {
    const bool is_allocation = row.related == Related::allocated;
    if (is_allocation && finding.buffer) text += buffer_line(*finding.buffer);
    if (finding[row.related].empty()) continue;
    const std::string_view heading = is_allocation && !finding.buffer ? "The memory was allocated here:" : row.heading;
    text += fmt::format("  {}\n{}", heading, stack_text(finding[row.related], palette));
  }
  for (const std::string& note : finding.notes) text += "  " + printable(note) + '\n';
  if (!finding.fix.empty()) text += fmt::format("  {} {}\n", palette.good("Fix:"), printable(finding.fix));
  return text + debug_hints(finding.stack, palette) + '\n';
}

}  // namespace gpucheck::report
