#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/mapped_file.hpp"
#include "protocol/tally.hpp"

namespace gpucheck::report {

// Follows one process's journal as it grows. It keeps no descriptor, as a run can have thousands of processes.
class JournalReader {
 public:
  // `stem` is the path of the journal and of its tally, without the extension.
  explicit JournalReader(const std::string& stem);

  // Hands over each line that was completed since the last call.
  void read_new(const std::function<void(std::string_view)>& take);

  // Whether the journal ends inside a line, as when its writer was killed or the disk is full.
  bool is_torn() const { return !partial_line_.empty(); }

  // Lets the process go on: everything read so far has been printed and saved.
  void acknowledge();

  // Tells a process that outlives the run not to wait for the command again.
  void abandon();

  bool has_tally() const { return mapping_.bytes().size() >= sizeof(Tally); }

  // All zeros if there is no tally file.
  Tally& tally() const { return stand_in_ ? *stand_in_ : *static_cast<Tally*>(mapping_.data()); }

 private:
  std::string path_;
  MappedFile mapping_;
  std::unique_ptr<Tally> stand_in_;
  uint64_t bytes_read_ = 0;
  uint64_t complete_bytes_ = 0;
  std::string partial_line_;
};

}  // namespace gpucheck::report
