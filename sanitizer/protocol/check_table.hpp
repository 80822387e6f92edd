// The one table of checks, shared by the engine and the command.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>

namespace gpucheck {

enum class Severity { advice, warning, error };

inline constexpr std::array<std::string_view, 3> kSeverityNames = {"advice", "warning", "error"};

enum class Check {
  uninit_read,
  uninit_download,
  uninit_upload,
  host_access,
  host_pointer,
  bad_copy,
  out_of_bounds,
  use_after_free,
  bad_free,
  async_race,
  cuda_error,
  leak,
  redundant_transfer,
  redundant_sync,
  small_transfers,
};

struct CheckInfo {
  Check check;
  std::string_view name;
  Severity severity;
  std::string_view meaning;
};

inline constexpr auto kChecks = std::to_array<CheckInfo>({
    {Check::uninit_read, "uninit-read", Severity::error,
     "A kernel or library call reads device memory that nothing wrote."},
    {Check::uninit_download, "uninit-download", Severity::warning,
     "Device bytes that nothing wrote are copied to the host."},
    {Check::uninit_upload, "uninit-upload", Severity::warning,
     "Host bytes that nothing wrote are copied to the device."},
    {Check::host_access, "host-access", Severity::error,
     "The CPU, a CPU library or a system call touches device memory."},
    {Check::host_pointer, "host-pointer", Severity::error, "A kernel or GPU library uses pageable host memory."},
    {Check::bad_copy, "bad-copy", Severity::error,
     "A copy or memset has the wrong direction, overlaps, or overruns its allocation."},
    {Check::out_of_bounds, "out-of-bounds", Severity::error, "A kernel reads or writes outside its allocation."},
    {Check::use_after_free, "use-after-free", Severity::error, "A kernel, copy or graph uses freed memory."},
    {Check::bad_free, "bad-free", Severity::error,
     "Memory is freed twice, through an interior or unknown pointer, or by the wrong function."},
    {Check::async_race, "async-race", Severity::error,
     "The host touches, or a pool hands out again, memory that unfinished work is using."},
    {Check::cuda_error, "cuda-error", Severity::error,
     "A launch, copy or allocation fails, and the program does not recover."},
    {Check::leak, "leak", Severity::warning,
     "The program's own allocations are live at exit, or those from one place keep growing."},
    {Check::redundant_transfer, "redundant-transfer", Severity::advice,
     "The same bytes are sent again, duplicated on the device, sent straight back, or never read."},
    {Check::redundant_sync, "redundant-sync", Severity::advice,
     "The host waits for nothing that it needs, or stalls on every step."},
    {Check::small_transfers, "small-transfers", Severity::advice, "Many small copies could be one."},
});

constexpr const CheckInfo& info(Check check) { return kChecks[static_cast<size_t>(check)]; }

constexpr std::string_view name_of(Severity severity) { return kSeverityNames[static_cast<size_t>(severity)]; }

constexpr std::optional<Check> check_named(std::string_view name) {
  for (const CheckInfo& row : kChecks) {
    if (row.name == name) return row.check;
  }
  return std::nullopt;
}

}  // namespace gpucheck
