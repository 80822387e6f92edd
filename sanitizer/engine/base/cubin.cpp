#include "engine/base/cubin.hpp"

#include <gelf.h>

#include <algorithm>
#include <boost/core/demangle.hpp>
#include <cstring>
#include <map>
#include <memory>
#include <string_view>

#include "engine/base/instruction.hpp"

namespace gpucheck::cubin {
namespace {

struct Symbol : GElf_Sym {
  int index;
};

// Reads an image where it lies. What is damaged comes out empty, since libelf answers null with null.
struct ElfImage {
  explicit ElfImage(std::span<const char> image) {
    elf.reset(elf_memory(const_cast<char*>(image.data()), image.size()));
    elf_getshdrstrndx(elf.get(), &section_names);
    for (GElf_Shdr header; gelf_getshdr(elf_getscn(elf.get(), sections.size()), &header) != nullptr;) {
      sections.push_back(header);
    }
  }

  std::string_view bytes_of(size_t section) const {
    const Elf_Data* data = elf_rawdata(elf_getscn(elf.get(), section), nullptr);
    if (data == nullptr || data->d_buf == nullptr) return {};
    return {static_cast<const char*>(data->d_buf), data->d_size};
  }

  std::string_view string_at(size_t table, size_t offset) const {
    const std::string_view strings = bytes_of(table);
    return offset < strings.size() ? strings.substr(offset, strings.find('\0', offset) - offset) : "";
  }

  std::string_view name_of(const GElf_Shdr& section) const { return string_at(section_names, section.sh_name); }

  void for_each_function(auto use) const { for_each_symbol(STT_FUNC, use); }

  void for_each_symbol(int type, auto use) const {
    for (size_t section = 0; section < sections.size(); ++section) {
      if (sections[section].sh_type != SHT_SYMTAB) continue;
      Elf_Data* symbols = elf_getdata(elf_getscn(elf.get(), section), nullptr);
      GElf_Sym symbol;
      for (int i = 0; gelf_getsym(symbols, i, &symbol) != nullptr; ++i) {
        if (GELF_ST_TYPE(symbol.st_info) == type)
          use(string_at(sections[section].sh_link, symbol.st_name), Symbol{symbol, i});
      }
    }
  }

  // 90 for Hopper.
  unsigned architecture() const {
    GElf_Ehdr header;
    if (gelf_getehdr(elf.get(), &header) == nullptr) return 0;
    return (header.e_ident[EI_ABIVERSION] >= 8 ? header.e_flags >> 8 : header.e_flags) & 0xFF;
  }

