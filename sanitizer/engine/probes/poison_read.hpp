// Whether a traced kernel that loaded poison also used it.
#pragma once

#include "engine/probes/trace_data.hpp"

namespace gpucheck {

enum class PoisonUse {
  harmless,
  moved,      // stored elsewhere unchanged; a fault only if it is used there
  converted,  // the same, but by a cast, which changed its bits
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
  bool is_cast = false;
  bool sees_staging = false;  // the trace would have seen poison go to shared or local memory
};

PoisonUse use_of_poison(const PoisonRead& read);

// What a cast that read poison stored for it. Its mask is 0 if that cannot be told from what it stored for data.
CastPoison poison_after_cast(const TraceEvidence& evidence);

}  // namespace gpucheck
