#include "engine/base/cubin.hpp"

#include <elf.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <string_view>

namespace gpucheck::cubin {
namespace {

template <class T>
std::optional<T> read_at(std::span<const char> image, uint64_t offset) {
  if (offset > image.size() || image.size() - offset < sizeof(T)) return std::nullopt;
  T value;
  std::memcpy(&value, image.data() + offset, sizeof value);
  return value;
}

std::vector<Elf64_Shdr> sections_of(std::span<const char> image, const Elf64_Ehdr& header) {
  std::vector<Elf64_Shdr> sections;
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return sections;
  for (uint64_t i = 0; i < header.e_shnum; ++i) {
    const auto section = read_at<Elf64_Shdr>(image, header.e_shoff + i * sizeof(Elf64_Shdr));
    if (!section) break;
    sections.push_back(*section);
  }
  return sections;
}

std::string_view string_at(std::span<const char> image, const std::vector<Elf64_Shdr>& sections, uint64_t table,
                           uint64_t offset) {
  if (table >= sections.size() || sections[table].sh_offset + offset >= image.size()) return {};
  const auto rest = image.subspan(sections[table].sh_offset + offset);
  return {rest.data(), strnlen(rest.data(), rest.size())};
}

}  // namespace

bool marks_unused_lanes(std::span<const char> image) {
  // Before version 8 of the ABI, e_version was the toolkit's.
  const auto header = read_at<Elf64_Ehdr>(image, 0);
  return header && (header->e_ident[EI_ABIVERSION] >= 8 || header->e_version >= 123);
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
  const auto header = read_at<Elf64_Ehdr>(image, 0);
  const std::vector<Elf64_Shdr> sections = header ? sections_of(image, *header) : std::vector<Elf64_Shdr>{};
  for (const Elf64_Shdr& section : sections) {
    const std::string_view name = string_at(image, sections, header->e_shstrndx, section.sh_name);
    if (!name.starts_with(kCodePrefix)) continue;
    for (uint64_t at = 0; at < section.sh_size; at += sizeof(Instruction)) {
      const auto instruction = read_at<Instruction>(image, section.sh_offset + at);
      if (!instruction) break;
      if (is_blind_exchange(*instruction)) places.emplace(name.substr(kCodePrefix.size()), at);
    }
  }
  return places;
}

bool has_line_table(std::span<const char> image) {
  const auto header = read_at<Elf64_Ehdr>(image, 0);
  if (!header) return false;
  const std::vector<Elf64_Shdr> sections = sections_of(image, *header);
  return std::ranges::any_of(sections, [&](const Elf64_Shdr& section) {
    return string_at(image, sections, header->e_shstrndx, section.sh_name) == ".debug_line";
  });
}

std::vector<std::string> function_names(std::span<const char> image) {
  std::vector<std::string> names;
  const auto header = read_at<Elf64_Ehdr>(image, 0);
  const std::vector<Elf64_Shdr> sections = header ? sections_of(image, *header) : std::vector<Elf64_Shdr>{};
  for (const Elf64_Shdr& section : sections) {
    for (uint64_t at = 0; section.sh_type == SHT_SYMTAB && at < section.sh_size; at += sizeof(Elf64_Sym)) {
      const auto symbol = read_at<Elf64_Sym>(image, section.sh_offset + at);
      if (!symbol) break;
      if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx != SHN_UNDEF) {
        names.emplace_back(string_at(image, sections, section.sh_link, symbol->st_name));
      }
    }
  }
  return names;
}

}  // namespace gpucheck::cubin
