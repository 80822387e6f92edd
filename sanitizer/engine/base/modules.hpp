// The executable and shared libraries of this process, and whose code each one is.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>

#include "engine/base/extent.hpp"

namespace gpucheck {

enum class Origin {
  program,
  framework,  // PyTorch, CuPy, JAX and other installed Python packages
  vendor,     // NVIDIA's libraries, whose own memory is their own business
  plumbing,   // the driver and cudart, which act for their caller
  engine,
};

Origin origin_of_library(std::string_view path);

struct Module {
  std::string path;
  Address load_bias;
  Origin origin;
  bool is_stock = false;  // NVIDIA's, or a framework's own: not an extension that someone installed beside it
};

// Not thread-safe.
class ModuleTable {
 public:
  // The module stays valid for good, also after it is unloaded. Null for generated code.
  const Module* find(Address pc);

 private:
  struct Segment {
    Address end;
    const Module* module;
  };

  void refresh();

  std::deque<Module> modules_;
  std::map<Address, Segment> segments_;
  uint64_t generation_ = 0;
};

}  // namespace gpucheck
