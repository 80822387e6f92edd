#include "symbolize/symbolizer.hpp"

#include <utility>

#include "base/frame_role.hpp"
#include "base/function_name.hpp"
#include "base/mapped_file.hpp"
#include "symbolize/device_symbols.hpp"
#include "symbolize/source_file.hpp"
#include "symbolize/traceback.hpp"

namespace gpucheck::report {
namespace {

void quote_source(Frame& frame) {
  if (!frame.line) return;
  for (const std::string& line : source_lines(frame.file, frame.line, 1)) frame.source = as_quoted(line);
}

void quote_user_frames(Stack& stack) {
  const std::vector<FrameRole> roles = roles_of(stack);
  for (Frame& frame : stack) frame.compiled_from = frames_in(std::exchange(frame.traceback, {}));
  const Frame* telling = framework_frame(stack);
  for (size_t i = 0; i < stack.size(); ++i) {
    if (roles[i] == FrameRole::user || &stack[i] == telling) quote_source(stack[i]);
  }
}

}  // namespace

Finding Symbolizer::resolve(Finding finding, const std::optional<DeviceLocation>& location) {
  finding.for_each_stack([&](Stack& stack) { stack = resolve(stack); });
  if (finding.kernel) finding.kernel->name = demangled(finding.kernel->symbol);
  if (location) {
    const MappedFile cubin(cubin_folder_ / location->cubin);
    const Stack device = device_frames(cubin.bytes(), location->function, location->offset);
    finding.stack.insert(finding.stack.begin(), device.begin(), device.end());
    if (!location->raced_function.empty())
      finding[location->raced_as] = device_frames(cubin.bytes(), location->raced_function, location->raced_offset);
  }
  finding.for_each_stack(quote_user_frames);
  return finding;
}

Frame Symbolizer::resolve_site(const Stack& addresses) {
  const Stack stack = host_frames(addresses, /*skips_libraries=*/true);
  if (stack.empty()) return {};
  Frame frame = *main_frame(stack);
  quote_source(frame);
  return frame;
}

Stack Symbolizer::host_frames(const Stack& addresses, bool skips_libraries) {
  Stack stack;
  for (const Frame& frame : addresses) {
    // An interpreter's frame needs no look-up, and generated code allows none.
    if (frame.module.empty() || (skips_libraries && is_library_module(frame.module))) {
      stack.push_back(frame);
      continue;
    }
    const Stack& frames = modules_.try_emplace(frame.module, frame.module).first->second.frames_at(frame.offset);
    stack.insert(stack.end(), frames.begin(), frames.end());
  }
  return stack;
}

}  // namespace gpucheck::report
