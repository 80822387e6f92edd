// The interface of a loss, and the built-in ones.
#pragma once

#include "gpucheck/nn/dataset.hpp"

namespace gpucheck::nn {

struct LossPass {
  const Stream& stream;
  size_t batch;
  View<const float> output;
  const Tensor& targets;  // the batch is its first `batch` rows
  View<float> losses;     // one for each sample
  View<float> gradient;   // of the mean of the losses, by the output
  View<float> hits;       // 1 for a sample classified rightly, else 0; empty unless classifies()
};

class Loss {
 public:
  virtual ~Loss() = default;

  // Throws Error unless the targets suit a model whose output for one sample has this shape.
  virtual void check(const Shape& output, const Dataset& data) const = 0;
  // Queues work that writes the losses, the gradient and the hits in full.
  virtual void compute(const LossPass& pass) const = 0;
  virtual bool classifies() const { return false; }
};

// Takes raw scores, and one int32 label for each sample.
class SoftmaxCrossEntropy final : public Loss {
 public:
  void check(const Shape& output, const Dataset& data) const override;
  void compute(const LossPass& pass) const override;
  bool classifies() const override { return true; }
};

// Takes float32 targets of the output's shape.
class MeanSquaredError final : public Loss {
 public:
  void check(const Shape& output, const Dataset& data) const override;
  void compute(const LossPass& pass) const override;
};

// The cross-entropy of softmax(scores) against softmax(relevance), over the documents of one list. A sample is a list:
// the output is [documents, 1] or [documents], and the target is [documents]. Negative relevance marks padding.
class ListNet final : public Loss {
 public:
  void check(const Shape& output, const Dataset& data) const override;
  void compute(const LossPass& pass) const override;
};

}  // namespace gpucheck::nn
