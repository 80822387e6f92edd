#include "binaries.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "base/elf_image.hpp"
#include "base/failure.hpp"
#include "base/mapped_file.hpp"
#include "subprocess.hpp"

namespace gpucheck::doctor {
namespace {

// The system's own, as ldd uses. The one that a binary names could be any program.
constexpr const char* kLoader = "/lib64/ld-linux-x86-64.so.2";

[[noreturn]] void refuse(const std::string& path, std::string_view why, int status = kOwnFailureStatus) {
  throw command::Failure(fmt::format("cannot examine '{}': {}", path, why), status);
}

void require_readable_file(const std::string& path, int status_if_absent) {
  if (access(path.c_str(), R_OK) != 0) {
    refuse(path, std::strerror(errno), errno == ENOENT ? status_if_absent : kOwnFailureStatus);
  }
  if (!std::filesystem::is_regular_file(path)) refuse(path, "it is not a file");
}

DeviceCode code_in(const report::ElfImage& image) {
  DeviceCode code;
  code.scan(image.section(".nv_fatbin"));
  return code;
}

Binary read_library(const std::string& path) {
  const report::MappedFile file(path);
  try {
    return {path, code_in(report::ElfImage(file.bytes()))};
  } catch (const report::MalformedData&) {
    return {path, {}};  // The loader needs no section headers.
  }
}

void add_libraries(Program& program) {
  const Output listing = capture({kLoader, std::filesystem::canonical(program.path)},
                                 {{"LD_TRACE_LOADED_OBJECTS", "1"}, {"LD_PRELOAD", std::nullopt}});
  const auto is_entry = [](const std::string& line) { return line.starts_with('\t'); };
  if (std::ranges::none_of(listing.lines, is_entry)) refuse(program.path, "the loader " + listing.last_words());
  // "\tNAME => PATH (0xADDRESS)", "\tPATH (0xADDRESS)" or "\tNAME => not found".
  for (const std::string& line : listing.lines) {
    if (!is_entry(line)) continue;
    const size_t arrow = line.find(" => ");
    const size_t start = arrow == line.npos ? 1 : arrow + 4;
    const std::string path = line.substr(start, line.rfind(" (0x") - start);
    if (path == "not found") {
      const std::string name = line.substr(1, arrow - 1);
      if (std::ranges::count(program.missing_libraries, name) == 0) program.missing_libraries.push_back(name);
    } else if (path.find('/') != path.npos) {
      program.binaries.push_back(read_library(path));
    }
  }
}

}  // namespace

Program read_program(const std::string& name) {
  Program program{name.find('/') == name.npos ? find_on_path(name) : name};
  if (program.path.empty()) program.path = name;
  require_readable_file(program.path, command::kNotFound);
  const report::MappedFile file(program.path);
  program.is_script = file.bytes().starts_with("#!") || name.ends_with(".py");
  if (program.is_script) return program;
  if (!file.bytes().starts_with(ELFMAG)) refuse(program.path, "it is neither a Linux program nor a shared library");
  try {
    const report::ElfImage image(file.bytes());
    if (!image.is_for(EM_X86_64)) refuse(program.path, "it is not built for x86-64");
    program.binaries.push_back({program.path, code_in(image)});
    if (image.needs_libraries()) add_libraries(program);  // The loader would run a static program, not list it.
  } catch (const report::MalformedData& error) {
    refuse(program.path, fmt::format("its sections cannot be read ({})", error.what()));
  }
  return program;
}

Binary read_engine(const std::string& path) {
  require_readable_file(path, kOwnFailureStatus);
  // Its code is embedded as plain data, which cudart knows nothing of.
  Binary engine{path};
  engine.code.scan(report::MappedFile(path).bytes());
  return engine;
}

}  // namespace gpucheck::doctor
