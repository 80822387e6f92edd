#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "base/report.hpp"
#include "collect/journal_record.hpp"
#include "symbolize/host_symbols.hpp"

namespace gpucheck::report {

// Turns the addresses in a journal's finding into functions and lines. Each module is read once, when first needed.
class Symbolizer {
 public:
  explicit Symbolizer(std::filesystem::path cubin_folder) : cubin_folder_(std::move(cubin_folder)) {}

  Finding resolve(Finding finding, const std::optional<DeviceLocation>& location = std::nullopt);
  Stack resolve(const Stack& addresses) { return host_frames(addresses, /*skips_libraries=*/false); }

  // Only the user's innermost frame, for which no library's symbols need to be read.
  Frame resolve_site(const Stack& addresses);

 private:
  Stack host_frames(const Stack& addresses, bool skips_libraries);

  std::filesystem::path cubin_folder_;
  std::map<std::string, HostSymbols> modules_;
};

}  // namespace gpucheck::report
