// Our side of the training benchmarks, for the scripts beside it. Each command prints numbers on one line.
//
//   nn_bench steps NET DATA STEPS         seconds for the first STEPS steps, then the median for STEPS more
//   nn_bench ten NET DATA FOLDER RULE     the losses of ten steps; saves the weights before and after
//   nn_bench conv IN OUT SIZE SIDE FIRST  seconds for a convolution's forward and backward pass
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <deque>

#include <gpucheck/nn.hpp>

using namespace gpucheck;
using namespace gpucheck::nn;

namespace {

constexpr size_t kBatch = 128;
const Shape kImage{1, 28, 28};

Sequential build(const std::string& net, const Stream& stream) {
  Sequential model(kImage, stream, 1);
  if (net == "mlp") {
    model.add(Flatten()).add(Dense(784, 32)).add(ReLU()).add(Dense(32, 10));
  } else if (net == "lenet") {
    model.add(Conv2d(1, 20, 5)).add(ReLU()).add(MaxPool2d(2)).add(Conv2d(20, 50, 5)).add(ReLU()).add(MaxPool2d(2));
    model.add(Flatten()).add(Dense(800, 500)).add(ReLU()).add(Dense(500, 10));
  } else {
    throw Error("the net must be mlp or lenet");
  }
  return model;
}

Dataset images(const std::string& folder, const Stream& stream) {
  return read_idx(folder + "/train-images-idx3-ubyte.gz", folder + "/train-labels-idx1-ubyte.gz", kImage).to(stream);
}

template <class Work>
double seconds_for(size_t repeats, const Stream& stream, Work work) {
  stream.synchronize();
  const auto start = std::chrono::steady_clock::now();
  for (size_t i = 0; i < repeats; ++i) work();
  stream.synchronize();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

template <class Work>
double median_seconds_for(size_t repeats, const Stream& stream, Work work) {
  std::vector<double> rounds(3);
  for (double& round : rounds) round = seconds_for(repeats, stream, work);
  std::ranges::sort(rounds);
  return rounds[1];
}

void time_steps(const std::string& net, const std::string& data, size_t steps, const Stream& stream) {
  Sequential model = build(net, stream);
  Trainer trainer(model, SoftmaxCrossEntropy(), Adam(), images(data, stream), {.batch = kBatch});
  const auto step = [&] { trainer.step(); };
  const double first = seconds_for(steps, stream, step);
  std::printf("%.6f %.6f\n", first, median_seconds_for(steps, stream, step));
}

void ten_steps(const std::string& net, const std::string& data, const std::string& folder, const std::string& rule,
               const Stream& stream) {
  Sequential model = build(net, stream);
  save_checkpoint(model, folder + "/before.safetensors");
  Trainer trainer(model, SoftmaxCrossEntropy(), rule == "adam" ? Optimizer(Adam()) : Sgd{0.01, 0.9},
                  images(data, stream), {.batch = kBatch, .shuffle = false});
  for (int step = 0; step < 10; ++step) {
    trainer.step();
    std::printf("%.9g ", trainer.take_metrics().loss);
  }
  save_checkpoint(model, folder + "/after.safetensors");
}

// Gives one layer its memory, outside any model.
class LoneLayer final : public LayerBuilder {
 public:
  explicit LoneLayer(Stream stream) : stream_(std::move(stream)) {}

  Parameter& parameter(const std::string& name, Shape shape, float /*bound*/) override {
    return unwritten_parameter(name, shape);
  }
  Parameter& unwritten_parameter(const std::string& name, Shape shape) override {
    return parameters_.emplace_back(Parameter{name, noise(shape), noise(shape)});
  }
  Tensor& workspace(const std::string& /*name*/, Shape row, ElementType /*type*/) override {
    row.insert(row.begin(), kBatch);
    return workspaces_.emplace_back(noise(row));
  }
  const Stream& stream() const override { return stream_; }

  View<float> batch_of(const Shape& row) { return workspace("", row, ElementType::float32).view<float>(); }

 private:
  Tensor noise(const Shape& shape) const {
    std::vector<float> values(element_count(shape));
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i * 7919 % 2003) / 1001 - 1;
    return Tensor::on_host(shape, values).to(stream_);
  }

  Stream stream_;
  std::deque<Parameter> parameters_;
  std::deque<Tensor> workspaces_;
};

// A model's first layer needs no input gradient.
void time_convolution(size_t in, size_t out, size_t size, size_t side, bool is_first, const Stream& stream) {
  constexpr size_t kRepeats = 200;
  LoneLayer memory(stream);
  Conv2d layer(in, out, size);
  const Shape input{in, side, side};
  const Shape output = layer.build(input, memory);
  const Pass pass{stream, kBatch, true, 0, {}};
  const ForwardPass forward{pass, memory.batch_of(input), memory.batch_of(output)};
  const BackwardPass backward{pass, forward.input, forward.output, memory.batch_of(output),
                              is_first ? View<float>() : memory.batch_of(input)};
  const auto both = [&] {
    layer.forward(forward);
    layer.backward(backward);
  };
  both();
  const Graph graph(stream, both);
  std::printf("%.9f\n", median_seconds_for(kRepeats, stream, [&] { graph.replay(); }) / kRepeats);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const auto is = [&](const char* command, size_t count) { return words.size() == count + 1 && words[0] == command; };
  const auto number = [&](size_t index) { return std::stoul(words[index]); };
  if (is("steps", 3)) {
    time_steps(words[1], words[2], number(3), Stream());
  } else if (is("ten", 4)) {
    ten_steps(words[1], words[2], words[3], words[4], Stream());
  } else if (is("conv", 5)) {
    time_convolution(number(1), number(2), number(3), number(4), number(5) != 0, Stream());
  } else {
    throw Error("run this through against_pytorch.py or check_cost.py");
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "nn_bench: %s\n", error.what());
  return 1;
}
