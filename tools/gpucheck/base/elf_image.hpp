#pragma once

#include <gelf.h>

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "base/byte_reader.hpp"

namespace gpucheck::report {

// Every function of a cubin has its own section, and addresses start from 0 in each.
struct SectionAddress {
  uint64_t section = 0;
  uint64_t offset = 0;
};

struct Relocation {
  uint64_t field = 0;     // an offset into the section that is relocated
  SectionAddress target;  // The field's own value is still to be added.
  bool is_to_code = false;
};

struct FunctionSymbol {
  std::string_view name;
  SectionAddress start;
  uint64_t bytes = 0;
};

// A view of an ELF file in memory, through libelf. Every function throws MalformedData.
class ElfImage {
 public:
  explicit ElfImage(std::string_view bytes);

  const GElf_Ehdr& header() const { return header_; }
  Elf* handle() const { return elf_.get(); }

  bool is_for(int machine) const { return header_.e_ident[EI_CLASS] == ELFCLASS64 && header_.e_machine == machine; }
  bool has_interpreter() const;
  bool needs_libraries() const;

  // Throws unless every section lies within the file.
  void require_whole() const;

  // Empty if there is no such section.
  std::string_view section(std::string_view name) const;
  std::vector<Relocation> relocations_of(std::string_view section_name) const;
  std::vector<FunctionSymbol> functions() const;

 private:
  std::vector<GElf_Shdr> sections() const;
  Elf_Data* entries_of(size_t section) const;
  std::string_view contents(const GElf_Shdr& section) const;
  std::string_view name_of(const GElf_Shdr& section) const;

  std::string_view bytes_;
  std::unique_ptr<Elf, int (*)(Elf*)> elf_;
  GElf_Ehdr header_{};
};

}  // namespace gpucheck::report
