// The parts that a journal and a saved report spell alike.
#pragma once

#include "base/json_value.hpp"
#include "base/report.hpp"

namespace gpucheck::report {

Frame read_frame(JsonValue json);
Stack read_stack(JsonValue json);
Process read_process(JsonValue json);
Work read_work(JsonValue json);
History read_history(JsonValue json);
Finding read_finding(JsonValue json);

}  // namespace gpucheck::report
