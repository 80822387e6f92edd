#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "base/failure.hpp"
#include "cli/command_line.hpp"
#include "cli/install_kernel.hpp"
#include "doctor/doctor.hpp"
#include "run/console.hpp"
#include "run/follow.hpp"
#include "run/merge.hpp"
#include "run/out_of_memory.hpp"
#include "run/run.hpp"
#include "run/signal_witness.hpp"

namespace gpucheck::command {
namespace {

int dispatch(const std::vector<std::string>& arguments) {
  const char* environment_options = std::getenv("GPUCHECK_OPTIONS");
  const Request request = parse_command_line(
      arguments, {environment_options ? environment_options : "", std::getenv("GPUCHECK_JOURNAL") != nullptr});
  if (const auto* run_request = std::get_if<RunRequest>(&request)) return run(*run_request);
  if (const auto* follow_request = std::get_if<FollowRequest>(&request)) return follow(*follow_request);
  if (const auto* merge_request = std::get_if<MergeRequest>(&request)) return merge(*merge_request);
  if (const auto* asked = std::get_if<DoctorRequest>(&request)) return doctor(asked->program, asked->json);
  if (const auto* install_request = std::get_if<InstallKernelRequest>(&request)) install_kernel(*install_request);
  if (std::fputs(std::get<PrintRequest>(request).text.c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
  }
  return 0;
}

int complain(const std::exception& error, int status) {
  std::fprintf(stderr, "gpucheck: %s\n", report::printable(error.what()).c_str());
  return status;
}

}  // namespace
}  // namespace gpucheck::command

int main(int argc, char** argv) {
  using namespace gpucheck::command;
  if (argc == 0) return gpucheck::kOwnFailureStatus;
  if (std::string_view(argv[0]) == kWitnessName) return serve_as_witness();
  reserve_standard_streams();
  exit_when_out_of_memory();
  try {
    return dispatch({argv + 1, argv + argc});
  } catch (const Failure& failure) {
    return complain(failure, failure.status);
  } catch (const std::exception& error) {
    return complain(error, gpucheck::kOwnFailureStatus);
  }
}
