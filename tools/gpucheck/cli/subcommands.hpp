// The one table of the subcommands that users type.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace gpucheck::command {

struct SubcommandInfo {
  std::string_view name;
  std::string_view usage;
  std::string_view meaning;
};

inline constexpr auto kSubcommands = std::to_array<SubcommandInfo>({
    {"run", "gpucheck [run] [OPTIONS] [--] PROGRAM [ARGS...]", "Check an unmodified program and its children."},
    {"report", "gpucheck report FILE... [OPTIONS]", "Merge saved JSON reports, and print or convert the result."},
    {"doctor", "gpucheck doctor [--json] [PROGRAM]", "Test whether this machine, and PROGRAM, can run GPU code."},
    {"explain", "gpucheck explain CHECK", "Show what a check means, with a faulty example and its fix."},
    {"install-kernel", "gpucheck install-kernel [OPTIONS] [PYTHON]",
     "Add a Jupyter kernel that runs PYTHON (default: python3) under gpucheck."},
});

constexpr std::string_view usage_of(std::string_view name) {
  return std::ranges::find(kSubcommands, name, &SubcommandInfo::name)->usage;
}

}  // namespace gpucheck::command
