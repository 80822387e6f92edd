// The little that the engine knows of NVIDIA's machine code. The tests hold it to the compiler, from Turing to
// Blackwell.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>

namespace gpucheck::cubin {

class Instruction {
 public:
  static constexpr int kBytes = 16;
  static constexpr uint32_t kAlways = 7;  // the guard of an instruction with no predicate
  static constexpr uint32_t kStackPointer = 1;

  static bool is_known(unsigned architecture) { return architecture >= 75 && architecture <= 121; }

  explicit Instruction(const char* code) {
    std::memcpy(&low_, code, sizeof low_);
    std::memcpy(&high_, code + sizeof low_, sizeof high_);
  }

  bool is_blind_exchange() const { return is(kGlobalAtomic, kGenericAtomic) && exchanges() && drops_result(); }
  bool is_blind_shared_exchange() const { return is(kSharedAtomic, kGenericAtomic) && exchanges() && drops_result(); }

  // Whether it can bring a thread news of another block: a load past the first cache, the result of an atomic, or a
  // fence that reaches beyond the block, which empties that cache.
  bool polls(unsigned architecture) const {
    constexpr uint64_t kPlain = 0, kConstant = 4;
    const uint64_t order = high_ >> 13 & 0xF;
    if (is(kGlobalLoad, kGenericLoad)) return architecture < 80 ? order >= 8 : order != kPlain && order != kConstant;
    if (is(kFence)) return (high_ >> 12 & 7) != 0;
    return is(kGlobalAtomic, kGenericAtomic, kGlobalSwap, kGenericSwap, kGlobalFloatAtomic, kGenericFloatAtomic) &&
           !drops_result();
  }

  // A volatile store, or an atomic or a fence with the scope of the whole system.
  bool signals_host(unsigned architecture) const {
    constexpr uint64_t kSystemFence = 3;
    if (is(kFence)) return (high_ >> 12 & 7) == kSystemFence;
    return (high_ >> 13 & 0xF) == (architecture < 80 ? 0xB : 0xA) &&
           is(kGlobalStore, kGenericStore, kReduction, kFloatReduction, kGlobalAtomic, kGenericAtomic, kGlobalSwap,
              kGenericSwap, kGlobalFloatAtomic, kGenericFloatAtomic);
  }

  // A fence beyond the block ends in this, and so does a load or an atomic that acquires.
  bool empties_cache() const { return is(kCacheControl); }
  bool may_touch_global() const { return is(kGlobalLoad, kGenericLoad, kGlobalStore, kGenericStore); }

  bool takes_over_a_block() const { return is(kNextWork); }
  bool calls_function() const { return is(kAbsoluteCall); }
  bool calls_subroutine() const { return is(kRelativeCall); }
  bool jumps_anywhere() const { return is(kIndirectBranch, kUniformIndirectBranch, kJump, kIndirectJump); }

  // In bytes from this instruction. 0 if it is no branch.
  int64_t branch_distance(unsigned architecture) const {
    if (!is(kBranch, kRelativeCall)) return 0;
    const int64_t words = static_cast<int64_t>(low_) >> 34;
    return kBytes + 4 * (architecture < 90 ? words : words * 256 + static_cast<int64_t>(low_ >> 16 & 0xFF));
  }

  bool is_barrier() const { return is(kBarrier); }
  bool only_arrives() const { return is_barrier() && (high_ >> 13 & 3) == 1; }
  bool fences_block() const { return is(kFence) && (high_ >> 12 & 7) == 0; }
  // Not the wider fence with which -G ends every kernel.
  bool fences_device() const { return is(kFence) && (high_ >> 12 & 6) == 2; }
  bool is_shared_atomic() const { return is(kSharedAtomic, kSharedSwap); }
  bool retries_shared_atomic() const { return is(kSharedSwap) && (high_ >> 23 & 1) != 0; }
  bool looks_at_shared() const { return is(kSharedLoad) || (is_shared_atomic() && !drops_result()); }
  bool may_load_shared() const { return is(kSharedLoad, kGenericLoad); }
  bool starts_other_engine() const {
    return is(kTileLoad, kTileStore, kTileReduction, kBulkCopy, kBulkReduction, kAsyncStore, kAsyncReduction,
              kWarpgroup, kClusterBarrier, kNextWork, kBulkZeros, kTensorCoreBarrier);
  }

