// The one engine of this process. Only hooks look it up; everything else is handed what it uses.
#pragma once

#include <atomic>
#include <deque>

#include <exception>
#include "backend/emulated/emulated_backend.hpp"
#include "engine/findings/journal.hpp"
#include "engine/policy/watches.hpp"
#include "process/process_addresses.hpp"

namespace gpucheck {

class Engine {
 public:
  // It is never destroyed, since hooks run until the process is gone.
  static Engine& get();
  // Null until the program has used a device.
  static Engine* if_in_use() { return in_use_.load(std::memory_order_acquire); }

  // Counts a call to a device, and on the first one starts to watch the host's accesses.
  Engine& use();

  // A note for the summary that waits for the first use of a device, since a program with none is to hear nothing.
  void note_once_in_use(std::string text);

  // Counts a call whose checks were lost to an exception, which must not reach the program.
  static void hook_failed(const std::exception& error) noexcept;

  template <class Action>
  static void shielded(Action action) {
    try {
      action();
    } catch (const std::exception& error) {
      hook_failed(error);
    }
  }

  Session& session() { return watches.session; }

  int add_emulated_device(std::string name, int64_t view_offset);
  Backend* emulated_device(int number);

  const Options options;
  const Tags tags;
  Journal journal;
  ProcessAddresses addresses{*this};
  Watches watches;

 private:
  Engine();
  void send_waiting_notes();
  static void before_fork();
  static void after_fork_in_parent();
  static void after_fork_in_child();
  static void at_exit(int status, void* /*argument*/);

  static inline std::atomic<Engine*> in_use_{nullptr};
  std::deque<EmulatedBackend> emulated_devices_;
  std::vector<std::string> waiting_notes_;
};

}  // namespace gpucheck
