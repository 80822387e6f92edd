#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "report/descriptor.hpp"

namespace gpucheck::command {

// Where a report is saved. A reader sees one whole version of a regular file, whenever gpucheck is killed.
// A pipe or a device cannot be rewritten, and gets the final version only. Every function throws Failure.
class ReportFile {
 public:
  explicit ReportFile(const std::string& path);

  void save(std::string_view text, bool is_final) const;

 private:
  void replace_contents(std::string_view text) const;
  [[noreturn]] void fail(int error) const;

  std::string name_;  // as typed
  std::filesystem::path path_;
  report::Descriptor stream_;
};

}  // namespace gpucheck::command
