#include "intercept/pools/symbol_table.hpp"

#include <elf.h>

#include <fstream>
#include <vector>

namespace gpucheck::python {
namespace {

constexpr uint64_t kMaxTableBytes = 256 << 20;

template <class T>
std::vector<T> read_array(std::ifstream& file, uint64_t offset, uint64_t bytes) {
  if (bytes > kMaxTableBytes) return {};
  std::vector<T> items(bytes / sizeof(T));
  file.seekg(static_cast<std::streamoff>(offset));
  file.read(reinterpret_cast<char*>(items.data()), static_cast<std::streamsize>(items.size() * sizeof(T)));
  return file ? items : std::vector<T>{};
}

}  // namespace

std::map<std::string, Address> symbols_in(const std::string& path, std::string_view prefix) {
  std::map<std::string, Address> found;
  std::ifstream file(path, std::ios::binary);
  const auto header = read_array<Elf64_Ehdr>(file, 0, sizeof(Elf64_Ehdr));
  if (header.empty()) return found;
  const auto sections = read_array<Elf64_Shdr>(file, header[0].e_shoff, header[0].e_shnum * sizeof(Elf64_Shdr));
  for (const Elf64_Shdr& table : sections) {
    if (table.sh_type != SHT_SYMTAB || table.sh_link >= sections.size()) continue;
    auto names = read_array<char>(file, sections[table.sh_link].sh_offset, sections[table.sh_link].sh_size);
    names.push_back('\0');
    for (const Elf64_Sym& symbol : read_array<Elf64_Sym>(file, table.sh_offset, table.sh_size)) {
      if (symbol.st_shndx == SHN_UNDEF || symbol.st_name >= names.size()) continue;
      const std::string_view name(&names[symbol.st_name]);
      if (name.starts_with(prefix)) found.emplace(name, symbol.st_value);
    }
  }
  return found;
}

}  // namespace gpucheck::python
