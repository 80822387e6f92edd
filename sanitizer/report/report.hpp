// A run's results as data, which every output format renders.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/check_table.hpp"
#include "core/options.hpp"
#include "core/tally.hpp"

namespace gpucheck::report {

// Empty text and line 0 mean unknown.
struct Frame {
  std::string function;
  std::string file;
  uint32_t line = 0;
  std::string module;  // a path; for a device frame, the symbol of its code
  uint64_t offset = 0;
  bool inlined = false;  // into the next frame
  bool device = false;
};

using Stack = std::vector<Frame>;  // innermost first

enum class Related { worker, captured, last_launch, allocated, last_written, freed };

struct RelatedInfo {
  Related related;
  std::string_view key;  // in the journal and in the JSON report
  std::string_view heading;
};

inline constexpr auto kRelatedStacks = std::to_array<RelatedInfo>({
    {Related::worker, "worker_stack", "The access was made by a library's thread:"},
    {Related::captured, "captured_at", "The work was added to its graph here:"},
    {Related::last_launch, "last_launch_at", "The latest launch was here:"},
    {Related::allocated, "allocated_at", "It was allocated here:"},
    {Related::last_written, "last_written_at", "It was last written here:"},
    {Related::freed, "freed_at", "It was freed here:"},
});

using Index3 = std::array<uint64_t, 3>;

struct Kernel {
  std::string name;
  std::string symbol;
  std::optional<Index3> block;
  std::optional<Index3> thread;
};

struct FaultyBytes {
  int64_t first = 0;
  int64_t end = 0;
};

struct BufferInfo {
  std::string name;
  uint64_t address = 0;
  uint64_t bytes = 0;
  std::string space;
  std::string device;
  std::optional<FaultyBytes> at_fault;
};

struct Process {
  int pid = 0;
  std::string program;

  bool operator==(const Process&) const = default;
};

// Everything but `count` and `processes` describes the first occurrence.
struct Finding {
  Check check{};
  Severity severity{};
  std::string message;
  std::vector<std::string> notes;
  std::string fix;
  uint64_t count = 1;
  std::vector<Process> processes;
  double seconds = 0;
  uint64_t launch = 0;
  Stack stack;
  std::optional<Kernel> kernel;
  std::optional<BufferInfo> buffer;
  std::array<Stack, kRelatedStacks.size()> related;

  const Stack& operator[](Related which) const { return related[static_cast<size_t>(which)]; }
  Stack& operator[](Related which) { return related[static_cast<size_t>(which)]; }
};

struct TracerState {
  bool active = false;
  std::string reason;
};

struct Coverage {
  bool engine_loaded = false;
  uint64_t processes = 0;  // that made a GPU call
  std::array<uint64_t, kCounters.size()> counters{};
  std::vector<std::string> devices;
  std::optional<TracerState> tracer;  // empty if no process asked for it
  std::vector<std::string> notes;

  uint64_t operator[](Counter counter) const { return counters[static_cast<size_t>(counter)]; }
  uint64_t& operator[](Counter counter) { return counters[static_cast<size_t>(counter)]; }
};

// `vanished` is a linked program that ended without calling exit: only its parent can know how.
enum class RunState { running, exited, killed, vanished };

struct Outcome {
  RunState state = RunState::running;
  int code = 0;  // the exit status, or the signal
};

struct Run {
  std::vector<std::string> command;
  std::string host;
  std::string started;  // ISO 8601, in UTC
  Options options;
  double seconds = 0;
  Outcome outcome;
};

struct Report {
  Run run;
  std::vector<Finding> findings;
  Coverage coverage;
};

}  // namespace gpucheck::report
