// fmt's functions, compiled once. Its shared library would bring a C++ runtime into the checked program, and its
// header-only form takes seconds in every file.
#include <fmt/format-inl.h>

namespace fmt::detail {

// format.h leaves these to the library.
template thousands_sep_result<char> thousands_sep_impl<char>(locale_ref);
template char decimal_point_impl<char>(locale_ref);

}  // namespace fmt::detail
