// Whether a traced kernel that loaded poison also used it.
#pragma once

#include <string_view>

#include "core/trace_data.hpp"

namespace gpucheck {

enum class PoisonUse {
  harmless,
  moved,  // stored elsewhere unchanged; a fault only if it is used there
  used,
};

struct PoisonRead {
  TraceHit hit;
  TraceEvidence evidence;
  bool launch_finished;
  bool buffer_was_fresh;
  bool launch_wrote_buffer;
  bool library_kernel;
  bool librarys_own_scratch = false;  // allocated within the same call, so the user never had the chance to write it
};

PoisonUse judge_poison_read(const PoisonRead& read);

// True for kernels of header libraries, which are compiled into the program but are not its author's.
bool is_header_library_kernel(std::string_view mangled_name);

}  // namespace gpucheck
