#include "collect/journal_reader.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <limits>

#include "base/descriptor.hpp"
#include "collect/journal_record.hpp"

namespace gpucheck::report {

JournalReader::JournalReader(const std::string& stem)
    : path_(stem + ".journal"), mapping_(stem + ".tally", MappedFile::Access::read_write) {
  if (!has_tally()) stand_in_ = std::make_unique<Tally>();
}

void JournalReader::read_new(const std::function<void(std::string_view)>& take) {
  struct stat status {};
  if (stat(path_.c_str(), &status) != 0 || static_cast<uint64_t>(status.st_size) <= bytes_read_) return;

  const Descriptor file(open(path_.c_str(), O_RDONLY | O_CLOEXEC));
  std::string chunk(size_t{64} << 10, '\0');
  ssize_t size = 0;
  while ((size = pread(file.get(), chunk.data(), chunk.size(), static_cast<off_t>(bytes_read_))) > 0) {
    for (const char c : std::string_view(chunk.data(), static_cast<size_t>(size))) {
      ++bytes_read_;
      if (c == '\n') {
        if (!partial_line_.empty()) take(partial_line_);
        partial_line_.clear();
        complete_bytes_ = bytes_read_;
      } else if (partial_line_.size() <= kMaxRecordBytes) {  // One byte too many is enough for a refusal.
        partial_line_ += c;
      }
    }
  }
}

void JournalReader::acknowledge() {
  if (tally().journal_bytes_reported < complete_bytes_) tally().journal_bytes_reported = complete_bytes_;
}

void JournalReader::abandon() { tally().journal_bytes_reported = std::numeric_limits<uint64_t>::max(); }

}  // namespace gpucheck::report
