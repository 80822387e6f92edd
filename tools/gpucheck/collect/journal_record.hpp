// The lines of a journal, as docs/journal.md describes them.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "collect/read_parts.hpp"

namespace gpucheck::report {

inline constexpr size_t kMaxRecordBytes = size_t{16} << 20;
inline constexpr size_t kMaxRecordDepth = 8;

struct DeviceLocation {
  std::string cubin;  // a file in the journal's folder
  std::string function;
  uint64_t offset = 0;
  std::string raced_function;  // empty unless another thread of the kernel had a part in the fault
  uint64_t raced_offset = 0;
  records::Related raced_as = records::Related::raced;  // or it is the malloc or the free of a block
};

struct FindingRecord {
  uint64_t id = 0;
  bool held = false;
  Finding finding;  // not yet symbolized
  std::optional<DeviceLocation> location;
};

struct ProcessRecord {
  Process process;
  uint64_t start_ns = 0;
  std::map<std::string, std::string> environment;  // only the variables that tell processes apart
};

// Its stacks are not yet symbolized.
struct UsageRecord {
  struct CallSite {
    Stack stack;
    Work work;
  };
  struct Group {
    Work work;
    std::vector<CallSite> sites;
  };

  double seconds = 0;
  std::array<Group, kActivities.size()> groups;
  History history;
  std::vector<std::tuple<Stack, std::vector<uint64_t>>>
      plotted_lines;  // the history's sites, before they are symbolized
  std::vector<Finding> advice;
};

// Each takes the values of its row of protocol/record_table.hpp.
FindingRecord read_finding_record(uint64_t id, bool held, JsonValue body);
ProcessRecord read_process_record(JsonValue program, uint64_t start_ns, JsonValue environment);
UsageRecord read_usage_record(double seconds, JsonValue history, JsonValue groups, JsonValue advice);

class JournalLine {
 public:
  // Parses `text` and hands it to `take`. Returns why it is damaged, as it also is if `take` has no `on` for its type.
  static std::optional<std::string> read(std::string_view text, const std::function<void(JournalLine&)>& take);

  // If the line is such a record, calls `act` with the values of its fields.
  template <class... Fields>
  void on(const records::Record<Fields...>& record, const auto& act) {
    if (type_ != record.type) return;
    is_known_ = true;
    std::apply(act, read_fields(json_, record.fields));
  }

 private:
  explicit JournalLine(JsonValue json) : json_(json), type_(read_field(json, records::kType)) {}

  JsonValue json_;
  std::string type_;
  bool is_known_ = false;
};

}  // namespace gpucheck::report
