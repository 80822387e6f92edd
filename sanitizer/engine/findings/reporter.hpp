#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>

#include "engine/findings/finding.hpp"
#include "protocol/tally.hpp"
#include "protocol/timeline_event.hpp"

namespace gpucheck {

struct Usage;

// Where findings go: the journal, or a test's list.
class Sink {
 public:
  virtual ~Sink() = default;
  virtual Tally& tally() = 0;
  virtual void finding(size_t id, const Finding& finding, bool held) = 0;
  virtual void release(size_t id) = 0;
  virtual void withdraw(size_t id) = 0;
  virtual void note(std::string_view text, bool is_gap) = 0;
  virtual void usage(const Usage& usage) = 0;
  virtual void label(uint16_t id, std::string_view text, const Stack* stack) = 0;
  virtual void event(uint64_t index, const TimelineEvent& event) = 0;
  // Whether the user has asked for the memory from this place to get no poison.
  virtual bool spares(const Stack* allocation_site) = 0;

  // Puts a mark on a profiler's timeline. Null when there is no profiler.
  void (*mark)(const std::string& text) = nullptr;
};

// Makes one finding with a count out of the same fault many times over. Thread-safe.
class Reporter {
 public:
  explicit Reporter(Sink& sink) : sink_(sink) {}

  Sink& sink() const { return sink_; }
  uint64_t launches() const { return sink_.tally()[Counter::launches].load(std::memory_order_relaxed); }
  uint64_t count(Counter counter) { return sink_.tally()[counter].fetch_add(1, std::memory_order_relaxed) + 1; }

  // For a launch that is made without the engine. `as` says how it was checked.
  void count_launch(Counter as) { count(Counter::launches), count(as); }

  // Cheaper, for a counter that is only ever changed under the engine's lock.
  void count_under_lock(Counter counter) {
    Tally::Cell& cell = sink_.tally()[counter];
    cell.store(cell.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  }

  [[gnu::cold]] void report(Finding finding);

  // For a failure that the program may yet handle. It is reported on `release`, or if the process dies first.
  std::optional<size_t> hold(Finding finding);
  void release(size_t id);
  void withdraw(size_t id);

  // Tells the summary, once, about something that was not checked, or that is no such gap.
  [[gnu::cold]] void note(const std::string& text, bool is_gap = true);

  // Starts afresh in the child of a fork.
  void forget();
  std::mutex& mutex() { return mutex_; }

 private:
  enum class State { reported, held, withdrawn };
  struct Entry {
    State state;
    Severity severity;
  };
  using Key = std::tuple<Check, Severity, const Stack*, const Stack*, std::string, uint64_t>;

  std::optional<size_t> record(Finding& finding, State state);
  const Stack* whole_origin_of(const Finding& finding) const;
  void count(Severity severity);

  Sink& sink_;
  std::mutex mutex_;
  std::map<Key, size_t> ids_;
  std::vector<Entry> entries_;
  std::set<std::string> notes_;
};

}  // namespace gpucheck
