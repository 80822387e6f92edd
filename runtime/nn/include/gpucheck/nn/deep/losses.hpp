// Losses for yes-or-no answers and for sequences. Both take raw scores.
#pragma once

#include "gpucheck/nn/loss.hpp"

namespace gpucheck::nn {

// Takes float32 targets from 0 to 1, of the output's shape. Accuracy is the share of outputs on their target's side.
class BinaryCrossEntropy final : public Loss {
 public:
  void check(const Shape& output, const Dataset& data) const override;
  void compute(const LossPass& pass) const override;
  bool classifies() const override { return true; }
};

// The output is [steps, classes], and the target [steps] int32 labels. A position with a negative label is ignored,
// and loss and accuracy are means over the others.
class SequenceCrossEntropy final : public Loss {
 public:
  void check(const Shape& output, const Dataset& data) const override;
  void compute(const LossPass& pass) const override;
  bool classifies() const override { return true; }
};

}  // namespace gpucheck::nn
