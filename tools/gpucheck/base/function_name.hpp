#pragma once

#include <string>
#include <string_view>

namespace gpucheck::report {

// The C++ name of a symbol. Any other text comes back as it is.
std::string demangled(const std::string& symbol);

// A demangled name without its return type, template arguments and parameters: `a::B::f` for `void a::B<int>::f(int)`.
std::string bare_name(std::string_view function);

}  // namespace gpucheck::report
