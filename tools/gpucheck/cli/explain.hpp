#pragma once

#include <string>
#include <string_view>

namespace gpucheck::command {

// What a check means, with a faulty example and its fix. Throws Failure for a name that is no check's.
std::string explanation_of(std::string_view check_name);

}  // namespace gpucheck::command
