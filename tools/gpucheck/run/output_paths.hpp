// The paths of the files that the command writes, with their %p and %q{VAR}.
#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "protocol/options.hpp"

namespace gpucheck::command {

enum class Output { json, html, sarif, timeline, suppressions, log };

struct OutputInfo {
  Output output;
  std::string Options::*path;
};

inline constexpr auto kOutputs = std::to_array<OutputInfo>({
    {Output::json, &Options::json},
    {Output::html, &Options::html},
    {Output::sarif, &Options::sarif},
    {Output::timeline, &Options::timeline},
    {Output::suppressions, &Options::gen_suppressions},
    {Output::log, &Options::log_file},
});

// A variable that `environment` lacks is looked up in the command's own.
std::string expand_path(const std::string& pattern, int pid,
                        const std::map<std::string, std::string>& environment = {});

// Whether the path can be told before any process has started.
bool is_known_in_advance(const std::string& pattern);

// The folder that must exist: all that comes before the first placeholder.
std::string fixed_folder(const std::string& pattern);

// Makes the folders that a path's placeholders name.
void make_varying_folders(const std::string& pattern, const std::string& path);

// Throws Failure if an output would replace another, the baseline, the suppressions or one of `inputs`.
void refuse_overwriting(const Options& options, std::vector<std::string> inputs = {});

Options without_outputs(Options options);

// Adds the host and %p to each path that every process would share.
Options with_outputs_of_its_own(Options options, const std::string& host);

}  // namespace gpucheck::command
