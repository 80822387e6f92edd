#include "self_test.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/private_folder.hpp"
#include "protocol/options.hpp"
#include "subprocess.hpp"

namespace gpucheck::doctor {
namespace {

// The probe answers "STEP ok TEXT", "STEP skipped TEXT" or "STEP failed STATUS TEXT".
Result result_of(const char* step, const Output& output, const setup::Cause& usual_cause) {
  const std::string prefix = std::string(step) + ' ';
  if (auto text = output.first(prefix + "ok")) return {step, Status::ok, *text};
  if (auto text = output.first(prefix + "skipped")) return {step, Status::skipped, *text};
  const auto text = output.first(prefix + "failed");
  if (!text) return {step, Status::problem, "the test " + output.last_words(), &usual_cause};
  const setup::Cause* cause = setup::cause_of(std::atoi(text->c_str()), false);
  return {step, Status::problem, text->substr(text->find(' ') + 1), cause ? cause : &usual_cause};
}

// The program's own, or else one that the driver is new enough for.
std::string cublas_to_try(const Facts& facts) {
  if (facts.program) {
    for (const Binary& binary : facts.program->binaries) {
      if (binary.path.find("/libcublas.so") != std::string::npos) return binary.path;
    }
  }
  int major = facts.driver.version.major;
  if (!facts.runtimes.empty()) major = std::min(major, facts.runtimes.front().major);
  return fmt::format("libcublas.so.{}", major);
}

Results compute(const Installation& installation, const Facts& facts) {
  const Output output = capture({installation.probe, "compute", cublas_to_try(facts)});
  Results results{result_of("copies", output, kDriverFailure)};
  if (results.back().status == Status::problem) return results;
  results.push_back(result_of("gemm", output, kDriverFailure));
  if (results.back().status != Status::problem) results.push_back(result_of("cublas", output, kBrokenCublas));
  return results;
}

// Puts off Ctrl-C, which ends the child, until the temporary folder is gone.
class DeferredSignals {
 public:
  DeferredSignals() {
    sigset_t deferred;
    sigemptyset(&deferred);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&deferred, signal);
    sigprocmask(SIG_BLOCK, &deferred, &previous_);
  }
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;
  ~DeferredSignals() { sigprocmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_{};
};

Results judge_catch(const nlohmann::json& report, const Facts& facts, bool on_gpu) {
  const nlohmann::json& coverage = report.at("coverage");
  const bool traced = coverage.at("tracer").at("state") == "active";
  std::vector<std::string> planted{"bad-copy"};
  if (traced || !on_gpu) planted.emplace_back("uninit-read");

  const char* device = on_gpu ? "the GPU" : "an emulated device";
  Results results{{"fault", Status::ok, fmt::format("caught a planted {} on {}", fmt::join(planted, " and "), device)}};
  for (const std::string& check : planted) {
    const auto is_it = [&](const nlohmann::json& finding) { return finding.at("check") == check; };
    if (std::ranges::any_of(report.at("findings"), is_it)) continue;
    results.front() = {"fault", Status::problem, fmt::format("missed a planted {} on {}", check, device),
                       on_gpu ? &kLimitedEngine : &kBrokenInstall};
  }
  if (on_gpu && !traced && !facts.tracer.empty()) {
    results.push_back({"fault", Status::warning,
                       "the tracer did not start: " + coverage.at("tracer").value("reason", "it was not asked to"),
                       &kNoTracer});
  }
  for (const std::string note : coverage.at("notes"))
    results.push_back({"fault", Status::warning, note, &kLimitedEngine});
  return results;
}

Results plant_faults(const Installation& installation, const Facts& facts, bool on_gpu) {
  const DeferredSignals deferred;
  const command::PrivateFolder folder;
  // None of the user's other options, which could switch the checks off.
  Options options;
  options.tracer_library = installation.tracer;
  const Output output = capture({installation.command, "run", "--json", folder.path() / "report.json", "--",
                                 installation.probe, on_gpu ? "fault" : "emulated-fault"},
                                {{"GPUCHECK_OPTIONS", to_text(options)}});
  const auto report = nlohmann::json::parse(std::ifstream(folder.path() / "report.json"), nullptr, false);
  if (report.is_discarded()) return {{"fault", Status::problem, "gpucheck " + output.last_words(), &kBrokenInstall}};
  if (!output.first("fault ok")) return {result_of("fault", output, kBrokenInstall)};
  return judge_catch(report, facts, on_gpu);
}

}  // namespace

Results run_self_test(const Installation& installation, const Facts& facts) {
  Results results = facts.driver.gpus.empty() ? Results{{"copies", Status::skipped, "there is no GPU to try"},
                                                        {"gemm", Status::skipped, "there is no GPU to try"}}
                                              : compute(installation, facts);
  const bool gpu_works = results.size() >= 2 && results[1].status == Status::ok;
  for (Result& result : plant_faults(installation, facts, gpu_works)) results.push_back(std::move(result));
  return results;
}

}  // namespace gpucheck::doctor
