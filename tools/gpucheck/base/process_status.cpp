#include "base/process_status.hpp"

#include <fmt/format.h>
#include <sys/utsname.h>

#include <fstream>

namespace gpucheck::report {

std::string host_name() {
  utsname system{};
  uname(&system);
  return system.nodename;
}

std::vector<std::string> command_of(int pid) {
  std::ifstream file(fmt::format("/proc/{}/cmdline", pid));
  std::vector<std::string> command;
  for (std::string word; std::getline(file, word, '\0');) command.push_back(word);
  return command;
}

bool is_running(int pid) {
  std::ifstream file(fmt::format("/proc/{}/status", pid));
  bool is_zombie = false;
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("State:")) is_zombie = line.starts_with("State:\tZ") || line.starts_with("State:\tX");
    // A main thread that leaves before the others is a zombie too.
    if (line.starts_with("Threads:")) return !is_zombie || (line != "Threads:\t1" && line != "Threads:\t0");
  }
  return false;
}

}  // namespace gpucheck::report
