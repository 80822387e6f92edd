#include "train/host_feed.hpp"

#include <cstring>

#include "core/random.hpp"
#include "gpucheck/copy.hpp"

namespace gpucheck::nn::detail {

HostFeed::HostFeed(Batch& batch, Stream compute, Location where)
    : compute_(std::move(compute)),
      transfers_(compute_.device()),
      landing_(Buffer<std::byte>::uninitialized(batch.inputs().bytes().size() + batch.targets().bytes().size(),
                                                transfers_, where)),
      pinned_(landing_.size(), compute_.device(), where) {
  landing_.set_name("batch.landing");
}

HostFeed::~HostFeed() {
  try {
    transfers_.synchronize();  // An upload may still be reading the pinned memory.
  } catch (const Error&) {     // The device has failed, and the model's own stream reports that.
  }
}

void HostFeed::load(Batch& batch, const Dataset& data, const ops::Draw& draw, const Progress& progress,
                    Location where) {
  // Returns the bytes that it wrote.
  const auto gather = [&](std::byte* to, const Tensor& all) {
    const std::span<const std::byte> from = host_bytes(all);
    const size_t row_bytes = from.size() / draw.samples;
    for (size_t row = 0; row < draw.batch; ++row) {
      uint64_t sample = static_cast<uint64_t>(progress.cursor) + row;
      if (draw.shuffle) sample = shuffled_in_epoch(sample, draw.samples, draw.seed, progress.epochs);
      std::memcpy(to + row * row_bytes, from.data() + sample * row_bytes, row_bytes);
    }
    return draw.batch * row_bytes;
  };

  transfers_.synchronize(where);
  std::byte* const staged = pinned_.span().data();
  const size_t inputs = gather(staged, data.inputs());
  const size_t targets = gather(staged + inputs, data.targets());
  gpucheck::detail::start_upload(landing_.first(inputs + targets), staged, inputs + targets, 1, transfers_, where);

  compute_.wait_for(transfers_, where);
  copy(batch.inputs().bytes().first(inputs), landing_.first(inputs), compute_, where);
  copy(batch.targets().bytes().first(targets), landing_.subview(inputs, targets), compute_, where);
  // Before the step is queued, so that the next upload waits for these two copies and not for the step.
  transfers_.wait_for(compute_, where);
}

}  // namespace gpucheck::nn::detail
