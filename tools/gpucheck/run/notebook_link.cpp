#include "run/notebook_link.hpp"

#include <algorithm>
#include <fstream>
#include <span>

#include "render/finding_text.hpp"
#include "render/summary_text.hpp"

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
  const report::Palette plain(false);
  // Advice with a cost comes last, and changes as the run goes on, so only the summary has it.
  const std::span findings(
      report.findings.begin(),
      std::ranges::find_if(report.findings, [](const report::Finding& finding) { return finding.cost.has_value(); }));
  const auto told = [&](const report::Finding& finding) {
    return finding.in_baseline ? "" : report::finding_text(finding, plain);
  };
  std::string text;
  if (question == "summary") {
    text = report::summary_text(report, plain);
  } else {
    for (; findings_told_ < findings.size(); ++findings_told_) {
      text += told(findings[findings_told_]);
    }
  }
  if (question == "cell") {
    // Running a faulty cell again clears its output, and it must not then look mended.
    for (size_t i = 0; i < counts_after_last_cell_.size(); ++i) {
      if (findings[i].count > counts_after_last_cell_[i]) text += told(findings[i]);
    }
    counts_after_last_cell_.clear();
    for (const report::Finding& finding : findings) counts_after_last_cell_.push_back(finding.count);
  }
  std::ofstream(folder_ / "answer.part") << text;
  std::error_code ignored;
  std::filesystem::rename(folder_ / "answer.part", folder_ / "answer", ignored);
}

}  // namespace gpucheck::command
