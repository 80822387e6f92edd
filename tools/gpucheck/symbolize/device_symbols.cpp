#include "symbolize/device_symbols.hpp"

#include <algorithm>

#include "base/byte_reader.hpp"
#include "base/elf_image.hpp"
#include "base/function_name.hpp"
#include "symbolize/line_table.hpp"

namespace gpucheck::report {
namespace {

// nvcc names a kernel's private copy of a function `$kernel$function`, and gives static functions a made-up namespace.
std::string device_function_name(std::string_view symbol) {
  if (symbol.starts_with('$')) symbol.remove_prefix(symbol.rfind('$') + 1);
  std::string name = demangled(std::string(symbol));
  for (size_t start = 0; (start = name.find("_INTERNAL_", start)) != std::string::npos;) {
    const size_t end = name.find("::", start);
    if (end == std::string::npos) break;
    name.erase(start, end + 2 - start);
  }
  return name;
}

// A kernel's symbol spans the private copies that follow its own code, so the smallest symbol wins.
std::string_view innermost_symbol(const std::vector<FunctionSymbol>& functions, FunctionSymbol best,
                                  SectionAddress address) {
  for (const FunctionSymbol& symbol : functions) {
    const bool holds = symbol.start.section == address.section && address.offset - symbol.start.offset < symbol.bytes;
    if (holds && symbol.bytes < best.bytes) best = symbol;
  }
  return best.name;
}

}  // namespace

Stack device_frames(std::string_view cubin, const std::string& function, uint64_t offset) {
  Frame holder{.function = device_function_name(function), .module = function, .offset = offset, .device = true};
  std::vector<SourcePosition> positions;
  try {
    const ElfImage image(cubin);
    const std::vector<FunctionSymbol> functions = image.functions();
    const auto symbol = std::ranges::find(functions, function, &FunctionSymbol::name);
    if (symbol == functions.end()) return {holder};
    const SectionAddress address{symbol->start.section, symbol->start.offset + offset};
    holder.function = device_function_name(innermost_symbol(functions, *symbol, address));
    positions = source_positions(cubin, address);
  } catch (const MalformedData&) {
    return {holder};
  }
  if (positions.empty()) return {holder};

  Stack frames;
  for (const SourcePosition& position : positions) {
    Frame& frame = frames.emplace_back(holder);
    frame.file = position.file;
    frame.line = position.line;
    frame.inlined = &position != &positions.back();
    if (frame.inlined) frame.function = device_function_name(position.inlined_function);
  }
  return frames;
}

}  // namespace gpucheck::report
