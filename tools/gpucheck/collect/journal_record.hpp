// The lines of a journal, as docs/journal.md describes them.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <variant>

#include "base/report.hpp"

namespace gpucheck::report {

inline constexpr size_t kMaxRecordBytes = size_t{16} << 20;
inline constexpr size_t kMaxRecordDepth = 8;

struct DeviceLocation {
  std::string cubin;  // a file in the journal's folder
  std::string function;
  uint64_t offset = 0;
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
  std::vector<Finding> advice;
};

struct LabelRecord {
  uint64_t id = 0;
  std::string kernel;
  Stack stack;
};

struct AllocationSiteRecord {
  Stack stack;
};

struct DeviceRecord {
  std::string name;
};

struct NoteRecord {
  std::string text;
  bool is_gap = true;
};

struct ReleaseRecord {
  uint64_t id = 0;
};

struct WithdrawRecord {
  uint64_t id = 0;
};

struct ExitRecord {
  int status = 0;
};

struct DamagedRecord {
  std::string reason;
};

using Record = std::variant<DamagedRecord, ProcessRecord, DeviceRecord, TracerState, NoteRecord, FindingRecord,
                            ReleaseRecord, WithdrawRecord, ExitRecord, UsageRecord, LabelRecord, AllocationSiteRecord>;

Record parse_record(std::string_view line);

}  // namespace gpucheck::report
