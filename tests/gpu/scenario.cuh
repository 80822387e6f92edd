// A program here is a list of scenarios, run as `PROGRAM SCENARIO [fixed]`. run_cases.py explains their comments.
#pragma once

#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <source_location>
#include <string>

// True when the scenario is to be a correct program. Only then are its calls and its results checked.
inline bool fixed = false;

inline void require(bool condition, std::source_location where = std::source_location::current()) {
  if (condition || !fixed) return;
  std::fprintf(stderr, "%s:%u: requirement failed\n", where.file_name(), where.line());
  std::exit(3);
}

// For the runtime, the driver and cuBLAS alike.
template <class Status>
void ok(Status status, std::source_location where = std::source_location::current()) {
  if (fixed && status != Status{}) std::fprintf(stderr, "a call returned %d\n", static_cast<int>(status));
  require(status == Status{}, where);
}

inline std::map<std::string, void (*)()> scenarios;

#define SCENARIO(name)                                                        \
  static void name();                                                         \
  static const bool name##_is_listed = scenarios.emplace(#name, name).second; \
  static void name()

int main(int argc, char** argv) {
  if (argc < 2 || !scenarios.contains(argv[1])) {
    std::fprintf(stderr, "usage: %s SCENARIO [fixed]\n", argv[0]);
    for (const auto& [name, run] : scenarios) std::fprintf(stderr, "  %s\n", name.c_str());
    return 2;
  }
  fixed = argc > 2;
  scenarios[argv[1]]();
}
