#include "train/batch.hpp"

#include <fmt/core.h>

#include "core/activity.hpp"
#include "core/nan_watch.hpp"
#include "core/shapes.hpp"
#include "gpucheck/copy.hpp"
#include "gpucheck/nn/deep/losses.hpp"

namespace gpucheck::nn::detail {
namespace {

Tensor rows_like(const Tensor& all, size_t count, const Stream& stream, Location where) {
  return Tensor::uninitialized(batch_of(count, sample_of(all.shape())), all.type(), stream, where);
}

void copy_rows(Tensor& to, const Tensor& from, size_t first, size_t count, const Stream& stream) {
  const size_t row = from.bytes().size() / from.shape()[0];
  copy(to.bytes().first(count * row), from.bytes().subview(first * row, count * row), stream);
}

}  // namespace

void require_trainable(const Network& network, const Loss& loss, const Dataset& data, Location where, bool streamed) {
  if (!streamed) {
    network.require_inputs(data.inputs(), data.name(), where);
  } else if (data.inputs().device()) {
    throw Error(fmt::format("stream_from_host is set, but {} is on {}. Leave it on the host, or turn the option off.",
                            data.name(), data.inputs().place()),
                where);
  } else {
    network.require_samples(data.inputs(), data.name(), where);
  }
  try {
    loss.check(network.output_shape(), data);
  } catch (const Error& error) {
    throw Error(error.what(), where);
  }
}

Batch::Batch(const Loss& loss, const Dataset& data, size_t capacity, const Stream& stream, Location where)
    : loss_(loss),
      stream_(stream),
      inputs_(rows_like(data.inputs(), capacity, stream, where)),
      targets_(rows_like(data.targets(), capacity, stream, where)),
      losses_(Buffer<float>::uninitialized(capacity, stream, where)),
      hits_(Buffer<float>::uninitialized(loss.classifies() ? capacity : 0, stream, where)),
      totals_(Buffer<double>::zeros(ops::kTotalFields, stream, where)) {
  inputs_.set_name("batch.inputs");
  targets_.set_name("batch.targets");
  losses_.set_name("loss.losses");
  hits_.set_name("loss.hits");
  totals_.set_name("loss.totals");
}

void Batch::load(const Dataset& data, size_t first, size_t count) {
  copy_rows(inputs_, data.inputs(), first, count, stream_);
  copy_rows(targets_, data.targets(), first, count, stream_);
}

void Batch::score(Network& network, size_t count, bool training) {
  const View<const float> output = network.forward(inputs_, 0, count, training);
  const Activity activity(network, "loss");
  loss_.compute({stream_, count, output, targets_, losses(count), network.output_gradient(count), hits(count)});
  if (!network.is_probed()) return;
  network.show("output", losses(count));
  network.show("input gradient", network.output_gradient(count));
}

ops::Scored Batch::scored(size_t count) {
  const bool by_position = dynamic_cast<const SequenceCrossEntropy*>(&loss_) != nullptr;
  return {losses(count), hits(count), by_position ? targets_.rows<int32_t>(0, count) : View<int32_t>()};
}

Metrics Batch::take_metrics(size_t samples, Location where) {
  const std::vector<double> sums = download(totals_, stream_, where);
  fill(totals_, 0.0, stream_, where);
  if (samples == 0) return {};
  const auto mean = [&](ops::TotalField field) { return sums[field] / std::max(sums[ops::kCounted], 1.0); };
  return {samples, mean(ops::kLossSum), loss_.classifies() ? std::optional(mean(ops::kHitSum)) : std::nullopt};
}

Metrics run_as_one_batch(Network& network, const Loss& loss, const Dataset& data, const Probe& probe, Location where) {
  require_trainable(network, loss, data, where);
  const size_t count = data.size();
  network.reserve(count, where);
  Batch batch(loss, data, count, network.stream(), where);
  const auto watch = NanWatch::start(network, where);
  batch.load(data, 0, count);
  std::vector<Tensor> states;
  for (const LayerState& state : network.layer_states()) states.push_back(state.value.to(network.stream(), where));
  const auto put_back = [&] {
    network.probe = nullptr;
    for (size_t i = 0; i < states.size(); ++i) {
      copy(network.layer_states()[i].value.bytes(), states[i].bytes(), network.stream(), where);
    }
  };
  network.probe = probe;
  try {
    batch.score(network, count, true);
    network.backward(count);
  } catch (...) {
    put_back();
    throw;
  }
  put_back();
  ops::add_metrics(batch.totals(), batch.scored(count), network.stream());
  return batch.take_metrics(count, where);
}

}  // namespace gpucheck::nn::detail
