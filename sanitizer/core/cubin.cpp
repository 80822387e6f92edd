#include "core/cubin.hpp"

#include <elf.h>

#include <algorithm>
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
