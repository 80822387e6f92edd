#include "diagnosis.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <map>

namespace gpucheck::doctor {
namespace {

std::string describe(const Gpu& gpu) {
  return fmt::format("{} (compute capability {}.{})", gpu.name, gpu.capability / 10, gpu.capability % 10);
}

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

Result judge_gpus(const Facts& facts) {
  const std::vector<Gpu>& gpus = facts.driver.gpus;
  if (!gpus.empty()) {
    std::map<std::string, int> models;
    for (const Gpu& gpu : gpus) ++models[describe(gpu)];
    std::vector<std::string> parts;
    for (const auto& [model, count] : models) parts.push_back(count > 1 ? fmt::format("{} x {}", count, model) : model);
    if (facts.gpus_if_none_is_hidden > gpus.size()) {
      parts.push_back(fmt::format("and {} hidden by CUDA_VISIBLE_DEVICES", facts.gpus_if_none_is_hidden - gpus.size()));
    }
    return {"gpu", Status::ok, fmt::format("{}", fmt::join(parts, ", "))};
  }
  if (facts.gpus_if_none_is_hidden > 0) {
    return {"gpu", Status::problem,
            fmt::format("the driver has {}, but CUDA_VISIBLE_DEVICES is '{}'", facts.gpus_if_none_is_hidden,
                        facts.visible_devices.value_or("")),
            &setup::kHiddenGpu};
  }
  if (facts.pci_gpus > 0) return {"gpu", Status::ok, fmt::format("{} from NVIDIA on the PCI bus", *facts.pci_gpus)};
  if (setup::cause_of(facts.driver.status, false) == &setup::kNoGpu) {
    return {"gpu", Status::problem, "the driver finds none", &setup::kNoGpu};
  }
  // A driver that fails in another way may have a GPU that is not on the bus, as under WSL.
  const bool has_driver =
      !facts.driver.path.empty() && setup::cause_of(facts.driver.status, false) != &setup::kNoDriver;
  if (!facts.pci_gpus || has_driver) return {"gpu", Status::skipped, "only a working driver could tell"};
  return {"gpu", Status::problem, "none from NVIDIA is on the PCI bus", &setup::kNoGpu};
}

Result judge_driver(const Facts& facts, bool has_no_gpu) {
  const Driver& driver = facts.driver;
  if (driver.path.empty()) {
    if (has_no_gpu) return {"driver", Status::skipped, "not installed, and of no use without a GPU"};
    return {"driver", Status::problem, driver.error, &setup::kNoDriver};
  }
  const setup::Cause* cause = setup::cause_of(driver.status, false);
  if (driver.error.empty() || facts.gpus_if_none_is_hidden > 0 || (has_no_gpu && cause == &setup::kNoGpu)) {
    return {"driver", Status::ok, fmt::format("{}, for CUDA {}", driver.path, driver.version.text())};
  }
  // The GPU is there, so it is the kernel module or the device files that are not.
  if (cause == &setup::kNoGpu) cause = &setup::kNoDriver;
  return {"driver", Status::problem, fmt::format("{}: {}", driver.path, driver.error), cause ? cause : &kDriverFailure};
}

// Within a major version, a runtime works on an older driver.
bool is_too_new(int runtime_major, const Driver& driver) {
  return driver.version.major != 0 && runtime_major > driver.version.major;
}

Result too_new(std::string_view topic, Status status, std::string_view what, int major, const Driver& driver) {
  return {topic, status, fmt::format("{} is of CUDA {}, and the driver is for {}", what, major, driver.version.text()),
          &setup::kOldDriver};
}

bool has_code_for(const DeviceCode& code, const Gpu& gpu) {
  return std::ranges::any_of(code.architectures, [&](const Architecture& each) { return each.suits(gpu.capability); });
}

Result judge_toolkit(const Facts& facts) {
  if (!facts.toolkit) return {"toolkit", Status::skipped, "no nvcc is on PATH; only building needs one"};
  const auto& [nvcc, version, targets] = *facts.toolkit;
  // A program that is already built does not depend on it.
  const Status status = facts.program ? Status::warning : Status::problem;
  if (is_too_new(version.major, facts.driver)) return too_new("toolkit", status, nvcc, version.major, facts.driver);
  for (const Gpu& gpu : facts.driver.gpus) {
    if (targets.architectures.empty() || has_code_for(targets, gpu)) continue;
    return {"toolkit", status, fmt::format("{} builds for {}, not for {}", nvcc, targets.text(), describe(gpu)),
            &kUnsuitableToolkit};
  }
  return {"toolkit", Status::ok, fmt::format("{}, CUDA {}", nvcc, version.text())};
}

Result judge_runtimes(const Facts& facts) {
  std::vector<RuntimeLibrary> versions;
  for (const RuntimeLibrary& runtime : facts.runtimes) {
    const auto may_be_same = [&](const RuntimeLibrary& seen) {
      return seen.major == runtime.major && (!seen.minor || !runtime.minor || seen.minor == runtime.minor);
    };
    if (std::ranges::none_of(versions, may_be_same)) versions.push_back(runtime);
  }
  if (versions.empty())
    return {"runtime", Status::skipped, "no libcudart is on the library path; many programs have their own"};
  if (versions.size() > 1) {
    std::vector<std::string> paths;
    for (const RuntimeLibrary& runtime : versions) paths.push_back(runtime.path);
    return {"runtime", Status::warning, fmt::format("{}", fmt::join(paths, " and ")), &kSeveralRuntimes};
  }
  const RuntimeLibrary& only = versions.front();
  if (!is_too_new(only.major, facts.driver)) return {"runtime", Status::ok, only.path};
  return too_new("runtime", facts.program ? Status::warning : Status::problem, only.path, only.major, facts.driver);
}

// What keeps this file's code from running on one of the GPUs, if anything does.
std::optional<Result> obstacle_to(const Binary& binary, const Driver& driver) {
  int major = binary.code.toolkit_major;
  std::sscanf(std::string(file_name(binary.path)).c_str(), "libcudart.so.%3d", &major);
  if (is_too_new(major, driver)) return too_new("program", Status::problem, binary.path, major, driver);
  if (binary.code.architectures.empty()) return std::nullopt;

  for (const Gpu& gpu : driver.gpus) {
    std::optional<CudaVersion> needed;
    for (const Architecture& each : binary.code.architectures) {
      if (each.suits(gpu.capability)) needed = std::min(needed.value_or(each.needs), each.needs);
    }
    if (!needed) {
      return Result{"program", Status::problem,
                    fmt::format("{} has code for {}, and none for {}", binary.path, binary.code.text(), describe(gpu)),
                    &setup::kNoCode};
    }
    if (*needed > driver.version) {
      return Result{"program", Status::problem,
                    fmt::format("for {}, {} has only PTX of CUDA {}, and the driver is for {}", describe(gpu),
                                binary.path, needed->text(), driver.version.text()),
                    &setup::kOldDriver};
    }
  }
  return std::nullopt;
}

void judge_program(const Program& program, const Driver& driver, Results& results) {
  const size_t before = results.size();
  for (const std::string& name : program.missing_libraries) {
    results.push_back({"program", Status::problem, fmt::format("{} needs {}, which was not found", program.path, name),
                       name == "libcuda.so.1" ? &setup::kNoDriver : &kMissingLibrary});
  }
  for (const Binary& binary : program.binaries) {
    if (auto obstacle = obstacle_to(binary, driver)) {
      results.push_back(std::move(*obstacle));
    } else if (!binary.code.architectures.empty()) {
      results.push_back({"program", Status::ok, fmt::format("{} has code for {}", binary.path, binary.code.text())});
    }
  }
  if (results.size() != before) return;
  results.push_back({"program", Status::skipped,
                     fmt::format("{} {}; name the library that it loads its GPU code from", program.path,
                                 program.is_script ? "is a script" : "links no GPU code")});
}

Result judge_engine(const Facts& facts) {
  const Binary& engine = facts.engine;
  if (engine.code.architectures.empty()) {
    if (facts.driver.gpus.empty()) return {"engine", Status::ok, engine.path + ", for the CPU device only"};
    return {"engine", Status::problem, engine.path + " was built without CUDA", &kLimitedEngine};
  }
  if (auto obstacle = obstacle_to(engine, facts.driver)) {
    return {"engine", Status::warning, std::move(obstacle->message), &kLimitedEngine};
  }
  return {"engine", Status::ok, fmt::format("{}, for {}", engine.path, engine.code.text())};
}

Result judge_tracer(const Facts& facts) {
  if (!facts.tracer.empty()) return {"tracer", Status::ok, facts.tracer};
  return {"tracer", Status::warning, facts.tracer_error, &kNoTracer};
}

}  // namespace

Results diagnose(const Facts& facts) {
  Results results{judge_gpus(facts)};
  results.push_back(judge_driver(facts, results.front().cause == &setup::kNoGpu));
  results.push_back(judge_toolkit(facts));
  results.push_back(judge_runtimes(facts));
  if (facts.program) judge_program(*facts.program, facts.driver, results);
  results.push_back(judge_engine(facts));
  results.push_back(judge_tracer(facts));
  return results;
}

}  // namespace gpucheck::doctor
