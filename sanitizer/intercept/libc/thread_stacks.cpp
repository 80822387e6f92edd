#include "intercept/libc/thread_stacks.hpp"

#include <link.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <filesystem>
#include <thread>

#include "engine/base/stacks.hpp"

namespace gpucheck {
namespace {

constexpr size_t kDepth = 96;
constexpr int kRequestMark = 0x67706368;

struct Offer {
  std::atomic<pid_t> thread;
  size_t depth;
  std::array<Address, kDepth> stack;
};

constinit std::array<Offer, 256> offers{};
constinit std::atomic<size_t> offer_count{0};

size_t unwind_from(const ucontext_t& context, std::span<Address> stack) {
  const auto interrupted = static_cast<Address>(context.uc_mcontext.gregs[REG_RIP]);
  const auto all = stack.first(unwind(stack));
  const auto start = std::ranges::find(all, interrupted);
  const size_t depth = start == all.end() ? 1 : std::copy(start, all.end(), stack.begin()) - stack.begin();
  stack[0] = interrupted + 1;
  return depth;
}

std::vector<Address> offered_by(pid_t thread) {
  for (const Offer& offer : offers) {
    if (offer.thread == thread) return {offer.stack.begin(), offer.stack.begin() + offer.depth};
  }
  return {};
}

std::vector<Address> ask(pid_t thread) {
  siginfo_t request{};
  request.si_signo = SIGSEGV;
  request.si_code = SI_QUEUE;
  request.si_pid = getpid();
  request.si_value.sival_int = kRequestMark;
  if (offered_by(thread).empty()) syscall(SYS_rt_tgsigqueueinfo, getpid(), thread, SIGSEGV, &request);
  for (int tries = 0; tries < (thread == getpid() ? 500 : 10) && offered_by(thread).empty(); ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return offered_by(thread);
}

}  // namespace

void offer_stack(const ucontext_t& context) {
  const size_t index = offer_count++;
  if (index >= offers.size()) return;
  offers[index].depth = unwind_from(context, offers[index].stack);
  offers[index].thread = gettid();
}

std::vector<Address> interrupted_stack(const ucontext_t& context) {
  std::vector<Address> stack(kDepth);
  stack.resize(unwind_from(context, stack));
  return stack;
}

bool reaches_executable(const std::vector<Address>& stack) {
  Dl_info executable{};
  dladdr(pointer_to(getauxval(AT_ENTRY)), &executable);
  return std::ranges::any_of(stack, [&](Address address) {
    Dl_info module{};
    return dladdr(pointer_to(address), &module) != 0 && module.dli_fbase == executable.dli_fbase;
  });
}

std::vector<Address> stack_of_waiting_thread() {
  std::vector<pid_t> threads{getpid()};
  std::error_code error;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task", error)) {
    threads.push_back(std::stoi(task.path().filename()));
  }
  for (const pid_t thread : threads) {
    if (thread == gettid()) continue;
    if (std::vector<Address> stack = ask(thread); reaches_executable(stack)) return stack;
  }
  return {};
}

bool is_stack_request(const siginfo_t& signal) {
  return signal.si_code == SI_QUEUE && signal.si_pid == getpid() && signal.si_value.sival_int == kRequestMark;
}

}  // namespace gpucheck