  std::unique_ptr<Elf, int (*)(Elf*)> elf{nullptr, elf_end};
  std::vector<GElf_Shdr> sections;
  size_t section_names = SHN_UNDEF;
};

// Of one function's code, with the subroutines inside it.
struct Outline {
  Flow flow;
  bool polls = true;
  bool calls = false;  // another function
};

// Every instruction of a loop lies between some branch and its earlier target.
Outline outline_of(std::string_view code, unsigned architecture) {
  if (code.empty()) return {};
  Outline outline{{false, false, false, false}, false};
  int64_t last_poll = -1;
  int64_t last_subroutine_call = -1;
  bool loop_calls_subroutine = false;
  bool jumps_anywhere = false;
  bool has_emptied_cache = false;
  for (int64_t at = 0; at + Instruction::kBytes <= std::ssize(code); at += Instruction::kBytes) {
    const Instruction instruction(&code[at]);
    if (instruction.polls(architecture)) last_poll = at;
    if (instruction.calls_subroutine()) last_subroutine_call = at;
    outline.calls |= instruction.calls_function();
    outline.flow.may_wait |= instruction.takes_over_a_block();
    outline.flow.may_signal_host |= instruction.signals_host(architecture);
    has_emptied_cache |= instruction.empties_cache();
    outline.flow.may_acquire |= has_emptied_cache && instruction.may_touch_global();
    jumps_anywhere |= instruction.jumps_anywhere();
    // A branch to itself ends every function.
    const int64_t target = at + instruction.branch_distance(architecture);
    if (target >= at) continue;
    outline.flow.has_loop = true;
    outline.flow.may_wait |= last_poll >= target;
    loop_calls_subroutine |= last_subroutine_call >= target;
  }
  outline.polls = last_poll >= 0 || outline.flow.may_wait;
  outline.flow.has_loop |= jumps_anywhere;
  outline.flow.may_wait |= outline.polls && (loop_calls_subroutine || jumps_anywhere);
  return outline;
}

constexpr unsigned char kIsKernel = 0x10;

bool launches_grids(std::string_view function) {
  return function.starts_with("__cuda_syscall_cnp") || function.starts_with("__cudaCDP");
}

bool is_heap_call(std::string_view import) { return import == "free" || import.ends_with("malloc"); }

// The symbols that may lead to a call of `targets`, or nothing if the image does not say. Its call graph has pairs of
// caller and callee, in parts that each begin with a negative number.
std::optional<std::set<int>> callers_of(const ElfImage& cubin, std::set<int> targets) {
  constexpr int kDirectCalls = -1, kCallsByPointer = -3;
  const auto section =
      std::ranges::find(cubin.sections, ".nv.callgraph", [&](const auto& each) { return cubin.name_of(each); });
  if (section == cubin.sections.end()) return std::nullopt;
  const std::string_view bytes = cubin.bytes_of(section - cubin.sections.begin());
  std::multimap<int, int> callers;
  int part = 0;
  for (size_t at = 0; at + 2 * sizeof(int) <= bytes.size(); at += 2 * sizeof(int)) {
    std::array<int, 2> pair{};
    std::memcpy(pair.data(), &bytes[at], sizeof pair);
    if (pair[1] < 0) {
      part = pair[1];
    } else if (part == kDirectCalls) {
      callers.emplace(pair[1], pair[0]);
    } else if (part == kCallsByPointer) {
      targets.insert(pair[0]);
    }
  }
  if (callers.empty()) return std::nullopt;
  for (std::vector<int> open(targets.begin(), targets.end()); !open.empty();) {
    auto [call, end] = callers.equal_range(open.back());
    open.pop_back();
    for (; call != end; ++call) {
      if (targets.insert(call->second).second) open.push_back(call->second);
    }
  }
  return targets;
}

}  // namespace

bool marks_unused_lanes(std::span<const char> image) {
  // Before version 8 of the ABI, e_version was the toolkit's.
  GElf_Ehdr header;
  return gelf_getehdr(ElfImage(image).elf.get(), &header) != nullptr &&
         (header.e_ident[EI_ABIVERSION] >= 8 || header.e_version >= 123);
}

Places blind_exchanges(std::span<const char> image) {
  constexpr std::string_view kCodePrefix = ".text.";
  Places places;
  const ElfImage cubin(image);
  for (size_t section = 0; section < cubin.sections.size(); ++section) {
    const std::string_view name = cubin.name_of(cubin.sections[section]);
    const std::string_view code = name.starts_with(kCodePrefix) ? cubin.bytes_of(section) : "";
    for (size_t at = 0; at + Instruction::kBytes <= code.size(); at += Instruction::kBytes) {
      if (Instruction(&code[at]).is_blind_exchange()) places.emplace(name.substr(kCodePrefix.size()), at);
    }
  }
  return places;
}

Flows::Flows(std::span<const char> image) {
  const ElfImage cubin(image);
  const unsigned architecture = cubin.architecture();
  if (!Instruction::is_known(architecture)) return;
  std::vector<std::pair<size_t, Outline>> kernels;
  bool a_function_polls = false;
  bool a_function_signals = false;
  cubin.for_each_function([&](std::string_view name, const GElf_Sym& symbol) {
    // A grid that is launched from the device may be meant to follow all blocks of its parent.
    a_function_polls |= launches_grids(name);
    // One that begins later is part of its kernel's code.
    if (symbol.st_shndx == SHN_UNDEF || symbol.st_value != 0) return;
    const Outline outline = outline_of(cubin.bytes_of(symbol.st_shndx), architecture);
    if ((symbol.st_other & kIsKernel) != 0) {
      kernels.emplace_back(std::hash<std::string_view>{}(name), outline);
    } else {
      a_function_polls |= outline.polls;
      a_function_signals |= outline.flow.may_signal_host;
    }
  });
  for (const auto& [hash, outline] : kernels) {
    by_hash_[hash] = {outline.flow.has_loop || outline.calls,
                      outline.flow.may_wait || (outline.calls && a_function_polls),
                      outline.flow.may_signal_host || (outline.calls && a_function_signals), outline.flow.may_acquire};
  }
}

Flow Flows::of(std::string_view kernel) const {
  const auto found = by_hash_.find(std::hash<std::string_view>{}(kernel));
  return found != by_hash_.end() ? found->second : Flow{};
}

Insides::Insides(std::span<const char> image, const Flows& flows) {
  constexpr std::string_view kSharedPrefix = ".nv.shared.";
  constexpr std::hash<std::string_view> kHash;
  const ElfImage cubin(image);
  const unsigned architecture = cubin.architecture();
  if (!Instruction::is_known(architecture)) return;
  std::vector<std::pair<std::string_view, SyncSigns>> kernels;
  SyncSigns of_functions;
  bool has_functions = false;
  cubin.for_each_function([&](std::string_view name, const GElf_Sym& symbol) {
    of_functions.has_other_engines |= launches_grids(name);
    const std::string_view code =
        symbol.st_shndx != SHN_UNDEF && symbol.st_value == 0 ? cubin.bytes_of(symbol.st_shndx) : "";
    if (code.empty()) return;
    if (auto loads = idle_loads_in(code); !loads.empty()) idle_loads_[kHash(name)] = std::move(loads);
    const SyncSigns signs(code, architecture);
    has_functions |= (symbol.st_other & kIsKernel) == 0;
    (symbol.st_other & kIsKernel) != 0 ? void(kernels.emplace_back(name, signs)) : of_functions.add(signs);
  });
  const uint32_t begin = architecture >= 90 ? 1024 : 0;
  for (auto& [name, signs] : kernels) {
    if (signs.calls) signs.add(of_functions);
    by_hash_[kHash(name)] = {
        !signs.has_other_engines,    signs.may_signal(flows.of(name).may_wait), signs.arrives, begin, begin,
        signs.calls && has_functions};
  }
  const auto owner_of = [&](const GElf_Shdr& section) {
    const std::string_view name = cubin.name_of(section);
    return name.starts_with(kSharedPrefix) ? by_hash_.find(kHash(name.substr(kSharedPrefix.size()))) : by_hash_.end();
  };
  for (const GElf_Shdr& section : cubin.sections) {
    const auto kernel = owner_of(section);
    if (kernel != by_hash_.end()) kernel->second.end = std::max(begin, static_cast<uint32_t>(section.sh_size));
  }
  cubin.for_each_symbol(STT_OBJECT, [&](std::string_view name, const GElf_Sym& symbol) {
    const auto kernel =
        symbol.st_shndx < cubin.sections.size() ? owner_of(cubin.sections[symbol.st_shndx]) : by_hash_.end();
    if (kernel == by_hash_.end() || symbol.st_size == 0 || symbol.st_value < begin) return;
    const std::string whole = boost::core::demangle(std::string(name).c_str());
    std::vector<SharedArray>& arrays = kernel->second.arrays;
    arrays.insert(std::ranges::upper_bound(arrays, symbol.st_value, {}, &SharedArray::begin),
                  {whole.substr(whole.rfind(':') + 1), static_cast<uint32_t>(symbol.st_value),
                   static_cast<uint32_t>(symbol.st_value + symbol.st_size)});
  });
}

Inside Insides::of(std::string_view kernel) const {
  const auto found = by_hash_.find(std::hash<std::string_view>{}(kernel));
  return found != by_hash_.end() ? found->second : Inside{};
}

Uses Insides::uses_of_load(std::string_view function, uint64_t offset) const {
  const auto loads = idle_loads_.find(std::hash<std::string_view>{}(function));
  if (loads == idle_loads_.end()) return kAllComputed;
  const auto load = std::ranges::find(loads->second, offset, &std::pair<uint64_t, Uses>::first);
  return load != loads->second.end() ? load->second : kAllComputed;
}

MemoryUses::MemoryUses(std::span<const char> image) {
  using Heap = MemoryUse::Heap;
  using Stack = MemoryUse::Stack;
  const ElfImage cubin(image);
  const bool is_known = Instruction::is_known(cubin.architecture());
  std::vector<std::tuple<size_t, int, StackSigns>> kernels;
  std::set<int> ways_to_heap;
  bool imports_heap = false;
  bool has_children = false;
  bool a_function_indexes = false;
  cubin.for_each_function([&](std::string_view name, const Symbol& symbol) {
    const bool is_import = symbol.st_shndx == SHN_UNDEF;
    has_children |= launches_grids(name);
    imports_heap |= is_import && is_heap_call(name);
    if (launches_grids(name) || (is_import && is_heap_call(name))) ways_to_heap.insert(symbol.index);
    if (is_import || symbol.st_value != 0) return;
    const StackSigns signs(is_known ? cubin.bytes_of(symbol.st_shndx) : "");
    has_generic_accesses_ |= signs.has_generic_access;
    if ((symbol.st_other & kIsKernel) != 0) {
      kernels.emplace_back(std::hash<std::string_view>{}(name), symbol.index, signs);
    } else {
      a_function_indexes |= signs.takes_address;
    }
  });
  if (imports_heap) heap_ = has_children ? Heap::calls_unseen : Heap::calls;
  const std::optional<std::set<int>> callers = imports_heap ? callers_of(cubin, ways_to_heap) : std::nullopt;
  for (const auto& [hash, index, signs] : kernels) {
    // It is not known where the stack of a grid lies that is launched from the device.
    const bool indexes =
        signs.calls ? !has_children && (signs.takes_address || a_function_indexes) : signs.takes_address;
    const Stack stack = indexes ? Stack::indexes : signs.has_frame ? Stack::spills : Stack::none;
    by_hash_[hash] = {stack, !callers || callers->contains(index) ? heap_ : Heap::none, signs.frame};
  }
}

MemoryUse MemoryUses::of(std::string_view kernel) const {
  const auto found = by_hash_.find(std::hash<std::string_view>{}(kernel));
  return found != by_hash_.end() ? found->second : MemoryUse{.heap = heap_};
}

bool has_line_table(std::span<const char> image) {
  const ElfImage cubin(image);
  return std::ranges::any_of(cubin.sections,
                             [&](const auto& header) { return cubin.name_of(header) == ".debug_line"; });
}

std::vector<std::string> function_names(std::span<const char> image) {
  std::vector<std::string> names;
  ElfImage(image).for_each_function([&](std::string_view name, const GElf_Sym& symbol) {
    if (symbol.st_shndx != SHN_UNDEF) names.emplace_back(name);
  });
  return names;
}

}  // namespace gpucheck::cubin
