#include "base/elf_image.hpp"

namespace gpucheck::report {
namespace {

template <typename Value>
Value* checked(Value* result) {
  if (!result) throw MalformedData(elf_errmsg(-1));
  return result;
}

Elf* open_elf(std::string_view bytes) {
  elf_version(EV_CURRENT);
  return checked(elf_memory(const_cast<char*>(bytes.data()), bytes.size()));  // Reading writes nothing.
}

}  // namespace

ElfImage::ElfImage(std::string_view bytes) : bytes_(bytes), elf_(open_elf(bytes), elf_end) {
  checked(gelf_getehdr(handle(), &header_));
}

bool ElfImage::has_interpreter() const {
  GElf_Phdr segment{};
  for (int i = 0; i < header_.e_phnum; ++i) {
    if (checked(gelf_getphdr(handle(), i, &segment))->p_type == PT_INTERP) return true;
  }
  return false;
}

bool ElfImage::needs_libraries() const {
  const std::vector<GElf_Shdr> all = sections();
  GElf_Dyn entry{};
  for (size_t index = 0; index < all.size(); ++index) {
    for (int i = 0; all[index].sh_type == SHT_DYNAMIC && gelf_getdyn(entries_of(index), i, &entry); ++i) {
      if (entry.d_tag == DT_NEEDED) return true;
    }
  }
  return false;
}

void ElfImage::require_whole() const {
  for (const GElf_Shdr& section : sections()) {
    if (section.sh_type != SHT_NOBITS && section.sh_type != SHT_NULL) contents(section);
  }
}

std::string_view ElfImage::section(std::string_view name) const {
  for (const GElf_Shdr& section : sections()) {
    if (name_of(section) == name) return contents(section);
  }
  return {};
}

std::vector<Relocation> ElfImage::relocations_of(std::string_view section_name) const {
  const std::vector<GElf_Shdr> all = sections();
  std::vector<Relocation> relocations;
  for (size_t index = 0; index < all.size(); ++index) {
    const GElf_Shdr& list = all[index];
    if (list.sh_type != SHT_REL && list.sh_type != SHT_RELA) continue;
    if (list.sh_info >= all.size() || name_of(all[list.sh_info]) != section_name) continue;
    GElf_Rel plain{};
    GElf_Rela entry{};
    Elf_Data* const entries = entries_of(index);
    for (int i = 0; gelf_getrela(entries, i, &entry) || gelf_getrel(entries, i, &plain); ++i) {
      if (list.sh_type == SHT_REL) entry = {plain.r_offset, plain.r_info, 0};
      GElf_Sym symbol{};
      checked(gelf_getsym(entries_of(list.sh_link), static_cast<int>(GELF_R_SYM(entry.r_info)), &symbol));
      relocations.push_back({entry.r_offset,
                             {symbol.st_shndx, symbol.st_value + static_cast<uint64_t>(entry.r_addend)},
                             symbol.st_shndx >= all.size() || !name_of(all[symbol.st_shndx]).starts_with(".debug")});
    }
  }
  return relocations;
}

std::vector<FunctionSymbol> ElfImage::functions() const {
  const std::vector<GElf_Shdr> all = sections();
  std::vector<FunctionSymbol> functions;
  GElf_Sym symbol{};
  for (size_t index = 0; index < all.size(); ++index) {
    for (int i = 0; all[index].sh_type == SHT_SYMTAB && gelf_getsym(entries_of(index), i, &symbol); ++i) {
      if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF) continue;
      functions.push_back({checked(elf_strptr(handle(), all[index].sh_link, symbol.st_name)),
                           {symbol.st_shndx, symbol.st_value},
                           symbol.st_size});
    }
  }
  return functions;
}

std::vector<GElf_Shdr> ElfImage::sections() const {
  size_t count = 0;
  // libelf takes a file that was cut short for one without sections.
  if (elf_getshdrnum(handle(), &count) != 0 || count == 0) throw MalformedData("the section headers are missing");
  std::vector<GElf_Shdr> all(count);
  for (size_t index = 0; index < count; ++index) checked(gelf_getshdr(elf_getscn(handle(), index), &all[index]));
  return all;
}

Elf_Data* ElfImage::entries_of(size_t section) const {
  return checked(elf_getdata(elf_getscn(handle(), section), nullptr));
}

std::string_view ElfImage::contents(const GElf_Shdr& section) const {
  return ByteReader(bytes_).from(section.sh_offset).take(section.sh_size);
}

std::string_view ElfImage::name_of(const GElf_Shdr& section) const {
  size_t names = 0;
  elf_getshdrstrndx(handle(), &names);
  return checked(elf_strptr(handle(), names, section.sh_name));
}

}  // namespace gpucheck::report
