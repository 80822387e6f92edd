// What the mistakes share: `PROGRAM` makes the mistake, and `PROGRAM --fixed` is its fixed twin.
// Their lines "expect:", "says:" and "<- here" tell what gpucheck reports, and the tests hold it to that.
#pragma once

#include <cstdio>
#include <string_view>

#include <gpucheck/error.hpp>

inline int run_mistake(int argc, char** argv, void (*program)(bool fixed)) {
  try {
    program(argc > 1 && std::string_view(argv[1]) == "--fixed");
    return 0;
  } catch (const gpucheck::Error& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
