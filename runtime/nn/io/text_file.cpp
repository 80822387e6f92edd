#include "io/text_file.hpp"

#include <fmt/core.h>
#include <iconv.h>

#include <algorithm>
#include <filesystem>

#include "gpucheck/error.hpp"
#include "io/input_file.hpp"
#include "io/text.hpp"

namespace gpucheck::nn::detail {
namespace {

constexpr size_t kSniffedBytes = 4096;

bool is_utf16(std::string_view bytes) { return bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF"); }

void require_text(std::string_view start, const std::string& path) {
  if (start.starts_with("PK\x03\x04") || start.starts_with("\xD0\xCF\x11\xE0")) {
    throw Error(fmt::format("{}: this is a workbook or a zip archive. Export or unpack it as text.", path));
  }
  // A few are padding from a fixed-width export.
  if (!is_utf16(start) && static_cast<size_t>(std::ranges::count(start, '\0')) > start.size() / 4) {
    throw Error(fmt::format("{}: this is not text, or is UTF-16 with no byte-order mark. Save it as UTF-8.", path));
  }
}

std::string to_utf8(std::string bytes, const char* encoding, const std::string& path) {
  std::string text(bytes.size() * 3, '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) != -1) {
    iconv(converter, &in, &in_left, &out, &out_left);
    iconv_close(converter);
  }
  text.resize(text.size() - out_left);
  if (in_left == 0) return text;
  throw Error(fmt::format("{}:{}: the text is neither UTF-8 nor {}. Save it as UTF-8.", path,
                          std::ranges::count(text, '\n') + 1, encoding));
}

void tidy_line_ends(std::string& text) {
  size_t kept = 0;
  char previous = 0;
  for (const char next : text) {
    if (next != '\0' && (next != '\n' || previous != '\r')) text[kept++] = next == '\r' ? '\n' : next;
    previous = next;
  }
  text.resize(kept);
}

}  // namespace

std::string read_text_file(const std::string& path, size_t most_mib) {
  const size_t most = most_mib << 20;
  const auto require_within_limit = [&](size_t bytes) {
    if (bytes > most) throw Error(fmt::format("{}: it is larger than the limit of {} MiB.", path, most_mib));
  };
  InputFile file(path);
  std::error_code not_regular;
  const size_t stored = std::filesystem::file_size(path, not_regular);
  if (!not_regular) require_within_limit(stored);

  std::string text = file.read(kSniffedBytes);
  require_text(text, path);
  text += file.read(most);
  require_within_limit(text.size());

  if (is_utf16(text)) {
    text = to_utf8(std::move(text), "UTF-16", path);
  } else if (!is_utf8(text)) {
    text = to_utf8(std::move(text), "WINDOWS-1252", path);
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  tidy_line_ends(text);
  return text;
}

}  // namespace gpucheck::nn::detail
