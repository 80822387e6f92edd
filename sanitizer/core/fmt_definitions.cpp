// fmt's functions, compiled once. Its shared library would bring a C++ runtime into the checked program, and its
// header-only form takes seconds in every file.
#include <fmt/format-inl.h>

template FMT_API std::locale fmt::detail::locale_ref::get<std::locale>() const;
template FMT_API auto fmt::detail::thousands_sep_impl(locale_ref) -> thousands_sep_result<char>;
template FMT_API auto fmt::detail::decimal_point_impl(locale_ref) -> char;
template FMT_API auto fmt::detail::dragonbox::to_decimal(float) noexcept -> decimal_fp<float>;
template FMT_API auto fmt::detail::dragonbox::to_decimal(double) noexcept -> decimal_fp<double>;
