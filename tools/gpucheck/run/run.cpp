#include "run/run.hpp"

#include "base/private_folder.hpp"
#include "run/child.hpp"
#include "run/janitor.hpp"
#include "run/monitor.hpp"
#include "run/output_paths.hpp"
#include "run/preload.hpp"
#include "run/program.hpp"

namespace gpucheck::command {

int run(const RunRequest& request) {
  // First, or `gpucheck --json ./train data` would overwrite the program before finding that `data` is none.
  const std::string path = find_checkable_program(request.command.front());
  refuse_overwriting(request.options, {path});
  report::Triage triage(request.options);  // Its files may be pipes, so Ctrl-C must still work.

  const InheritedSignals signals = block_signals();
  const PrivateFolder folder;
  const Janitor janitor(folder.path());
  export_engine_environment(folder.path(), request.options);
  Console console(request.options, getpid());
  Monitor monitor(folder.path(), request.command, std::move(triage), getpid(), console);

  const Child child(path, request.command, signals, console);
  release_standard_input_and_output();
  const int findings_status = monitor.watch(child.wake_fd(), [&] { return child.outcome(); });

  const auto [state, code] = monitor.outcome();
  if (state == report::RunState::killed) return 128 + code;
  return code != 0 ? code : findings_status;
}

}  // namespace gpucheck::command
