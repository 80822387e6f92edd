// The engine's data as journal records, and the plain form of a finding for when no command reads them.
#pragma once

#include <string>
#include <string_view>

#include "engine/findings/usage.hpp"
#include "protocol/options.hpp"
#include "protocol/record_writer.hpp"

namespace gpucheck::records {

json frames_of(const Stack* stack);
std::string process(int pid, std::string_view program, Clock::time_point start, const Options& options);
std::string finding(size_t id, const Finding& finding, bool held, double seconds);
std::string usage(const Usage& usage);

std::string plain_text(const Finding& finding);

}  // namespace gpucheck::records
