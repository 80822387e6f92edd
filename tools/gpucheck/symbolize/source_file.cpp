#include "symbolize/source_file.hpp"

#include <algorithm>
#include <filesystem>

#include "base/mapped_file.hpp"

namespace gpucheck::report {
namespace {

constexpr size_t kMaxSourceBytes = 400;

// Cut between characters, so that the line comes back unchanged from JSON.
std::string_view cut_short(std::string_view line) {
  size_t size = std::min(line.size(), kMaxSourceBytes);
  while (size > 0 && size < line.size() && (line[size] & 0xC0) == 0x80) --size;
  return line.substr(0, size);
}

}  // namespace

std::vector<std::string> source_lines(const std::string& path, uint32_t first, uint32_t count) {
  const MappedFile file(path);
  std::string_view text = file.bytes();
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  std::vector<std::string> lines;
  for (uint32_t number = 1; !text.empty() && lines.size() < count; ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    if (number >= first) lines.emplace_back(cut_short(line.substr(0, line.find_last_not_of(" \t\r") + 1)));
  }
  return lines;
}

std::string as_quoted(std::string_view line) {
  std::string text(line.substr(std::min(line.size(), line.find_first_not_of(" \t"))));
  std::ranges::replace(text, '\t', ' ');
  return text;
}

// libbacktrace can lose the folder that the compiler ran in. That is most often here, or around the binary.
void locate_source(Frame& frame) {
  namespace fs = std::filesystem;
  if (frame.file.empty() || frame.file.starts_with('/') || frame.module.empty()) return;
  std::error_code ignored;
  const auto is_in = [&](const fs::path& folder) {
    const fs::path path = (folder / frame.file).lexically_normal();
    if (!fs::is_regular_file(path, ignored)) return false;
    frame.file = path.string();
    return true;
  };
  if (is_in(fs::current_path(ignored))) return;
  for (fs::path folder = frame.module; folder.has_relative_path();) {
    folder = folder.parent_path();
    if (is_in(folder)) return;
  }
}

std::string repository_root() {
  std::error_code ignored;
  const std::filesystem::path here = std::filesystem::current_path(ignored);
  for (std::filesystem::path folder = here; folder.has_relative_path(); folder = folder.parent_path()) {
    if (std::filesystem::exists(folder / ".git", ignored)) return folder;
  }
  return here;
}

}  // namespace gpucheck::report