  // Its address may be in global, shared or local memory.
  bool is_generic_access() const {
    return is(kGenericLoad, kGenericStore, kGenericAtomic, kGenericSwap, kGenericFloatAtomic);
  }
  bool is_local_access() const { return is(kLocalLoad, kLocalStore); }
  // Empty unless it always adds a negative number, and nothing else, to its first operand.
  std::optional<uint32_t> subtracted_constant() const {
    const auto constant = static_cast<int32_t>(low_ >> 32);
    const bool adds = (is(kAddThree) && third() == kZero) || is(kAdd, kVectorAdd);
    return adds && (low_ >> 9 & 7) == 4 && guard() == kAlways && constant < 0 ? std::optional(0U - constant)
                                                                              : std::nullopt;
  }

  // The rest is enough to follow a loaded register for a few steps.
  uint32_t guard() const { return low_ >> 12 & 0xF; }
  uint32_t words() const { return (high_ >> 9 & 7) == 6 ? 4 : (high_ >> 9 & 7) == 5 ? 2 : 1; }
  uint32_t address_register() const { return first(); }
  bool has_uniform_address() const { return (high_ >> 27 & 1) != 0; }
  bool is_uniform() const { return (opcode() >= 0x080 && opcode() < 0x100) || is(kSpecialToUniform); }
  bool is_access() const { return opcode() >= kGenericLoad && opcode() <= kAsyncCopy && !is(kShuffle); }
  bool compares() const { return is(kFloatCompare, kCompare, kDoubleCompare, kHalfCompare); }
  // For a comparison: the predicate that it sets, and whether it joins another with that.
  uint32_t verdict() const { return high_ >> 17 & 7; }
  bool joins_a_predicate() const { return !joins(kAlways); }
  bool joins(uint32_t predicate) const {
    const bool has_two_conditions = compares() || is(kPredicateLogic) || (selects() && guard() != kAlways);
    return (has_two_conditions && (high_ >> 23 & 7) == predicate) ||
           (is(kPredicateLogic) && ((high_ >> 13 & 7) == predicate || (high_ >> 4 & 7) == predicate));
  }
  // It compares the upper halves of two 64-bit numbers, and has this verdict on the lower.
  bool completes(uint32_t predicate) const {
    return is(kCompare) && (high_ >> 8 & 1) != 0 && (high_ >> 4 & 7) == predicate;
  }
  bool shuffles() const { return is(kShuffle); }
  // Down or across by 16 lanes, or by a distance in a register: a step of a reduction over the whole warp.
  bool may_shuffle_halves() const {
    return shuffles() && (low_ >> 58 & 3) >= 2 && ((low_ >> 9 & 7) < 4 || (low_ >> 53 & 0x1F) == 16);
  }
  // To a slower copy of the code that follows, for a warp whose lanes have parted.
  bool branches_if_diverged() const { return is(kBranch) && (low_ >> 32 & 3) == 2; }
  bool selects() const { return is(kSelect, kFloatSelect); }
  bool moves() const { return is(kMove) || (is(kMultiplyAdd) && first() == kZero); }
  bool leaves_straight_code() const {
    return (is(kBranch, kExit, kReturn, kAbsoluteCall, kRelativeCall) && !branches_if_diverged()) || jumps_anywhere();
  }
  std::optional<uint32_t> stored_register() const {
    return is(kGenericStore, kGlobalStore, kLocalStore, kSharedStore) ? std::optional(second()) : std::nullopt;
  }
  std::optional<uint32_t> result() const {
    const bool has_none =
        drops_result() || is_uniform() || is_control() || stored_register() || compares() || is(kAsyncCopy, kReduction);
    return has_none ? std::nullopt : std::optional<uint32_t>(low_ >> 16 & 0xFF);
  }
  // An operand that an instruction lacks looks like register 0, so for that one only the plainest count.
  bool reads(uint32_t value) const {
    if (is_uniform() || is_control()) return false;
    const bool has_second = (low_ >> 9 & 7) == 1 && !is_access();
    const bool has_third = opcode() < 0x080;
    if (value != 0) return first() == value || (has_second && second() == value) || (has_third && third() == value);
    if (shuffles()) return first() == 0;
    if (is(kMove)) return has_second && second() == 0;
    return has_third && opcode() >= kSelect &&
           (first() == 0 || (has_second && second() == 0) || (is(kFloatMultiplyAdd, kMultiplyAdd) && third() == 0));
  }

