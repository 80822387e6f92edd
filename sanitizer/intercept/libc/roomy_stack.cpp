#include "intercept/libc/roomy_stack.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>

namespace gpucheck {

extern "C" void gpucheck_call_on_stack(const std::function<void()>* work, void (*call)(const std::function<void()>*),
                                       void* top);

// Unlike swapcontext, this leaves a frame that the unwinder can pass on its way to the code that faulted.
__asm__(R"(
.pushsection .text
.type gpucheck_call_on_stack, @function
gpucheck_call_on_stack:
  .cfi_startproc
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  mov %rdx, %rsp
  call *%rsi
  leave
  .cfi_def_cfa %rsp, 8
  ret
  .cfi_endproc
.popsection
)");

void call_on_roomy_stack(const std::function<void()>& work) {
  constexpr size_t kBytes = 1 << 20;
  void* stack = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (stack == MAP_FAILED) return work();
  // Another signal would find the program's stack for signals free, and overwrite the frames that wait there.
  uint64_t mask = UINT64_MAX;
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, &mask, sizeof mask);
  gpucheck_call_on_stack(
      &work, [](const std::function<void()>* given) { (*given)(); }, static_cast<char*>(stack) + kBytes);
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, nullptr, sizeof mask);
  munmap(stack, kBytes);
}

}  // namespace gpucheck
