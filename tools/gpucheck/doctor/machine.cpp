#include "machine.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "base/failure.hpp"
#include "binaries.hpp"
#include "subprocess.hpp"

namespace gpucheck::doctor {
namespace {

namespace fs = std::filesystem;

std::string first_word(const fs::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

std::optional<int> count_pci_gpus() {
  std::error_code error;
  const fs::directory_iterator devices("/sys/bus/pci/devices", error);
  // WSL shows its GPUs as Microsoft's.
  if (error || access("/dev/dxg", F_OK) == 0) return std::nullopt;
  int count = 0;
  for (const fs::path& device : devices) {
    const bool is_display_controller = first_word(device / "class").starts_with("0x03");
    count += is_display_controller && first_word(device / "vendor") == "0x10de" ? 1 : 0;
  }
  return count;
}

Driver ask_driver(const Installation& installation, const EnvironmentChanges& changes) {
  const Output output = capture({installation.probe, "driver"}, changes);
  Driver driver{output.first("path").value_or(""), output.first("error").value_or("")};
  driver.status = std::atoi(output.first("status").value_or("0").c_str());
  const int version = std::atoi(output.first("version").value_or("0").c_str());
  driver.version = {version / 1000, version % 1000 / 10};
  for (const std::string& gpu : output.all("gpu")) {
    driver.gpus.push_back({gpu.substr(gpu.find(' ') + 1), std::atoi(gpu.c_str())});
  }
  if (driver.error.empty() && driver.gpus.empty()) driver.error = "the process that started it " + output.last_words();
  return driver;
}

std::optional<Toolkit> ask_toolkit() {
  Toolkit toolkit{find_on_path("nvcc")};
  if (toolkit.nvcc.empty()) return std::nullopt;
  const std::string release =
      capture({toolkit.nvcc, "--version"}).first("Cuda compilation tools, release").value_or("");
  if (std::sscanf(release.c_str(), "%3d.%3d", &toolkit.version.major, &toolkit.version.minor) != 2) return std::nullopt;
  for (const std::string& line : capture({toolkit.nvcc, "--list-gpu-code"}).lines) {
    Architecture target;
    if (std::sscanf(line.c_str(), "sm_%4d", &target.capability) == 1) toolkit.targets.architectures.insert(target);
  }
  return toolkit;
}

void add_if_runtime(const fs::path& library, std::vector<RuntimeLibrary>& runtimes) {
  if (!library.filename().string().starts_with("libcudart.so.")) return;
  std::error_code error;
  const fs::path file = fs::canonical(library, error);
  RuntimeLibrary runtime{file};
  int minor = 0;
  const int numbers = std::sscanf(file.filename().c_str(), "libcudart.so.%3d.%3d", &runtime.major, &minor);
  if (numbers == 2) runtime.minor = minor;
  if (numbers >= 1) runtimes.push_back(std::move(runtime));
}

std::vector<RuntimeLibrary> find_runtimes(const std::optional<Program>& program) {
  std::vector<RuntimeLibrary> runtimes;
  if (program) {
    for (const Binary& binary : program->binaries) add_if_runtime(binary.path, runtimes);
  }
  for (const std::string& folder : folders_in("LD_LIBRARY_PATH")) {
    std::error_code error;
    for (const fs::path& file : fs::directory_iterator(folder, error)) add_if_runtime(file, runtimes);
  }
  for (const std::string& line : capture({"/sbin/ldconfig", "-p"}).lines) {
    if (const size_t arrow = line.find(" => "); arrow != line.npos) add_if_runtime(line.substr(arrow + 4), runtimes);
  }
  return runtimes;
}

}  // namespace

Facts gather_facts(const Installation& installation, const std::string& program) {
  Facts facts;
  if (!program.empty()) facts.program = read_program(program);
  if (access(installation.probe.c_str(), X_OK) != 0) {
    throw command::Failure(fmt::format("cannot run '{}'; keep gpucheck's bin and lib folders whole, side by side",
                                       installation.probe.string()));
  }
  facts.engine = read_engine(installation.engine);
  facts.pci_gpus = count_pci_gpus();
  facts.driver = ask_driver(installation, {});
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) {
    facts.visible_devices = visible;
    facts.gpus_if_none_is_hidden = ask_driver(installation, {{"CUDA_VISIBLE_DEVICES", std::nullopt}}).gpus.size();
  }
  facts.toolkit = ask_toolkit();
  facts.runtimes = find_runtimes(facts.program);

  const Output tracer = capture({installation.probe, "tracer", installation.tracer});
  facts.tracer = tracer.first("path").value_or("");
  facts.tracer_error = tracer.first("error").value_or("the process that loaded it " + tracer.last_words());
  return facts;
}

}  // namespace gpucheck::doctor
