// Builds the engine and wires it up, and sees it through fork and exit.
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <deque>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "backend/emulated/emulated_backend.hpp"
#include "engine/base/host_activity.hpp"
#include "engine/base/real_symbols.hpp"
#include "intercept/julia/frames.hpp"
#include "intercept/libc/fault_handler.hpp"
#include "intercept/libc/heap.hpp"
#include "intercept/nvtx/injection.hpp"
#include "intercept/python/frames.hpp"
#include "intercept/the_engine.hpp"
#include "process/process_addresses.hpp"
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

void before_fork();
void after_fork();
void after_fork_in_child();
void at_process_exit(int status, void* /*argument*/);

struct Process {
  static Process& get() {
    static auto* const process = new Process;
    return *process;
  }

  Process() {
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
    // Registered before main starts, so it runs after every destructor that could still free device memory.
    on_exit(at_process_exit, nullptr);
  }

  const Options options = read_options();
  Journal journal{from_environment("GPUCHECK_JOURNAL"), options, Clock::now()};
  ProcessAddresses addresses;
  Engine engine{options, tags_for_seed(read_seed()), journal, addresses};
  Guarded<std::deque<EmulatedBackend>> emulated_devices;
  Guarded<std::vector<std::string>> waiting_notes;
};

// The engine starts no process by fork, so the thread that gets here holds none of these locks.
void before_fork() {
  Process& process = Process::get();
  process.engine.before_fork();
  process.journal.mutex().lock();
  process.emulated_devices.before_fork();
  process.waiting_notes.before_fork();
}

void after_fork() {
  Process& process = Process::get();
  process.waiting_notes.after_fork();
  process.emulated_devices.after_fork();
  process.journal.mutex().unlock();
  process.engine.after_fork();
}

void after_fork_in_child() {
  const HookScope scope;
  after_fork();
  the_journal().detach();
  the_engine().reporter.forget();
  the_engine().lock_free.sleep.needs_catch_up = false;  // that is the parent's to count
  the_engine().tell(Forked{});
  driver_lookup = nullptr;
}

void at_process_exit(int status, void* /*argument*/) {
  Engine* engine = engine_in_use;
  const HookScope scope;
  if (engine == nullptr || scope.nested()) return;
  hold_faults_of_other_threads();

  Journal& journal = the_journal();
  driver_lookup = nullptr;
  for (int number = 0; Backend* device = emulated_device(number); ++number) engine->tell(LastLook{{device}});
  engine->collect();
  engine->tell(ProgramEnds{status, StaticData(), journal.is_open()});
  if (journal.is_open()) journal.usage(engine->tell(UsageWanted{}).usage);

  std::fflush(nullptr);
  if (const int verdict = journal.close(status); verdict != status) _exit(verdict);
}

void send_waiting_notes() {
  for (const std::string& text :
       Process::get().waiting_notes.with([](auto& notes) { return std::exchange(notes, {}); }))
    the_engine().reporter.note(text);
}

[[gnu::constructor]] void on_load() {
  const HookScope scope;
  Engine& engine = the_engine();
  if (const std::string folder = from_environment("GPUCHECK_JOURNAL"); !folder.empty()) {
    close(open((folder + "/loaded").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  }
  if (!is_in_engine(real_dlsym()(RTLD_DEFAULT, "dlsym"))) {
    std::fputs(
        "gpucheck: the engine was loaded after the C library, so it may see no CUDA call. Link it into the executable "
        "itself, or run the program under gpucheck.\n",
        stderr);
  }
  if (auto failure = julia::read_frames_for(engine.stacks)) note_once_in_use(std::move(*failure));
  if (auto failure = python::read_frames_for(engine.stacks)) note_once_in_use(std::move(*failure));
  if (auto failure = nvtx::take_over(engine)) note_once_in_use(std::move(*failure));
  if (const char* test = std::getenv("GPUCHECK_TEST")) set_test(test);
  heap::start(engine.options.poison ? std::optional(engine.tags.host) : std::nullopt);
}

}  // namespace

Engine& the_engine() { return Process::get().engine; }
Journal& the_journal() { return Process::get().journal; }

Engine& use_engine() {
  Engine& engine = the_engine();
  engine.reporter.count(Counter::gpu_calls);
  if (engine_in_use != nullptr || engine_in_use.exchange(&engine) != nullptr) return engine;
  install_fault_handler();
  engine.tell(ProgramBegins{});
  // MPI may read device memory behind any call.
  for (const char* rank : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"}) {
    if (std::getenv(rank) != nullptr) host_activity::memory_is_shared = true;
  }
  send_waiting_notes();
  return engine;
}

void hook_failed(const std::exception& error) noexcept {
  const HookScope scope;
  try {
    the_engine().reporter.count(Counter::calls_unchecked);
    the_engine().reporter.note(fmt::format("A hook failed: {}.", error.what()));
  } catch (const std::exception&) {
    // There is no memory even for the note, but the count needed none.
  }
}

void note_once_in_use(std::string text) {
  Process::get().waiting_notes.with([&](auto& notes) { notes.push_back(std::move(text)); });
  if (engine_in_use != nullptr) send_waiting_notes();
}

int add_emulated_device(std::string name, int64_t view_offset) {
  the_journal().device(name);
  return Process::get().emulated_devices.with([&](auto& devices) {
    devices.emplace_back(std::move(name), view_offset, the_engine().tags);
    return static_cast<int>(devices.size()) - 1;
  });
}

Backend* emulated_device(int number) {
  return Process::get().emulated_devices.with(
      [&](auto& devices) { return static_cast<size_t>(number) < devices.size() ? &devices[number] : nullptr; });
}

}  // namespace gpucheck
