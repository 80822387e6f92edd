#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/report.hpp"

namespace gpucheck::command {

// Answers the questions that a notebook's kernel leaves in the run's folder; see docs/journal.md.
class NotebookLink {
 public:
  explicit NotebookLink(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // Empty if there is none. Take it before updating the report, so that the answer has all that came before it.
  std::string take_question() const;
  void answer(const std::string& question, const report::Report& report);

 private:
  std::filesystem::path folder_;
  size_t findings_told_ = 0;
  std::vector<uint64_t> counts_after_last_cell_;
};

}  // namespace gpucheck::command
