#pragma once

#include <map>
#include <set>
#include <vector>

#include "engine/findings/reporter.hpp"

namespace engine_tests {

using namespace gpucheck;

// Keeps findings as the command would: a held one shows only once it is released.
class RecordingSink : public Sink {
 public:
  Tally& tally() override { return tally_; }

  void finding(size_t id, const Finding& finding, bool is_held) override {
    if (is_held) {
      undecided_.emplace(id, finding);
      held.insert(id);
    } else {
      findings.push_back(finding);
    }
  }

  void release(size_t id) override {
    findings.push_back(undecided_.at(id));
    held.erase(id);
  }

  void withdraw(size_t id) override { held.erase(id); }
  void note(std::string_view text, bool /*is_gap*/) override { notes.emplace_back(text); }
  void usage(const Usage& /*usage*/) override {}
  void label(uint16_t /*id*/, std::string_view /*text*/, const Stack* /*stack*/) override {}
  void event(uint64_t index, const TimelineEvent& /*event*/) override { events = index + 1; }
  bool spares(const Stack* site) override { return site == spared; }

  std::vector<Finding> findings;
  std::vector<std::string> notes;
  uint64_t events = 0;
  const Stack* spared = nullptr;
  std::set<size_t> held;  // these would be reported if the process died now

 private:
  Tally tally_{};
  std::map<size_t, Finding> undecided_;
};

}  // namespace engine_tests
