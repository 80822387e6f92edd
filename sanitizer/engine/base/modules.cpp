#include "engine/base/modules.hpp"

#include <link.h>

#include <filesystem>
#include <vector>

#include "protocol/known_libraries.hpp"

namespace gpucheck {
namespace {

uint64_t loader_generation() {
  uint64_t generation = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* out) {
        *static_cast<uint64_t*>(out) = info->dlpi_adds + info->dlpi_subs;
        return 1;
      },
      &generation);
  return generation;
}

std::string absolute_path(const char* name) {
  std::error_code ignored;
  if (*name == '\0') return std::filesystem::read_symlink("/proc/self/exe", ignored);
  return std::filesystem::absolute(name, ignored);
}

}  // namespace

Origin origin_of_library(std::string_view path) {
  if (known::is(known::engine, path)) return Origin::engine;
  if (known::is(known::plumbing, path)) return Origin::plumbing;
  if (known::is(known::vendor, path)) return Origin::vendor;
  if (known::is(known::framework, path)) return Origin::framework;
  return Origin::program;
}

const Module* ModuleTable::find(Address pc) {
  if (const uint64_t generation = loader_generation(); generation != generation_) {
    generation_ = generation;
    refresh();
  }
  auto after = segments_.upper_bound(pc);
  if (after == segments_.begin() || pc >= (--after)->second.end) return nullptr;
  return after->second.module;
}

void ModuleTable::refresh() {
  struct Loaded {
    std::string name;
    Address load_bias, begin, end;
  };
  std::vector<Loaded> loaded;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* out) {
        for (int i = 0; i < info->dlpi_phnum; ++i) {
          const auto& header = info->dlpi_phdr[i];
          if (header.p_type != PT_LOAD || (header.p_flags & PF_X) == 0) continue;
          const Address begin = info->dlpi_addr + header.p_vaddr;
          static_cast<std::vector<Loaded>*>(out)->push_back(
              {info->dlpi_name, info->dlpi_addr, begin, begin + header.p_memsz});
        }
        return 0;
      },
      &loaded);

  std::map<Address, Segment> segments;
  for (const Loaded& segment : loaded) {
    const auto known = segments_.find(segment.begin);
    if (known != segments_.end() && known->second.end == segment.end &&
        known->second.module->path.ends_with(segment.name)) {
      segments.insert(*known);
      continue;
    }
    const std::string path = absolute_path(segment.name.c_str());
    modules_.push_back({path, segment.load_bias, origin_of_library(path), known::is(known::stock, path)});
    segments[segment.begin] = {segment.end, &modules_.back()};
  }
  segments_ = std::move(segments);
}

}  // namespace gpucheck
