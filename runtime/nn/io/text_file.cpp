#include "io/text_file.hpp"

#include <iconv.h>

#include <algorithm>
#include <filesystem>

#include "io/input_file.hpp"
#include "io/text.hpp"

namespace gpucheck::nn::detail {
namespace {

constexpr size_t kFirstBytes = 4096;
constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";

bool is_utf16(std::string_view bytes) { return bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF"); }

size_t line_at(std::string_view text, size_t offset) {
  size_t line = 1;
  for (size_t at = 0; at < offset; ++at) {
    if (text[at] == '\r' || (text[at] == '\n' && (at == 0 || text[at - 1] != '\r'))) ++line;
  }
  return line;
}

void refuse_nul(std::string_view text, const std::string& path) {
  const size_t offset = text.find('\0');
  if (offset == std::string_view::npos) return;
  throw file_error(
      "{}:{}: this line holds a NUL byte. Remove it; or, if the file is UTF-16 with no byte-order mark, save it as "
      "UTF-8.",
      path, line_at(text, offset));
}

// Before the rest is read, which may be a great deal.
void require_text(std::string_view start, const std::string& path) {
  if (start.starts_with("PK\x03\x04") || start.starts_with("\xD0\xCF\x11\xE0")) {
    throw file_error("{}: this is a workbook or a zip archive. Export or unpack it as text.", path);
  }
  if (!is_utf16(start)) refuse_nul(start, path);
}

// Windows-1252 would garble a value that is UTF-8. Less than a whole value is no sign of that: "ß“" is valid by chance.
void refuse_mixed_encodings(std::string_view bytes, size_t stray, const std::string& path) {
  for (size_t begin = 0, end = 0; begin < bytes.size(); begin = end + 1) {
    end = std::min(bytes.find_first_of(",;|\t\r\n", begin), bytes.size());
    const std::string_view value = bytes.substr(begin, end - begin);
    if (!value.starts_with(kUtf8Mark) && (is_ascii(value) || !is_utf8(value))) continue;
    throw file_error(
        "{}:{}: the byte {} is not UTF-8, though line {} has UTF-8 text. Type that character again, or save the whole "
        "file in one encoding.",
        path, line_at(bytes, stray), in_quotes(bytes.substr(stray, 1)), line_at(bytes, begin));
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
  throw file_error("{}:{}: the text is neither UTF-8 nor {}. Save it as UTF-8.", path, line_at(text, text.size()),
                   encoding);
}

void tidy_line_ends(std::string& text) {
  size_t kept = 0;
  char previous = 0;
  for (const char next : text) {
    if (next != '\n' || previous != '\r') text[kept++] = next == '\r' ? '\n' : next;
    previous = next;
  }
  text.resize(kept);
}

}  // namespace

std::string read_text_file(const std::string& path, size_t most_mib) {
  const size_t most = most_mib << 20;
  const auto require_within_limit = [&](size_t bytes) {
    if (bytes > most) throw file_error("{}: it is larger than the limit of {} MiB.", path, most_mib);
  };
  InputFile file(path);
  std::error_code not_regular;
  const size_t stored = std::filesystem::file_size(path, not_regular);
  if (!not_regular) require_within_limit(stored);

  std::string text = file.read(kFirstBytes);
  require_text(text, path);
  text += file.read(most);
  require_within_limit(text.size());

  if (is_utf16(text)) {
    text = to_utf8(std::move(text), "UTF-16", path);
  } else if (const size_t valid = utf8_length(text); valid != text.size()) {
    refuse_mixed_encodings(text, valid, path);
    text = to_utf8(std::move(text), "WINDOWS-1252", path);
  }
  refuse_nul(text, path);
  if (text.starts_with(kUtf8Mark)) text.erase(0, kUtf8Mark.size());
  tidy_line_ends(text);
  return text;
}

}  // namespace gpucheck::nn::detail
