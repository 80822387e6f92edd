#include "symbolize/line_table.hpp"

#include <algorithm>
#include <filesystem>

#include "base/byte_reader.hpp"

namespace gpucheck::report {
namespace {

enum class Opcode : uint8_t {
  extended = 0,
  copy = 1,
  advance_pc = 2,
  advance_line = 3,
  set_file = 4,
  const_add_pc = 8,
  fixed_advance_pc = 9,
};

enum class ExtendedOpcode : uint8_t {
  end_sequence = 1,
  set_address = 2,
  nvidia_inlined_call = 0x90,
  nvidia_set_function_name = 0x91,
};

struct Row {
  SectionAddress address;
  uint64_t file = 1;
  uint64_t line = 1;
  uint64_t caller = 0;         // the row of the inlined call, from 1 within the sequence; 0 if not inlined
  uint64_t function_name = 0;  // the inlined function, as an offset into .debug_str
};

struct LineSections {
  std::string_view lines;
  std::string_view strings;
  Relocations relocations;

  template <typename Field>
  SectionAddress read_relocated(ByteReader& reader) const {
    const auto found = relocations.find(static_cast<uint64_t>(reader.rest().data() - lines.data()));
    SectionAddress address = found == relocations.end() ? SectionAddress{} : found->second;
    address.offset += reader.read<Field>();
    return address;
  }
};

// One compilation unit's table: a header, and a program that yields a sequence of rows for each function.
class LineProgram {
 public:
  LineProgram(const LineSections& sections, ByteReader unit) : sections_(sections), program_(unit) {
    const auto version = program_.read<uint16_t>();
    if (version < 2 || version > 4) throw MalformedData("unknown line table version");
    ByteReader header(program_.take(program_.read<uint32_t>()));
    address_unit_ = header.read<uint8_t>();
    header.take(version == 4 ? 2 : 1);  // operations per instruction, and the default is_stmt
    line_base_ = header.read<int8_t>();
    line_range_ = header.read<uint8_t>();
    opcode_base_ = header.read<uint8_t>();
    if (line_range_ == 0 || opcode_base_ == 0) throw MalformedData("bad line table header");
    operand_counts_ = header.take(opcode_base_ - 1);
    read_files(header);
    if (!header.at_end()) names_start_ = sections.read_relocated<uint32_t>(header).offset;  // NVIDIA's addition
  }

  std::vector<SourcePosition> find(SectionAddress target) {
    while (!program_.at_end()) {
      if (!step()) continue;
      // Rows that share an address go from the outermost call to the innermost, so the last one counts.
      const auto last = std::find_if(sequence_.rbegin(), sequence_.rend(), [&](const Row& row) {
        return row.address.section == target.section && row.address.offset <= target.offset;
      });
      if (last != sequence_.rend() && target.offset < state_.address.offset) return call_chain(&*last);
      sequence_.clear();
      state_ = {};
    }
    return {};
  }

 private:
  void read_files(ByteReader& header) {
    std::vector<std::filesystem::path> folders(1);
    for (std::string_view name; !(name = header.read_text()).empty();) folders.emplace_back(name);
    for (std::string_view name; !(name = header.read_text()).empty();) {
      const uint64_t folder = header.read_uleb128();
      if (folder >= folders.size()) throw MalformedData("no such folder");
      files_.push_back((folders[folder] / name).lexically_normal().string());
      header.read_uleb128();  // time
      header.read_uleb128();  // size
    }
  }

  // Runs one instruction, and returns whether it ended a sequence.
  bool step() {
    const unsigned opcode = program_.read<uint8_t>();
    if (opcode >= opcode_base_) {
      advance((opcode - opcode_base_) / line_range_);
      state_.line += static_cast<uint64_t>(line_base_) + (opcode - opcode_base_) % line_range_;
      sequence_.push_back(state_);
      return false;
    }
    switch (static_cast<Opcode>(opcode)) {
      case Opcode::extended: return step_extended(ByteReader(program_.take(program_.read_uleb128())));
      case Opcode::copy: sequence_.push_back(state_); break;
      case Opcode::advance_pc: advance(program_.read_uleb128()); break;
      case Opcode::advance_line: state_.line += static_cast<uint64_t>(program_.read_sleb128()); break;
      case Opcode::set_file: state_.file = program_.read_uleb128(); break;
      case Opcode::const_add_pc: advance((255 - opcode_base_) / line_range_); break;
      case Opcode::fixed_advance_pc: state_.address.offset += program_.read<uint16_t>(); break;
      default:
        for (auto left = static_cast<uint8_t>(operand_counts_[opcode - 1]); left > 0; --left) program_.read_uleb128();
    }
    return false;
  }

  bool step_extended(ByteReader instruction) {
    switch (instruction.read<ExtendedOpcode>()) {
      case ExtendedOpcode::end_sequence: return true;
      case ExtendedOpcode::set_address: state_.address = sections_.read_relocated<uint64_t>(instruction); break;
      case ExtendedOpcode::nvidia_inlined_call: state_.caller = instruction.read_uleb128(); [[fallthrough]];
      case ExtendedOpcode::nvidia_set_function_name: state_.function_name = instruction.read_uleb128(); break;
      default: break;
    }
    return false;
  }

  void advance(uint64_t units) { state_.address.offset += units * address_unit_; }

  std::vector<SourcePosition> call_chain(const Row* row) const {
    std::vector<SourcePosition> positions;
    for (;; row = &sequence_[row->caller - 1]) {
      if (row->file == 0 || row->file > files_.size() || row->caller > sequence_.size()) throw MalformedData("bad row");
      if (positions.size() == kMaxInlineDepth) throw MalformedData("inlined calls nest too deeply");
      positions.push_back({files_[row->file - 1], static_cast<uint32_t>(row->line)});
      if (row->caller == 0) return positions;
      positions.back().inlined_function =
          ByteReader(sections_.strings).from(names_start_).from(row->function_name).read_text();
    }
  }

  const LineSections& sections_;
  ByteReader program_;
  unsigned address_unit_ = 0;
  int line_base_ = 0;
  unsigned line_range_ = 0;
  unsigned opcode_base_ = 0;
  std::string_view operand_counts_;
  std::vector<std::string> files_;
  uint64_t names_start_ = 0;
  Row state_;
  std::vector<Row> sequence_;
};

}  // namespace

std::vector<SourcePosition> source_positions(const ElfImage& cubin, SectionAddress address) {
  const LineSections sections{cubin.section(".debug_line"), cubin.section(".debug_str"),
                              cubin.relocations_of(".debug_line")};
  for (ByteReader units(sections.lines); !units.at_end();) {
    const ByteReader unit(units.take(units.read<uint32_t>()));
    std::vector<SourcePosition> positions = LineProgram(sections, unit).find(address);
    if (!positions.empty()) return positions;
  }
  return {};
}

}  // namespace gpucheck::report
