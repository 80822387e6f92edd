// The lines of a journal, as docs/journal.md describes them.
#pragma once

#include <string>
#include <string_view>
#include <variant>

#include "report/report.hpp"

namespace gpucheck::report {

inline constexpr size_t kMaxRecordBytes = size_t{4} << 20;
inline constexpr int kMaxRecordDepth = 8;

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

struct DeviceRecord {
  std::string name;
};

struct NoteRecord {
  std::string text;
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

using Record = std::variant<DamagedRecord, Process, DeviceRecord, TracerState, NoteRecord, FindingRecord, ReleaseRecord,
                            WithdrawRecord, ExitRecord>;

Record parse_record(std::string_view line);

}  // namespace gpucheck::report
