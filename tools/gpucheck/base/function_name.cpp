#include "base/function_name.hpp"

#include <cxxabi.h>

#include <cstdlib>
#include <memory>

namespace gpucheck::report {

std::string demangled(const std::string& symbol) {
  // Without this test, a C function named `f` would come back as the type `float`.
  if (!symbol.starts_with("_Z")) return symbol;
  const std::unique_ptr<char, void (*)(void*)> name(abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr),
                                                    std::free);
  return name ? name.get() : symbol;
}

std::string bare_name(std::string_view function) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  constexpr std::string_view kOperator = "operator";
  // Julia's names for code outside any function, whose first word is no return type.
  if (function == "top-level scope" || function == "macro expansion") return std::string(function);
  std::string name;
  size_t depth = 0;
  for (size_t i = 0; i < function.size(); ++i) {
    const std::string_view rest = function.substr(i);
    const char c = rest.front();
    if (depth == 0 && rest.starts_with(kAnonymous)) {
      i += kAnonymous.size() - 1;
    } else if (depth == 0 && rest.starts_with(kOperator) && (name.empty() || name.back() == ':')) {
      // An operator's own brackets do not nest, and one of them can be its first character.
      return name.append(rest.substr(0, rest.find('(', kOperator.size() + 1)));
    } else if (depth == 0 && rest.starts_with("{lambda")) {
      name += "{lambda}";
      ++depth;
    } else if (c == '<' || c == '(' || c == '[' || c == '{') {
      ++depth;
    } else if (depth > 0) {
      if (c == '>' || c == ')' || c == ']' || c == '}') --depth;
    } else if (c != ' ') {
      name += c;
    } else if (i > 0 && function[i - 1] == ')' && !name.ends_with("decltype") && !name.empty()) {
      // Qualifiers follow the parameters, and then perhaps the name of something local to this function.
      const size_t local = function.find("::", i);
      if (local == std::string_view::npos) break;
      i = local - 1;
    } else {
      name.clear();  // That was the return type.
    }
  }
  return name.empty() ? std::string(function) : name;
}

}  // namespace gpucheck::report
