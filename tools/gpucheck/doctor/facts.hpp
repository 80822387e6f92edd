// What the doctor finds out, before anything is judged.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "device_code.hpp"

namespace gpucheck::doctor {

struct Gpu {
  std::string name;
  int capability = 0;
};

struct Driver {
  std::string path;   // empty if it did not load
  std::string error;  // why it did not load or start
  int status = 0;     // of cuInit
  CudaVersion version;
  std::vector<Gpu> gpus;
};

struct Toolkit {
  std::string nvcc;
  CudaVersion version;
  DeviceCode targets;
};

struct RuntimeLibrary {
  std::string path;
  int major = 0;
  std::optional<int> minor;  // wheels leave it out of the file's name
};

struct Binary {
  std::string path;
  DeviceCode code;
};

struct Program {
  std::string path;
  bool is_script = false;
  std::vector<Binary> binaries;  // itself, then the libraries that the loader would give it
  std::vector<std::string> missing_libraries;
};

struct Facts {
  std::optional<int> pci_gpus;  // empty where the bus cannot be seen
  Driver driver;
  std::optional<std::string> visible_devices;
  size_t gpus_if_none_is_hidden = 0;
  std::optional<Toolkit> toolkit;
  std::vector<RuntimeLibrary> runtimes;  // in the order of the search
  std::optional<Program> program;
  Binary engine;
  std::string tracer;  // its path, if it loads
  std::string tracer_error;
};

}  // namespace gpucheck::doctor
