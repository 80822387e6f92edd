// Tells the engine, for as long as it lives, which operands this thread's launches have.
#pragma once

#include <span>

#include "gpucheck/operand.hpp"

namespace gpucheck::detail {

class Declaration {
 public:
  Declaration(int engine_device, const char* name, std::span<const Operand> operands, void* stream);
  Declaration(const Declaration&) = delete;
  Declaration& operator=(const Declaration&) = delete;
  ~Declaration();

  // False when the engine has reported a fault that would make the launch crash.
  bool accepted() const { return accepted_; }

 private:
  bool accepted_ = true;
};

}  // namespace gpucheck::detail
