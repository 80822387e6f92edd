#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "base/descriptor.hpp"
#include "run/console.hpp"

namespace gpucheck::command {

// Where a report is saved. A reader sees one whole version of a regular file, whenever gpucheck is killed.
// A stream cannot be rewritten, and gets the final version only. Every function throws Failure.
class ReportFile {
 public:
  using Sink = std::function<void(std::string_view)>;

  // A stream is written with the console's patience.
  ReportFile(const std::string& path, const Console& console);

  // `render` hands its sink the text, in as many pieces as it likes.
  void save(bool is_final, const std::function<void(const Sink&)>& render) const;

 private:
  void replace_contents(const std::function<void(const Sink&)>& render) const;

  const Console& console_;
  std::string name_;  // as typed
  std::filesystem::path path_;
  report::Descriptor stream_;
};

// A pipe, a device, or a name for one of the command's descriptors.
bool is_stream(const std::string& path);

// Opens a file that is written as the run goes, and empties it unless it is a stream. Throws Failure.
report::Descriptor open_for_appending(const std::string& path);

// Throws Failure, which names `path`. An empty folder is the working one.
void require_writable_folder(const std::string& folder, const std::string& path);

}  // namespace gpucheck::command
