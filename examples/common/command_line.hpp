// The examples' options. It keeps CLI11, which is slow to compile, in one file.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <variant>
#include <vector>

struct Option {
  const char* name;  // "--epochs"; or "FILE" for an argument that must be given
  std::variant<std::string*, size_t*, double*, bool*, char*, std::vector<std::string>*> value;
  const char* help;
};

// Fills in the options, then runs `example`. Returns the exit status, having printed any error.
int run_example(int argc, char** argv, const char* summary, const std::vector<Option>& options,
                const std::function<void()>& example);
