// The optimizers. One launch updates many parameters: each team takes a chunk of one of them.
#pragma once

#include "ops/team.cuh"

namespace gpucheck::nn::ops {

inline constexpr size_t kChunk = 512;
inline constexpr size_t kParametersPerLaunch = 16;

struct Slot {
  float* value;
  const float* gradient;
  float* first_moment;
  float* second_moment;
  size_t size;
  size_t first_chunk;
};

struct Factors {
  const float* values;
  GPUCHECK_KERNEL float operator[](FactorField field) const { return values == nullptr ? 1 : values[field]; }
};

struct SgdRule {
  float rate, momentum;
  Factors factors;
  GPUCHECK_KERNEL void operator()(Slot slot, size_t begin, size_t end) const {
    const float rate_now = rate * factors[kRateFactor];
    const float clip = factors[kGradientFactor];
    for (size_t i = begin; i < end; i += Team::size()) {
      float direction = slot.gradient[i] * clip;
      if (slot.first_moment != nullptr) direction = slot.first_moment[i] = momentum * slot.first_moment[i] + direction;
      slot.value[i] -= rate_now * direction;
    }
  }
};

struct AdamRule {
  float rate, epsilon, decay;
  float fade1, fade2;  // 1 - beta, taken in double precision
  const int64_t* steps_done;
  Factors factors;
  GPUCHECK_KERNEL void operator()(Slot slot, size_t begin, size_t end) const {
    const auto step = static_cast<float>(*steps_done + 1);
    const float rate_now = rate * factors[kRateFactor];
    const float clip = factors[kGradientFactor];
    const float kept = 1 - rate_now * decay;
    // 1 - beta^step, in a form that keeps its digits when beta is near 1.
    const float step_size = rate_now / -expm1f(step * log1pf(-fade1));
    const float unbias = 1 / sqrtf(-expm1f(step * log1pf(-fade2)));
    for (size_t i = begin; i < end; i += Team::size()) {
      const float gradient = slot.gradient[i] * clip;
      const float value = slot.value[i] * kept;
      const float mean = slot.first_moment[i] + fade1 * (gradient - slot.first_moment[i]);
      const float square = slot.second_moment[i] + fade2 * (gradient * gradient - slot.second_moment[i]);
      slot.first_moment[i] = mean;
      slot.second_moment[i] = square;
      slot.value[i] = value - step_size * mean / (sqrtf(square) * unbias + epsilon);
    }
  }
};

// It changes no value, and takes the place of the first moment for its sums.
struct SquareRule {
  GPUCHECK_KERNEL void operator()(Slot slot, size_t begin, size_t end) const {
    float sum = 0;
    for (size_t i = begin; i < end; i += Team::size()) sum += slot.gradient[i] * slot.gradient[i];
    sum = Team::sum(sum);
    if (Team::rank() == 0) slot.first_moment[begin / kChunk] = sum;
  }
};

template <class Rule>
struct UpdateChunk {
  Rule rule;
  size_t used;
  Slot slots[kParametersPerLaunch];

  GPUCHECK_KERNEL void operator()(size_t chunk) const {
    size_t index = 0;
    while (index + 1 < used && slots[index + 1].first_chunk <= chunk) ++index;
    const Slot slot = slots[index];
    const size_t begin = (chunk - slot.first_chunk) * kChunk;
    rule(slot, begin + Team::rank(), begin + kChunk < slot.size ? begin + kChunk : slot.size);
  }
};

inline size_t chunks_of(const Updated& parameter) { return (parameter.gradient.size() + kChunk - 1) / kChunk; }

template <class Rule>
void update_all(KernelName name, std::span<const Updated> parameters, Rule rule, const std::vector<Operand>& shared,
                const Stream& stream) {
  while (!parameters.empty()) {
    UpdateChunk<Rule> kernel{rule, std::min(parameters.size(), kParametersPerLaunch), {}};
    std::vector<Operand> operands = shared;
    const auto declared = [&](auto operand) {
      operands.push_back(operand);
      return operand.pointer();
    };
    size_t chunks = 0;
    for (size_t index = 0; index < kernel.used; ++index) {
      const Updated& parameter = parameters[index];
      kernel.slots[index] = {declared(updates(parameter.value)),
                             declared(reads(parameter.gradient)),
                             declared(updates(parameter.first_moment)),
                             declared(updates(parameter.second_moment)),
                             parameter.gradient.size(),
                             chunks};
      chunks += chunks_of(parameter);
    }
    launch_teams_on(operands, name, stream, chunks, kChunk * 2, kernel);
    parameters = parameters.subspan(kernel.used);
  }
}

void update(std::span<const Updated> parameters, Sgd rule, In factors, const Stream& stream) {
  const auto pace = reads(factors);
  const SgdRule narrow{static_cast<float>(rule.learning_rate), static_cast<float>(rule.momentum), {pace.pointer()}};
  update_all("sgd", parameters, narrow, {pace}, stream);
}

void update(std::span<const Updated> parameters, Adam rule, View<const int64_t> steps_done, In factors,
            const Stream& stream) {
  const auto steps = reads(steps_done);
  const auto pace = reads(factors);
  const AdamRule narrow{static_cast<float>(rule.learning_rate),
                        static_cast<float>(rule.epsilon),
                        static_cast<float>(rule.decoupled_weight_decay),
                        static_cast<float>(1 - rule.beta1),
                        static_cast<float>(1 - rule.beta2),
                        steps.pointer(),
                        {pace.pointer()}};
  update_all("adam", parameters, narrow, {steps, pace}, stream);
}

size_t count_chunks(std::span<const Updated> parameters) {
  size_t chunks = 0;
  for (const Updated& parameter : parameters) chunks += chunks_of(parameter);
  return chunks;
}

void square_gradients(Out squares, std::span<const Updated> parameters, const Stream& stream) {
  std::vector<Updated> sums;
  size_t first = 0;
  for (const Updated& parameter : parameters) {
    sums.push_back({{}, parameter.gradient, squares.subview(first, chunks_of(parameter)), {}});
    first += chunks_of(parameter);
  }
  update_all("square_gradients", sums, SquareRule{}, {}, stream);
}

}  // namespace gpucheck::nn::ops
