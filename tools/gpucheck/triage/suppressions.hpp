// Suppression files, as docs/ci.md describes them.
#pragma once

#include <bitset>
#include <string>
#include <string_view>
#include <vector>

#include "base/report.hpp"

namespace gpucheck::report {

// What the conditions after `allocated` look at.
const Stack& allocation_stack(const Finding& finding);

// Patterns that one frame must match together. Empty ones match anything.
struct FramePattern {
  std::string function;
  std::string file;
  uint32_t line = 0;
  std::string library;

  bool empty() const { return function.empty() && file.empty() && library.empty(); }
  bool matches_in(const Stack& stack) const;
};

struct Suppression {
  std::bitset<kChecks.size()> checks;
  std::string kernel;
  FramePattern fault;
  FramePattern allocation;
  Suppressed origin;  // its text and place, with no counts

  bool matches(const Finding& finding) const;

  // Whether it hides all that poison could show about some allocations, which then need none.
  bool spares_sites() const;
};

// Throws InputError, which names `file` and the line.
std::vector<Suppression> parse_suppressions(std::string_view bytes, const std::string& file);

// The narrowest rule that hides this finding.
std::string suppression_for(const Finding& finding);

}  // namespace gpucheck::report
