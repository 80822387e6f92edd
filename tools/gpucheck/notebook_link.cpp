#include "notebook_link.hpp"

#include <fstream>

#include "report/finding_text.hpp"
#include "report/summary_text.hpp"

namespace gpucheck::command {

std::string NotebookLink::take_question() const {
  std::ifstream file(folder_ / "question");
  std::string question;
  if (!std::getline(file, question).good()) return "";  // There is none, or it is not yet whole.
  std::error_code ignored;
  std::filesystem::remove(folder_ / "question", ignored);
  return question;
}

void NotebookLink::answer(const std::string& question, const report::Report& report) {
  if (question.empty()) return;
  const report::Palette plain(false);
  const std::vector<report::Finding>& findings = report.findings;
  std::string text;
  if (question == "summary") {
    text = report::summary_text(report, plain);
  } else {
    for (; findings_told_ < findings.size(); ++findings_told_) {
      text += report::finding_text(findings[findings_told_], plain);
    }
  }
  if (question == "cell") {
    // Running a faulty cell again clears its output, and it must not then look mended.
    for (size_t i = 0; i < counts_after_last_cell_.size(); ++i) {
      if (findings[i].count > counts_after_last_cell_[i]) text += report::finding_text(findings[i], plain);
    }
    counts_after_last_cell_.clear();
    for (const report::Finding& finding : findings) counts_after_last_cell_.push_back(finding.count);
  }
  std::ofstream(folder_ / "answer.part") << text;
  std::error_code ignored;
  std::filesystem::rename(folder_ / "answer.part", folder_ / "answer", ignored);
}

}  // namespace gpucheck::command
