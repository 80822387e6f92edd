// The main() of a program of faults, each with its correct twin. Usage: PROGRAM [NAME faulty|fixed]
#pragma once

#include <cuda.h>

#include <cstdio>
#include <string_view>

inline bool faulty = false;

// Without arguments it lists the scenarios, with what each is to be reported as.
void list_or_run(int count, char** arguments, const auto& scenarios, auto run) {
  for (const auto& scenario : scenarios) {
    if (count < 3) std::printf("%s %s\n", scenario.name.data(), scenario.check);
    if (count < 3 || scenario.name != arguments[1]) continue;
    faulty = std::string_view(arguments[2]) == "faulty";
    CUcontext context = nullptr;
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    run(scenario);
  }
}
