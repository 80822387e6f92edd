// Whatever touches the driver runs in a process of its own, since a broken one crashes or hangs its caller.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace gpucheck::doctor {

struct Output {
  std::vector<std::string> lines;  // of standard output and standard error
  std::string mishap;              // such as "was killed by signal 11"; empty if it exited

  // What follows `key` and a space on each line that starts so.
  std::vector<std::string> all(const std::string& key) const;
  std::optional<std::string> first(const std::string& key) const;
  // The mishap, or else the last line.
  std::string last_words() const;
};

// Variables to set, or to unset.
using EnvironmentChanges = std::map<std::string, std::optional<std::string>>;

// Runs a command, whose first word is a path, for a minute at most.
Output capture(std::vector<std::string> command, const EnvironmentChanges& changes = {});

// Empty if no folder of PATH holds an executable of this name.
std::string find_on_path(const std::string& name);

// The entries of a variable such as PATH.
std::vector<std::string> folders_in(const char* variable);

}  // namespace gpucheck::doctor
