// The text of journal records, and the plain form of a finding for when no command reads them.
#pragma once

#include <string>
#include <string_view>

#include "engine/findings/usage.hpp"
#include "protocol/options.hpp"

namespace gpucheck::records {

std::string process(int pid, std::string_view program, Clock::time_point start, const Options& options);
std::string usage(const Usage& usage);
std::string label(uint16_t id, std::string_view text, const Stack* stack);
std::string allocation_site(const Stack* stack);
std::string finding(size_t id, const Finding& finding, bool held, double seconds);
std::string note(std::string_view text, bool is_gap);
std::string tracer(bool active, std::string_view reason);
std::string with_text(std::string_view type, std::string_view key, std::string_view text);
std::string with_number(std::string_view type, std::string_view key, int64_t number);

std::string plain_text(const Finding& finding);

}  // namespace gpucheck::records
