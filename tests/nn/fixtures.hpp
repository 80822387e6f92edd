// Data, models and files that the training core's tests share.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>

#include "gpucheck/nn/deep.hpp"
#include "runtime/contract.hpp"

using namespace gpucheck;
using namespace gpucheck::nn;
using Floats = std::vector<float>;

inline Tensor random_floats(const Shape& shape, unsigned seed = 1) {
  std::mt19937 bits(seed);
  Floats values(element_count(shape));
  for (float& value : values) value = static_cast<float>(bits() % 20001) / 10000 - 1;
  return Tensor::on_host(shape, values);
}

inline Tensor cycling_labels(size_t count, size_t classes) {
  std::vector<int32_t> labels(count);
  for (size_t i = 0; i < count; ++i) labels[i] = static_cast<int32_t>(i % classes);
  return Tensor::on_host({count}, labels);
}

// Sample i has the length steps - i, as far as that goes round, so whole and empty sequences are among them.
inline size_t ragged_length(size_t sample, size_t steps) { return steps - sample % (steps + 1); }

inline Tensor ragged_ids(size_t samples, size_t steps, size_t vocabulary, unsigned seed = 1) {
  std::mt19937 bits(seed);
  std::vector<int32_t> ids(samples * steps, -1);
  for (size_t i = 0; i < ids.size(); ++i) {
    if (i % steps < ragged_length(i / steps, steps)) ids[i] = static_cast<int32_t>(bits() % vocabulary);
  }
  return Tensor::on_host({samples, steps}, ids);
}

// A copy on the host.
inline Tensor some_rows(const Tensor& all, size_t first, size_t count) {
  std::vector<std::byte> bytes(all.size() * element_bytes(all.type()));
  all.read(bytes);
  Shape shape = all.shape();
  const size_t row = bytes.size() / std::exchange(shape[0], count);
  return Tensor::on_host(shape, all.type(), std::span(bytes).subspan(first * row, count * row));
}

// It has a layer of each kind that owns memory or draws random numbers, and takes small_images().
inline Sequential small_convnet(const Stream& stream, uint64_t seed = 3) {
  Sequential model({1, 6, 6}, stream, seed);
  model.add(Conv2d(1, 4, 3)).add(ReLU()).add(MaxPool2d(2)).add(Flatten()).add(Dropout(0.2F)).add(Dense(16, 3));
  return model;
}

inline Dataset small_images() { return {random_floats({22, 1, 6, 6}), cycling_labels(22, 3)}; }

inline Floats weights_of(Sequential& model) {
  Floats all;
  for (const Parameter* parameter : model.parameters()) {
    const Floats values = parameter->value.values<float>();
    all.insert(all.end(), values.begin(), values.end());
  }
  return all;
}

// NaN if there is one, so that no comparison passes.
inline double largest_difference(const Floats& left, const Floats& right) {
  REQUIRE(left.size() == right.size());
  double largest = 0;
  for (size_t i = 0; i < left.size() && !std::isnan(largest); ++i) {
    largest = std::max<double>(std::abs(left[i] - right[i]), largest);
  }
  return largest;
}

// A user's layer, made of public calls only: a square matrix with no bias, and faults on request.
class Mix : public Layer {
 public:
  enum class Fault { none, unwritten_weight, forward_differs, backward_differs };

  explicit Mix(Fault fault = Fault::none) : fault_(fault) {}

  std::string kind() const override { return "mix"; }
  Shape build(const Shape& input, LayerBuilder& builder) override {
    width_ = input[0];
    weight_ = fault_ == Fault::unwritten_weight ? &builder.unwritten_parameter("weight", {width_, width_})
                                                : &builder.parameter("weight", {width_, width_}, 0.5F);
    return input;
  }
  void forward(const ForwardPass& pass) override {
    gemm(matrix(pass.output, pass.batch, width_), matrix(pass.input, pass.batch, width_), square(weight_->value),
         pass.stream, factor(pass, Fault::forward_differs));
  }
  void backward(const BackwardPass& pass) override {
    const auto gradient = matrix(pass.output_gradient, pass.batch, width_);
    gemm(square(weight_->gradient), matrix(pass.input, pass.batch, width_).transposed(), gradient, pass.stream,
         factor(pass, Fault::backward_differs));
    if (pass.input_gradient.empty()) return;
    gemm(matrix(pass.input_gradient, pass.batch, width_), gradient, square(weight_->value).transposed(), pass.stream);
  }

 private:
  Matrix<float> square(Tensor& tensor) const { return matrix(tensor.view<float>(), width_, width_); }
  float factor(const Pass& pass, Fault when) const {
    return fault_ == when && pass.stream.device() == Device::cpu(1) ? 1.1F : 1;
  }

  Fault fault_;
  size_t width_ = 0;
  Parameter* weight_ = nullptr;
};

class ScratchFolder {
 public:
  ScratchFolder() { REQUIRE(mkdtemp(path_.data()) != nullptr); }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::string path(const std::string& name) const { return path_ + "/" + name; }
  std::string write(const std::string& name, std::string_view bytes) const {
    std::ofstream(path(name), std::ios::binary) << bytes;
    return path(name);
  }
  std::string read(const std::string& name) const {
    std::ifstream file(path(name), std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "gpucheck-test-XXXXXX";
};
