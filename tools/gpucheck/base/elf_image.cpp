#include "base/elf_image.hpp"

#include "base/byte_reader.hpp"

namespace gpucheck::report {

ElfImage::ElfImage(std::string_view bytes) : bytes_(bytes) {
  const auto header = ByteReader(bytes).read<Elf64_Ehdr>();
  if (!bytes.starts_with(ELFMAG) || header.e_ident[EI_CLASS] != ELFCLASS64) throw MalformedData("not 64-bit ELF");
  ByteReader headers = ByteReader(bytes).from(header.e_shoff);
  sections_.push_back(headers.read<Elf64_Shdr>());
  // Numbers that do not fit into the file's header are kept in the first section's.
  const uint64_t count = header.e_shnum ? header.e_shnum : sections_.front().sh_size;
  names_index_ = header.e_shstrndx == SHN_XINDEX ? sections_.front().sh_link : header.e_shstrndx;
  while (sections_.size() < count) sections_.push_back(headers.read<Elf64_Shdr>());
}

void ElfImage::require_whole() const {
  for (size_t i = 1; i < sections_.size(); ++i) {
    if (sections_[i].sh_type != SHT_NOBITS) contents(i);
  }
}

std::string_view ElfImage::section(std::string_view name) const {
  for (size_t i = 1; i < sections_.size(); ++i) {
    if (name_of(i) == name) return contents(i);
  }
  return {};
}

Relocations ElfImage::relocations_of(std::string_view section_name) const {
  Relocations relocations;
  for (size_t i = 1; i < sections_.size(); ++i) {
    const Elf64_Shdr& header = sections_[i];
    if ((header.sh_type != SHT_REL && header.sh_type != SHT_RELA) || name_of(header.sh_info) != section_name) continue;
    const ByteReader symbols(contents(header.sh_link));
    for (ByteReader entries(contents(i)); !entries.at_end();) {
      const auto entry = entries.read<Elf64_Rel>();
      const uint64_t addend = header.sh_type == SHT_RELA ? entries.read<uint64_t>() : 0;
      const auto symbol = symbols.from(ELF64_R_SYM(entry.r_info) * sizeof(Elf64_Sym)).read<Elf64_Sym>();
      relocations[entry.r_offset] = {symbol.st_shndx, symbol.st_value + addend};
    }
  }
  return relocations;
}

std::vector<FunctionSymbol> ElfImage::functions() const {
  std::vector<FunctionSymbol> functions;
  for (size_t i = 1; i < sections_.size(); ++i) {
    if (sections_[i].sh_type != SHT_SYMTAB) continue;
    const ByteReader names(contents(sections_[i].sh_link));
    for (ByteReader entries(contents(i)); !entries.at_end();) {
      const auto symbol = entries.read<Elf64_Sym>();
      if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF) continue;
      functions.push_back({names.from(symbol.st_name).read_text(), {symbol.st_shndx, symbol.st_value}, symbol.st_size});
    }
  }
  return functions;
}

std::string_view ElfImage::contents(uint64_t index) const {
  if (index >= sections_.size()) throw MalformedData("no such section");
  return ByteReader(bytes_).from(sections_[index].sh_offset).take(sections_[index].sh_size);
}

std::string_view ElfImage::name_of(uint64_t index) const {
  if (index >= sections_.size()) throw MalformedData("no such section");
  return ByteReader(contents(names_index_)).from(sections_[index].sh_name).read_text();
}

}  // namespace gpucheck::report