 private:
  static constexpr uint32_t kZero = 0xFF;

  enum Opcode : uint16_t {
    kMove = 0x002,
    kSelect = 0x007,
    kFloatSelect = 0x008,
    kFloatCompare = 0x00B,
    kCompare = 0x00C,
    kAddThree = 0x010,
    kPredicateLogic = 0x01C,
    kFloatMultiplyAdd = 0x023,
    kMultiplyAdd = 0x024,
    kDoubleCompare = 0x02A,
    kHalfCompare = 0x034,
    kAdd = 0x035,
    kVectorAdd = 0x036,
    kNothing = 0x118,
    kAwaitCopies = 0x11A,
    kBarrier = 0x11D,
    kAbsoluteCall = 0x143,
    kRelativeCall = 0x144,
    kBranch = 0x147,
    kIndirectBranch = 0x149,
    kJump = 0x14A,
    kIndirectJump = 0x14C,
    kExit = 0x14D,
    kReturn = 0x150,
    kUniformIndirectBranch = 0x158,
    kGenericLoad = 0x180,
    kGlobalLoad = 0x181,
    kLocalLoad = 0x183,
    kSharedLoad = 0x184,
    kGenericStore = 0x185,
    kGlobalStore = 0x186,
    kLocalStore = 0x187,
    kSharedStore = 0x188,
    kShuffle = 0x189,
    kGenericAtomic = 0x18A,
    kGenericSwap = 0x18B,
    kSharedAtomic = 0x18C,
    kSharedSwap = 0x18D,
    kReduction = 0x18E,
    kCacheControl = 0x18F,
    kFence = 0x192,
    kGenericFloatAtomic = 0x1A2,
    kGlobalFloatAtomic = 0x1A3,
    kFloatReduction = 0x1A6,
    kGlobalAtomic = 0x1A8,
    kGlobalSwap = 0x1A9,
    kAsyncCopy = 0x1AE,
    kTileLoad = 0x1B4,
    kTileStore = 0x1B5,
    kTileReduction = 0x1B6,
    kBulkCopy = 0x1BA,
    kBulkReduction = 0x1BB,
    kAsyncStore = 0x1BD,
    kAsyncReduction = 0x1BE,
    kSpecialToUniform = 0x1C3,
    kWarpgroup = 0x1C5,
    kClusterBarrier = 0x1C7,
    kNextWork = 0x1CA,
    kBulkZeros = 0x1CB,
    kTensorCoreBarrier = 0x1E9,
  };

  uint32_t opcode() const { return low_ & 0x1FF; }
  bool is(auto... opcodes) const { return ((opcode() == opcodes) || ...); }
  bool is_control() const {
    return (opcode() >= 0x140 && opcode() < 0x160) || is(kPredicateLogic, kNothing, kAwaitCopies, kBarrier, kFence);
  }
  bool drops_result() const { return (low_ >> 16 & 0xFF) == kZero; }
  bool exchanges() const { return (high_ >> 23 & 0xF) == 8; }
  uint32_t first() const { return low_ >> 24 & 0xFF; }
  uint32_t second() const { return low_ >> 32 & 0xFF; }
  uint32_t third() const { return high_ & 0xFF; }

  uint64_t low_ = 0;
  uint64_t high_ = 0;
};

}  // namespace gpucheck::cubin
