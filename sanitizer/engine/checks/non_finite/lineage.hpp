// Where the NaNs and infinities of an array come from.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/findings/finding.hpp"
#include "engine/probes/census.hpp"

namespace gpucheck {

// How far the program had come.
struct Moment : ModelPlace {
  static Moment now(uint64_t launch);
};

// A line of the program, as one of the modules that share it runs it.
struct ModelLine {
  bool is_same(const ModelLine& other) const {
    return module == other.module && users_line(*stack) == users_line(*other.stack);
  }

  const Stack* stack = nullptr;
  const ModulePath* module = nullptr;
};

// Work that wrote an array.
struct Deed {
  enum class Kind { unseen, computation, upload, copy, memset };

  // It sets or moves values as it is told to, and does no arithmetic.
  bool only_places_values() const;
  bool has_in_name(std::initializer_list<std::string_view> words) const;
  ModelLine line() const { return {stack, moment.module}; }

  Kind kind = Kind::unseen;
  const Stack* stack = nullptr;
  Moment moment;
  std::string name;
  ModelLine forward_at;  // in a backward pass, what made the array of the forward pass that it goes back to
};

// The first array that held some NaNs, or some infinities.
struct Birth {
  // An array that has nothing else from the start is a placeholder, or a function's answer for an empty input.
  bool looks_unmeant() const { return census.nans + census.infinities < census.elements || was_long_finite; }
  bool is_masked_softmax() const;
  // For a NaN: the overflow that it came of, or else itself. A mask's infinities are meant, and are not to blame.
  const Birth& cause() const;

  std::shared_ptr<const Deed> deed;
  BufferFacts buffer;
  std::weak_ptr<const Allocation> holder;  // of those facts
  const Stack* allocated_at = nullptr;
  Census census;
  std::shared_ptr<const Birth> infinity;          // that a NaN came of
  std::shared_ptr<const Birth> overflow_in_step;  // for one that came of none: an earlier sign that all has diverged
  bool is_certain = false;                        // all its inputs were examined
  bool is_of_poison = false;
  bool was_long_finite = false;
  mutable bool is_reported = false;
};

// The contents of one buffer, between two writes.
struct Version {
  struct Stop {
    ModelLine line;
    Census census;
  };

  struct Input {
    std::shared_ptr<const Version> version;  // null if nothing is known
    bool is_read = true;                     // and not only written over, perhaps in part
    bool is_same_buffer = false;
    bool is_unwritten = false;
  };

  // Call it with the answer. The inputs have had theirs by then, if they ever will.
  void resolve(const Census& answer, std::span<const Input> inputs, const Birth& blank);

  // It has been updated in place, and stayed finite, over several steps.
  bool is_weights() const { return steps_survived >= 2; }
  // Its NaN has left the line or the module in which the trouble began. Under a trainer, all of a model is one line.
  bool has_spread() const;

  std::shared_ptr<const Deed> deed;
  uint64_t epoch = 0;
  std::optional<DataType> examined_as;
  bool has_guessed_type = false;  // so it can only pass a NaN on
  std::optional<Census> census;
  std::shared_ptr<const Birth> nan;
  std::shared_ptr<const Birth> infinity;
  std::vector<Stop> path;  // one for each line, from the birth on
  uint32_t turns = 0;      // of the NaN, into a backward pass or out of one
  uint32_t steps_survived = 0;

 private:
  void inherit(const Version& parent);
};

}  // namespace gpucheck
