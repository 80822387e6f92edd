#include "doctor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "base/failure.hpp"
#include "base/terminal_text.hpp"
#include "diagnosis.hpp"
#include "protocol/options.hpp"
#include "self_test.hpp"

namespace gpucheck::doctor {
namespace {

constexpr int kFormatVersion = 1;
constexpr std::array kStatusNames = {"ok", "skipped", "warning", "problem"};

const char* status_name(Status status) { return kStatusNames.at(static_cast<size_t>(status)); }

uint64_t count(const Results& results, Status status) { return std::ranges::count(results, status, &Result::status); }

std::string as_text(const Results& results) {
  std::string text;
  for (const Result& result : results) {
    text +=
        fmt::format("{:<8} {:<8} {}\n", status_name(result.status), result.topic, report::printable(result.message));
    if (result.cause == nullptr) continue;
    text += fmt::format("{0:18}{1} [{2}]\n{0:18}Fix: {3}\n", "", result.cause->meaning, result.cause->name,
                        result.cause->fix);
  }
  return text + fmt::format("{} and {}.\n", report::counted(count(results, Status::problem), "problem", "problems"),
                            report::counted(count(results, Status::warning), "warning", "warnings"));
}

std::string as_json(const Results& results) {
  nlohmann::json json{{"version", kFormatVersion}, {"ok", count(results, Status::problem) == 0}};
  for (const Result& result : results) {
    nlohmann::json& row = json["results"].emplace_back();
    row = {{"topic", result.topic}, {"status", status_name(result.status)}, {"message", result.message}};
    if (result.cause == nullptr) continue;
    row["cause"] = result.cause->name;
    row["fix"] = result.cause->fix;
  }
  return json.dump(2, ' ', /*ensure_ascii=*/false, nlohmann::json::error_handler_t::replace) + '\n';
}

Results examine(const std::string& program) {
  Installation installation;
  if (const char* options = std::getenv("GPUCHECK_OPTIONS"))
    installation.tracer = parse_options(options).tracer_library;
  const Facts facts = gather_facts(installation, program);
  Results results = diagnose(facts);
  for (Result& result : run_self_test(installation, facts)) results.push_back(std::move(result));
  return results;
}

}  // namespace
}  // namespace gpucheck::doctor

int gpucheck::command::doctor(const std::string& program, bool json) {
  using namespace gpucheck::doctor;
  const Results results = examine(program);
  if (std::fputs((json ? as_json(results) : as_text(results)).c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    throw Failure("cannot write to standard output");
  }
  return count(results, Status::problem) == 0 ? 0 : 1;
}
