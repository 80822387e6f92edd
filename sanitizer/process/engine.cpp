#include "process/engine.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include <fmt/format.h>
#include "engine/base/hook_scope.hpp"
#include "engine/base/host_activity.hpp"
#include "engine/base/real_symbols.hpp"
#include "intercept/libc/fault_handler.hpp"
#include "intercept/libc/heap.hpp"
#include "intercept/nvtx/injection.hpp"
#include "intercept/python/frames.hpp"
#include "process/static_data.hpp"

namespace gpucheck {
namespace {

std::string from_environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

Options read_options() {
  try {
    return parse_options(from_environment("GPUCHECK_OPTIONS"));
  } catch (const OptionError& error) {
    std::fprintf(stderr, "gpucheck: GPUCHECK_OPTIONS: %s\n", error.what());
    _exit(kOwnFailureStatus);
  }
}

// Poison gets saved to files, so the next run must not take it for its own.
uint64_t read_seed() {
  const std::string given = from_environment("GPUCHECK_SEED");
  return given.empty() ? Clock::now().time_since_epoch().count() / 1000 + getpid()
                       : std::strtoull(given.c_str(), nullptr, 10);
}

[[gnu::constructor]] void on_load() {
  const HookScope scope;
  Engine& engine = Engine::get();
  if (const std::string folder = from_environment("GPUCHECK_JOURNAL"); !folder.empty()) {
    close(open((folder + "/loaded").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  }
  if (!is_in_engine(real_dlsym()(RTLD_DEFAULT, "dlsym"))) {
    std::fputs(
        "gpucheck: the engine was loaded after the C library, so it may see no CUDA call. Link it into the executable "
        "itself, or run the program under gpucheck.\n",
        stderr);
  }
  if (auto failure = python::read_frames_for(engine.session().stacks)) engine.note_once_in_use(std::move(*failure));
  if (auto failure = nvtx::take_over(engine.session())) engine.note_once_in_use(std::move(*failure));
  heap::start(engine.options.poison ? std::optional(engine.tags.host) : std::nullopt);
}

}  // namespace

Engine::Engine()
    : options(read_options()),
      tags(tags_for_seed(read_seed())),
      journal(from_environment("GPUCHECK_JOURNAL"), options, Clock::now()),
      watches(options, tags, journal, addresses) {
  pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
  // Registered before main starts, so it runs after every destructor that could still free device memory.
  on_exit(at_exit, nullptr);
}

Engine& Engine::get() {
  static auto* const engine = new Engine;
  return *engine;
}

Engine& Engine::use() {
  session().count(Counter::gpu_calls);
  if (if_in_use() == nullptr && in_use_.exchange(this) == nullptr) {
    install_fault_handler();
    {
      const std::lock_guard lock(session().mutex);
      session().ledger.start(Clock::now());
    }
    // MPI may read device memory behind any call.
    for (const char* rank : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"}) {
      if (std::getenv(rank) != nullptr) host_activity::memory_is_shared = true;
    }
    send_waiting_notes();
  }
  return *this;
}

void Engine::hook_failed(const std::exception& error) noexcept {
  const HookScope scope;
  try {
    get().session().count(Counter::calls_unchecked);
    get().session().reporter.note(fmt::format("A hook failed: {}.", error.what()));
  } catch (const std::exception&) {
    // There is no memory even for the note, but the count needed none.
  }
}

void Engine::note_once_in_use(std::string text) {
  {
    const std::lock_guard lock(session().mutex);
    waiting_notes_.push_back(std::move(text));
  }
  if (if_in_use() != nullptr) send_waiting_notes();
}

void Engine::send_waiting_notes() {
  const std::lock_guard lock(session().mutex);
  for (const std::string& text : std::exchange(waiting_notes_, {})) session().reporter.note(text);
}

int Engine::add_emulated_device(std::string name, int64_t view_offset) {
  journal.device(name);
  const std::lock_guard lock(session().mutex);
  emulated_devices_.emplace_back(std::move(name), view_offset, tags);
  return static_cast<int>(emulated_devices_.size()) - 1;
}

Backend* Engine::emulated_device(int number) {
  const std::lock_guard lock(session().mutex);
  return number >= 0 && static_cast<size_t>(number) < emulated_devices_.size() ? &emulated_devices_[number] : nullptr;
}

// The engine starts no process by fork, so the thread that gets here holds none of these locks.
void Engine::before_fork() {
  Engine& engine = get();
  engine.session().mutex.lock();
  engine.session().stacks.mutex().lock();
  engine.watches.errors.mutex().lock();
  engine.session().reporter.mutex().lock();
  engine.journal.mutex().lock();
}

void Engine::after_fork_in_parent() {
  Engine& engine = get();
  engine.journal.mutex().unlock();
  engine.session().reporter.mutex().unlock();
  engine.watches.errors.mutex().unlock();
  engine.session().stacks.mutex().unlock();
  engine.session().mutex.unlock();
}

void Engine::after_fork_in_child() {
  const HookScope scope;
  after_fork_in_parent();
  Engine& engine = get();
  engine.journal.detach();
  engine.session().reporter.forget();
  engine.session().pending.abandon();
  engine.session().ledger.forget_activity();
  engine.watches.traffic.forget();
  engine.watches.memory.disown_all();
  // CUDA's memory is not inherited, and the child's own mappings may take its addresses.
  engine.watches.memory.release_quarantine([](const Allocation&, const void*) { return true; });
  engine.watches.memory.forget([](const Allocation& buffer) { return buffer.allocator != Allocator::emulated; });
  engine.addresses.set_driver(nullptr);
}

void Engine::at_exit(int status, void* /*argument*/) {
  Engine* engine = if_in_use();
  const HookScope scope;
  if (engine == nullptr || scope.nested()) return;
  hold_faults_of_other_threads();
  Watches& watches = engine->watches;
  engine->addresses.set_driver(nullptr);
  for (Backend& device : engine->emulated_devices_) watches.memory.verify_all({&device, nullptr});
  watches.session.collect();
  watches.errors.program_ends(status);
  // A program that gives up does not tidy up, and its leaks would bury the reason.
  if (status == 0) {
    watches.memory.report_leaks(StaticData());
  } else if (engine->journal.is_open()) {
    watches.session.reporter.note("Leaks were not looked for, since the program failed.");
  }
  if (engine->journal.is_open()) {
    const std::lock_guard lock(watches.session.mutex);
    engine->journal.usage(watches.traffic.usage());
  }
  std::fflush(nullptr);
  if (const int verdict = engine->journal.close(status); verdict != status) _exit(verdict);
}

}  // namespace gpucheck
