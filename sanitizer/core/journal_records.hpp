// The text of journal records, and the plain form of a finding for when no command reads them.
#pragma once

#include <string>
#include <string_view>

#include "core/finding.hpp"

namespace gpucheck::records {

std::string process(int pid, std::string_view program);
std::string finding(size_t id, const Finding& finding, bool held, double seconds);
std::string tracer(bool active, std::string_view reason);
std::string with_text(std::string_view type, std::string_view key, std::string_view text);
std::string with_number(std::string_view type, std::string_view key, int64_t number);

std::string plain_text(const Finding& finding);

}  // namespace gpucheck::records
