#include "engine/base/cubin.hpp"

#include <gelf.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <string_view>

namespace gpucheck::cubin {
namespace {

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

  std::unique_ptr<Elf, int (*)(Elf*)> elf{nullptr, elf_end};
  std::vector<GElf_Shdr> sections;
  size_t section_names = SHN_UNDEF;
};

}  // namespace

bool marks_unused_lanes(std::span<const char> image) {
  // Before version 8 of the ABI, e_version was the toolkit's.
  GElf_Ehdr header;
  return gelf_getehdr(ElfImage(image).elf.get(), &header) != nullptr &&
         (header.e_ident[EI_ABIVERSION] >= 8 || header.e_version >= 123);
}

Places blind_exchanges(std::span<const char> image) {
  // The same from Turing to Blackwell, as the tests check against the compiler.
  using Instruction = std::array<uint64_t, 2>;
  const auto is_blind_exchange = [](const Instruction& bits) {
    constexpr uint64_t kGlobalAtomic = 0x1A8, kGenericAtomic = 0x18A, kExchange = 8, kZeroRegister = 0xFF;
    const uint64_t opcode = bits[0] & 0x1FF;
    return (opcode == kGlobalAtomic || opcode == kGenericAtomic) && (bits[1] >> 23 & 0xF) == kExchange &&
           (bits[0] >> 16 & 0xFF) == kZeroRegister;
  };
  constexpr std::string_view kCodePrefix = ".text.";
  Places places;
  const ElfImage cubin(image);
  for (size_t section = 0; section < cubin.sections.size(); ++section) {
    const std::string_view name = cubin.name_of(cubin.sections[section]);
    const std::string_view code = name.starts_with(kCodePrefix) ? cubin.bytes_of(section) : "";
    for (uint64_t at = 0; at + sizeof(Instruction) <= code.size(); at += sizeof(Instruction)) {
      Instruction instruction;
      std::memcpy(&instruction, &code[at], sizeof instruction);
      if (is_blind_exchange(instruction)) places.emplace(name.substr(kCodePrefix.size()), at);
    }
  }
  return places;
}

bool has_line_table(std::span<const char> image) {
  const ElfImage cubin(image);
  return std::ranges::any_of(cubin.sections,
                             [&](const auto& header) { return cubin.name_of(header) == ".debug_line"; });
}

std::vector<std::string> function_names(std::span<const char> image) {
  std::vector<std::string> names;
  const ElfImage cubin(image);
  for (size_t section = 0; section < cubin.sections.size(); ++section) {
    if (cubin.sections[section].sh_type != SHT_SYMTAB) continue;
    Elf_Data* symbols = elf_getdata(elf_getscn(cubin.elf.get(), section), nullptr);
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(symbols, i, &symbol) != nullptr; ++i) {
      if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF) continue;
      names.emplace_back(cubin.string_at(cubin.sections[section].sh_link, symbol.st_name));
    }
  }
  return names;
}

}  // namespace gpucheck::cubin
