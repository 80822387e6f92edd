// Runs a model over a data set without changing its weights.
#include "core/nan_watch.hpp"
#include "gpucheck/profile_range.hpp"
#include "ops/ops.hpp"
#include "train/batch.hpp"
#include "train/progress_line.hpp"

namespace gpucheck::nn {

Metrics evaluate(Sequential& model, const Loss& loss, const Dataset& data, Location where) {
  detail::Network& network = model.network();
  detail::require_trainable(network, loss, data, where);
  const ProfileRange range("evaluate");
  const size_t most = network.reserve_for_inference(data.size(), where);
  detail::Batch batch(loss, data, most, network.stream(), where);
  const auto watch = detail::NanWatch::start(network, where);
  detail::ProgressLine line("evaluating");
  for (size_t first = 0; first < data.size(); first += most) {
    const size_t count = std::min(most, data.size() - first);
    batch.load(data, first, count);
    batch.score(network, count, false);
    ops::add_metrics(batch.totals(), batch.scored(count), network.stream());
    line.show(first + count, data.size());
  }
  return batch.take_metrics(data.size(), where);
}

Metrics compute_gradients(Sequential& model, const Loss& loss, const Dataset& data, Location where) {
  return detail::run_as_one_batch(model.network(), loss, data, {}, where);
}

}  // namespace gpucheck::nn
