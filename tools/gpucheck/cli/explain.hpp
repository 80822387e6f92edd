#pragma once

#include <string>
#include <string_view>

namespace gpucheck::command {

// What a check means, with a faulty example and its fix if it has a lesson. Throws Failure for an unknown name.
std::string explanation_of(std::string_view check_name);

}  // namespace gpucheck::command
