#include "run/follow.hpp"

#include <fmt/format.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "base/failure.hpp"
#include "base/process_status.hpp"
#include "run/child.hpp"
#include "run/monitor.hpp"
#include "run/out_of_memory.hpp"
#include "run/output_paths.hpp"

namespace gpucheck::command {
namespace {

// The program's pipes and sockets must close when it closes them.
void close_inherited_files() {
  std::vector<int> inherited;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    inherited.push_back(std::stoi(entry.path().filename()));
  }
  for (const int fd : inherited) {
    if (fd > STDERR_FILENO) close(fd);
  }
}

// The folder's name came from the command line, so nothing but a run's own files is touched.
void remove_journal_folder(const std::filesystem::path& folder) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    const std::filesystem::path& path = entry->path();
    const std::string extension = path.extension();
    if (path.filename() == "loaded" || path.filename() == report::kAskAboutSitesFile || extension == ".timeline" ||
        extension == ".journal" || extension == ".tally" || extension == ".cubin") {
      unlink(path.c_str());
    }
  }
  rmdir(folder.c_str());
}

}  // namespace

int follow(const FollowRequest& request) {
  if (std::error_code ignored; !std::filesystem::is_directory(request.folder, ignored)) {
    throw Failure(fmt::format("cannot follow '{}': it is not a folder", request.folder));
  }
  close_inherited_files();
  block_signals();  // A signal that ends the program must leave time for its summary.
  // A rank that a launcher under gpucheck started on another node has the paths of that gpucheck.
  const char* first_folder = std::getenv("GPUCHECK_JOURNAL");
  const bool is_remote = first_folder && *first_folder && first_folder != request.folder;
  const Options options = is_remote ? with_outputs_of_its_own(request.options, report::host_name()) : request.options;
  refuse_overwriting(options);
  const Console console(options, request.pid);
  Monitor monitor(request.folder, report::command_of(request.pid), report::Triage(options), request.pid, console);
  const report::Descriptor program_end(static_cast<int>(syscall(SYS_pidfd_open, request.pid, 0)));

  const pid_t detached = fork();
  if (detached < 0) throw Failure(fmt::format("cannot start the reporter: {}", std::strerror(errno)));
  if (detached > 0) return 0;
  setsid();
  release_standard_input_and_output();

  report::Collector& collector = monitor.collector();
  const auto let_program_end = [&](int status) {
    remove_journal_folder(request.folder);  // before the verdict lets the program end
    collector.deliver_verdict(request.pid, status);
  };
  const BeforeOutOfMemoryExit last_word([&] { let_program_end(kOwnFailureStatus); });
  const int status = monitor.watch(program_end.get(), [&]() -> std::optional<report::Outcome> {
    const bool ended = !report::is_running(request.pid);
    if (ended) collector.update();  // It may have written `exit` since the last look.
    if (const auto code = collector.exit_status_of(request.pid)) return {{report::RunState::exited, *code}};
    if (ended) return {{report::RunState::vanished}};
    return std::nullopt;
  });
  let_program_end(status);
  return 0;
}

}  // namespace gpucheck::command
