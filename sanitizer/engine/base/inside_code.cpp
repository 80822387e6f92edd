#include "engine/base/inside_code.hpp"

#include <algorithm>
#include <optional>

#include "engine/base/instruction.hpp"

namespace gpucheck::cubin {
namespace {

constexpr int64_t kStep = Instruction::kBytes;
// How far a loaded word is followed, in instructions, and through how many results.
constexpr int64_t kUseReach = 96;
constexpr int kUseDepth = 2;
constexpr int64_t kLongestSpin = 48;

bool reduces_whole_warp(std::string_view code, int64_t from) {
  for (int64_t at = from; at <= std::min(std::ssize(code) - kStep, from + kUseReach * kStep); at += kStep) {
    const Instruction instruction(&code[at]);
    if (instruction.may_shuffle_halves()) return true;
    if (instruction.leaves_straight_code() || instruction.is_barrier()) break;
  }
  return false;
}

// As in `i < count && tile[i] > most`, where the comparison may decide nothing.
bool is_part_of_condition(std::string_view code, int64_t from) {
  constexpr int64_t kReach = 8;
  const Instruction comparison(&code[from]);
  if (comparison.joins_a_predicate()) return true;
  for (int64_t at = from + kStep; at <= std::min(std::ssize(code) - kStep, from + kReach * kStep); at += kStep) {
    const Instruction next(&code[at]);
    if (next.completes(comparison.verdict())) return is_part_of_condition(code, at);
    if (next.joins(comparison.verdict())) return true;
    if (next.leaves_straight_code() || (next.compares() && next.verdict() == comparison.verdict())) break;
  }
  return false;
}

// Empty if nothing reads the register before the code branches. `guard` is the load's own predicate.
std::optional<Use> use_of(std::string_view code, int64_t from, uint32_t value, uint32_t guard, int depth) {
  std::optional<Use> most;
  const auto note = [&](Use use) { most = std::max(most.value_or(use), use); };
  const int64_t end = std::min(std::ssize(code) - kStep, from + kUseReach * kStep);
  for (int64_t at = from + kStep; at <= end && most != Use::computed; at += kStep) {
    const Instruction instruction(&code[at]);
    if (instruction.leaves_straight_code()) break;
    const bool is_certain = instruction.guard() == Instruction::kAlways || instruction.guard() == guard;
    if (instruction.stored_register() == value) {
      note(is_certain ? Use::moved : Use::stored_if);
    } else if (!instruction.reads(value)) {
      // It may still overwrite it.
    } else if (instruction.shuffles() && !reduces_whole_warp(code, at)) {
      // In a scan, or a reduction of a few lanes, the others may hold anything.
      return Use::stored_if;
    } else if (!is_certain || instruction.selects()) {
      note(Use::selected);
    } else if (instruction.compares() && is_part_of_condition(code, at)) {
      note(Use::stored_if);
    } else if (depth == 0 || !instruction.result() || instruction.is_access()) {
      note(Use::computed);
    } else {
      const Use otherwise = instruction.moves() ? Use::moved : Use::computed;
      const Use next = use_of(code, at, *instruction.result(), guard, depth - 1).value_or(otherwise);
      note(next == Use::selected || instruction.moves() ? next : Use::computed);
    }
    if (instruction.result() != value) continue;
    if (!is_certain && guard != Instruction::kAlways) continue;
    if (!is_certain) note(Use::selected);
    break;
  }
  return most;
}

// A loop that keeps looking at one place in shared memory, and stores nothing.
bool is_spin(std::string_view code, int64_t first, int64_t last) {
  std::vector<Instruction> loop;
  for (int64_t at = first; at < last; at += kStep) loop.emplace_back(&code[at]);
  const auto has = [&](auto is_wanted) { return std::ranges::any_of(loop, is_wanted); };
  if (has(&Instruction::is_barrier) || has([](const Instruction& each) { return each.stored_register().has_value(); }))
    return false;
  // The loop that stands for an atomic of a type which the hardware lacks.
  if (has(&Instruction::retries_shared_atomic)) return false;
  return has([&](const Instruction& look) {
    return look.looks_at_shared() && !(look.has_uniform_address() && has(&Instruction::is_uniform)) &&
           !has([&](const Instruction& each) { return each.result() == look.address_register(); });
  });
}

}  // namespace

std::vector<std::pair<uint64_t, Uses>> idle_loads_in(std::string_view code) {
  std::vector<std::pair<uint64_t, Uses>> loads;
  for (int64_t at = 0; at + kStep <= std::ssize(code); at += kStep) {
    const Instruction load(&code[at]);
    Uses uses = kAllComputed;
    if (load.is_blind_shared_exchange()) uses.fill(Use::selected);
    for (uint32_t word = 0; load.may_load_shared() && load.result() && word < uses.size(); ++word) {
      uses[word] = use_of(code, at, *load.result() + word % load.words(), load.guard(), kUseDepth).value_or(Use::moved);
      // Under a predicate, it was not loaded on a guess.
      if (load.guard() != Instruction::kAlways) uses[word] = std::max(uses[word], Use::stored_if);
    }
    if (uses != kAllComputed) loads.emplace_back(at, uses);
  }
  return loads;
}

SyncSigns::SyncSigns(std::string_view code, unsigned architecture) {
  for (int64_t at = 0; at + kStep <= std::ssize(code); at += kStep) {
    const Instruction instruction(&code[at]);
    has_other_engines |= instruction.starts_other_engine();
    calls |= instruction.calls_function();
    fences_block |= instruction.fences_block();
    fences_device |= instruction.fences_device();
    has_atomics |= instruction.is_shared_atomic();
    arrives |= instruction.only_arrives();
    const int64_t back = -instruction.branch_distance(architecture);
    spins |= back > 0 && back <= std::min(at, kLongestSpin * kStep) && is_spin(code, at - back, at);
  }
}

void SyncSigns::add(const SyncSigns& other) {
  has_other_engines |= other.has_other_engines;
  spins |= other.spins;
  fences_block |= other.fences_block;
  fences_device |= other.fences_device;
  has_atomics |= other.has_atomics;
  arrives |= other.arrives;
}

}  // namespace gpucheck::cubin
