// Finds out what this machine has.
#pragma once

#include <filesystem>

#include "facts.hpp"

namespace gpucheck::doctor {

// gpucheck's own files.
struct Installation {
  std::filesystem::path command = std::filesystem::read_symlink("/proc/self/exe");
  std::filesystem::path engine = command.parent_path().parent_path() / "lib/libgpucheck.so";
  std::filesystem::path probe = engine.parent_path() / "gpucheck-probe";
  std::string tracer;  // if the user chose one
};

// `program` may be empty. Throws Failure.
Facts gather_facts(const Installation& installation, const std::string& program);

}  // namespace gpucheck::doctor
