// What a kernel's machine code says about its shared memory, and about how its threads wait for each other.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace gpucheck::cubin {

// What becomes of a loaded word. The compiler loads ahead what a condition may not want, and selects afterwards.
enum class Use : uint8_t { selected, stored_if, moved, computed };

// By the word's place among four aligned ones.
using Uses = std::array<Use, 4>;
inline constexpr Uses kAllComputed = {Use::computed, Use::computed, Use::computed, Use::computed};

// The loads of one function that are not all computed with, by their offsets.
std::vector<std::pair<uint64_t, Uses>> idle_loads_in(std::string_view code);

// Of one function, or of several together.
struct SyncSigns {
  SyncSigns() = default;
  SyncSigns(std::string_view code, unsigned architecture);
  void add(const SyncSigns& other);

  // Whether threads may be waiting for each other through flags or locks in memory, which no patch can tell from a
  // race.
  bool may_signal(bool polls_global_memory) const {
    return spins || fences_block || (fences_device && (has_atomics || polls_global_memory));
  }

  bool has_other_engines = false;  // than the block's own threads, that use its shared memory
  bool calls = false;
  bool spins = false;
  bool fences_block = false;
  bool fences_device = false;
  bool has_atomics = false;
  bool arrives = false;
};

struct SharedArray {
  std::string name;
  uint32_t begin;
  uint32_t end;
};

struct Inside {
  bool is_modelled = false;
  bool may_signal = false;
  bool arrives = false;  // at a named barrier, without waiting there
  uint32_t begin = 0;    // the offsets of its static shared memory, which the dynamic follows
  uint32_t end = 0;
  bool has_callees = false;         // whose code lies apart from its own
  std::vector<SharedArray> arrays;  // in order; only code that was built with -G lists them
};

}  // namespace gpucheck::cubin
