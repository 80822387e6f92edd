#pragma once

#include <string>
#include <vector>

#include "base/report.hpp"
#include "base/terminal_text.hpp"

namespace gpucheck::report {

// What was found, where the data lived, what was checked and what was not.
std::string summary_text(const Report& report, const Palette& palette);

// Its parts, for other formats. All are printable.

// "1 error, 2 warnings".
std::string headline(const Report& report, const Palette& palette);

struct Fact {
  std::string title;
  std::string text;
};

// Devices, launches, allocations and copies.
std::vector<Fact> work_facts(const Coverage& coverage);

// Sentences about what was hidden or not checked, and how the program ended.
std::vector<std::string> closing_sentences(const Report& report);

}  // namespace gpucheck::report
