// The ranges that the program has open, through NVTX or a transfer guard. Each list is immutable, so it is cheap to
// keep.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace gpucheck {

struct Range {
  std::string name;
  const void* scope = nullptr;  // ranges nest within a scope, such as an NVTX domain
  uint64_t id = 0;
  bool forbids_transfers = false;
  std::shared_ptr<const Range> outer;
  uint32_t depth = 0;
};

struct Ranges {
  std::shared_ptr<const Range> of_thread;
  std::shared_ptr<const Range> of_client;  // the call that the thread works for
  std::shared_ptr<const Range> of_process;
  std::shared_ptr<const Range> test;  // each run of a test has an `id` of its own

  std::vector<std::string> names() const;  // outermost first
  const Range* guard() const;
};

Ranges current_ranges();
void set_client_ranges(Ranges (*lookup)());

void push_range(Range range);
void pop_range(const void* scope);
// These may start on one thread and end on another, and apply to all threads.
void start_range(Range range);
void end_range(uint64_t id);

// For all threads. Null when no test is running.
void set_test(const char* name);

// For a scope, makes this thread see the ranges that were open when the work whose answer it now reads was queued.
class RangesAsThen {
 public:
  explicit RangesAsThen(const Ranges& then);
  ~RangesAsThen();
  RangesAsThen(const RangesAsThen&) = delete;
  RangesAsThen& operator=(const RangesAsThen&) = delete;

 private:
  const Ranges* previous_;
};

}  // namespace gpucheck
