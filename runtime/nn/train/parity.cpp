#include "gpucheck/nn/parity.hpp"

#include <cmath>

#include "gpucheck/copy.hpp"
#include "train/batch.hpp"

namespace gpucheck::nn {
namespace {

// NaN if either side holds one.
double relative_error(const std::vector<float>& reference, const std::vector<float>& values) {
  double difference = 0;
  double norm = 0;
  for (size_t i = 0; i < reference.size(); ++i) {
    difference += std::pow(double{values[i]} - reference[i], 2);
    norm += std::pow(reference[i], 2);
  }
  // The floor keeps a gradient that cancels to 0, such as that of a bias before a softmax, from being all error.
  constexpr double kNoiseFloor = 1e-2;
  return std::sqrt(difference) / std::max(std::sqrt(norm), kNoiseFloor);
}

}  // namespace

std::optional<Mismatch> check_parity(Sequential& model, const Loss& loss, const Dataset& batch, Device other,
                                     double tolerance, Location where) {
  std::deque<std::vector<float>> references;
  const auto remember = [&](const std::string& /*layer*/, const std::string& /*quantity*/, View<float> values) {
    references.push_back(download(values, model.stream(), where));
  };
  std::optional<Mismatch> first;
  const auto compare = [&](const std::string& layer, const std::string& quantity, View<float> values) {
    const double error = relative_error(references.front(), download(values, model.stream(), where));
    if (!first && !(error <= tolerance)) first = Mismatch{layer, quantity, error};
    // Or a rounding difference could flip a later ReLU or pool, and that layer would be blamed.
    upload(values, references.front(), model.stream(), where);
    references.pop_front();
  };
  const auto run = [&](const detail::Probe& probe) {
    detail::run_as_one_batch(model.network(), loss, batch.to(model.stream(), where), probe, where);
  };

  const Stream home = model.stream();
  const Sequential::Precision precision = model.network().precision();
  const auto restore = [&] {
    model.set_precision(precision);
    model.to(home, where);
  };
  // Two devices need not round alike.
  model.set_precision(Sequential::Precision::fp32);
  try {
    run(remember);
    model.to(other, where);
    run(compare);
  } catch (...) {
    restore();
    throw;
  }
  restore();
  return first;
}

}  // namespace gpucheck::nn
