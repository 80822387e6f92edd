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

struct SgdRule {
  float rate, momentum;
  GPUCHECK_KERNEL void operator()(Slot slot, size_t begin, size_t end) const {
    for (size_t i = begin; i < end; i += Team::size()) {
      float direction = slot.gradient[i];
      if (slot.first_moment != nullptr) direction = slot.first_moment[i] = momentum * slot.first_moment[i] + direction;
      slot.value[i] -= rate * direction;
    }
  }
};

struct AdamRule {
  float rate, epsilon;
  float fade1, fade2;  // 1 - beta, taken in double precision
  const int64_t* steps_done;
  GPUCHECK_KERNEL void operator()(Slot slot, size_t begin, size_t end) const {
    const auto step = static_cast<float>(*steps_done + 1);
    // 1 - beta^step, in a form that keeps its digits when beta is near 1.
    const float step_size = rate / -expm1f(step * log1pf(-fade1));
    const float unbias = 1 / sqrtf(-expm1f(step * log1pf(-fade2)));
    for (size_t i = begin; i < end; i += Team::size()) {
      const float gradient = slot.gradient[i];
      const float value = slot.value[i];
      const float mean = slot.first_moment[i] + fade1 * (gradient - slot.first_moment[i]);
      const float square = slot.second_moment[i] + fade2 * (gradient * gradient - slot.second_moment[i]);
      slot.first_moment[i] = mean;
      slot.second_moment[i] = square;
      slot.value[i] = value - step_size * mean / (sqrtf(square) * unbias + epsilon);
    }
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
                             parameter.value.size(),
                             chunks};
      chunks += (parameter.value.size() + kChunk - 1) / kChunk;
    }
    launch_teams_on(operands, name, stream, chunks, kChunk * 2, kernel);
    parameters = parameters.subspan(kernel.used);
  }
}

void update(std::span<const Updated> parameters, Sgd rule, const Stream& stream) {
  const SgdRule narrow{static_cast<float>(rule.learning_rate), static_cast<float>(rule.momentum)};
  update_all("sgd", parameters, narrow, {}, stream);
}

void update(std::span<const Updated> parameters, Adam rule, View<const int64_t> steps_done, const Stream& stream) {
  const auto steps = reads(steps_done);
  const AdamRule narrow{static_cast<float>(rule.learning_rate), static_cast<float>(rule.epsilon),
                        static_cast<float>(1 - rule.beta1), static_cast<float>(1 - rule.beta2), steps.pointer()};
  update_all("adam", parameters, narrow, {steps}, stream);
}

}  // namespace gpucheck::nn::ops
