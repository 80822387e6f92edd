#include "report/symbolizer.hpp"

#include "report/device_symbols.hpp"
#include "report/function_name.hpp"
#include "report/mapped_file.hpp"

namespace gpucheck::report {

Finding Symbolizer::resolve(Finding finding, const std::optional<DeviceLocation>& location) {
  finding.stack = host_frames(finding.stack);
  for (Stack& stack : finding.related) stack = host_frames(stack);
  if (finding.kernel) finding.kernel->name = demangled(finding.kernel->symbol);
  if (location) {
    const MappedFile cubin(cubin_folder_ / location->cubin);
    const Stack device = device_frames(cubin.bytes(), location->function, location->offset);
    finding.stack.insert(finding.stack.begin(), device.begin(), device.end());
  }
  return finding;
}

Stack Symbolizer::host_frames(const Stack& addresses) {
  Stack stack;
  for (const Frame& frame : addresses) {
    if (frame.module.empty()) {  // An interpreter's frame needs no look-up, and generated code allows none.
      stack.push_back(frame);
      continue;
    }
    const Stack& frames = modules_.try_emplace(frame.module, frame.module).first->second.frames_at(frame.offset);
    stack.insert(stack.end(), frames.begin(), frames.end());
  }
  return stack;
}

}  // namespace gpucheck::report
