#include "engine/base/stack_code.hpp"

#include "engine/base/instruction.hpp"

namespace gpucheck::cubin {

StackSigns::StackSigns(std::string_view code) {
  int moves = 0;
  for (size_t at = 0; at + Instruction::kBytes <= code.size(); at += Instruction::kBytes) {
    const Instruction instruction(&code[at]);
    calls |= instruction.calls_function();
    has_generic_access |= instruction.is_generic_access();
    const std::optional<uint32_t> result = instruction.result();
    if (instruction.is_local_access()) {
      takes_address |=
          instruction.address_register() != Instruction::kStackPointer || instruction.has_uniform_address();
    } else if (!result || !instruction.reads(Instruction::kStackPointer)) {
      // Before the frame is made, this sets the pointer from a constant.
      if (result == Instruction::kStackPointer && has_frame) ++moves;
    } else if (result != Instruction::kStackPointer) {
      takes_address = true;
    } else {
      has_frame = true;
      ++moves;
      frame = instruction.subtracted_constant();
    }
  }
  takes_address &= has_frame;
  if (moves != 1) frame.reset();
}

}  // namespace gpucheck::cubin
