#pragma once

#include <elf.h>

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

namespace gpucheck::report {

// Every function of a cubin has its own section, and addresses start from 0 in each.
struct SectionAddress {
  uint64_t section = 0;
  uint64_t offset = 0;
};

// Where a relocated field points, by the field's offset. The field's own value is still to be added.
using Relocations = std::map<uint64_t, SectionAddress>;

struct FunctionSymbol {
  std::string_view name;
  SectionAddress start;
  uint64_t bytes = 0;
};

// A view of a 64-bit ELF file's sections. Every function throws MalformedData.
class ElfImage {
 public:
  explicit ElfImage(std::string_view bytes);

  // Throws unless every section lies within the file.
  void require_whole() const;

  // Empty if there is no such section.
  std::string_view section(std::string_view name) const;
  Relocations relocations_of(std::string_view section_name) const;
  std::vector<FunctionSymbol> functions() const;

 private:
  std::string_view contents(uint64_t index) const;
  std::string_view name_of(uint64_t index) const;

  std::string_view bytes_;
  std::vector<Elf64_Shdr> sections_;
  uint64_t names_index_ = 0;
};

}  // namespace gpucheck::report
