#include "gpucheck/error.hpp"

#include <fmt/core.h>

#include <string_view>

namespace gpucheck {
namespace {

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace

Error::Error(const std::string& message, Location where)
    : std::runtime_error(fmt::format("{}:{}: {}", base_name(where.file), where.line, message)) {}

}  // namespace gpucheck
