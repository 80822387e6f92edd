#pragma once

#include <array>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/checks/checker.hpp"
#include "engine/policy/budget.hpp"

namespace gpucheck {

// Blames the queued work that was not waited for. The other side goes under a key of its own.
Finding race(const Checker& check, const Stack* work, std::string message, std::string fix);

// Races between the host and an asynchronous copy. A source is fingerprinted, and a destination's pages are closed.
class HostCopyRaces : Checker {
 public:
  explicit HostCopyRaces(const Checker& checker) : Checker(checker) {}

  void on(const FlightBegan& began);
  void on(const FlightsCrossed& crossed);
  void on(const FlightEnded& ended);
  void on(ClosedPageTouched& touch);
  void on(const TraceBegins& trace);
  void on(const TraceEnded& trace);

 private:
  struct Watched : Flight {
    Ranges ranges;
    uint64_t untold_waits;
    std::optional<uint64_t> fingerprint;
    Extent closed;
    size_t slot = 0;  // among the closed pages
  };

  // A kernel that has never been traced may set a flag that it finds through a pointer in memory. Accesses to a
  // destination are no faults yet while one runs, and none at all if it signalled the host.
  using Doubtful = std::shared_ptr<std::vector<Finding>>;

  void close(Watched& copy, const Extent& pages);
  void open(Watched& copy);
  void check_source(Watched& copy, const Stack* noticed_at);
  void report(const Watched& copy, Finding found);

  Budget budget_ = Budgets::part(options, Budgets::kForRaces, Budgets::kSmallCredit);
  std::deque<Watched> copies_;
  Doubtful::weak_type doubtful_;
  std::unordered_map<const Stack*, SiteTurn> sites_;
  std::array<Extent, 64> opened_lately_;
  size_t opened_ = 0;
};

}  // namespace gpucheck
