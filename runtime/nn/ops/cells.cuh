// One step of an RNN, a GRU or an LSTM, for one unit of one sample. The gates are in PyTorch's order.
#pragma once

#include "ops/activation.cuh"
#include "ops/lengths.cuh"

namespace gpucheck::nn::ops {

GPUCHECK_KERNEL inline float sigmoid(float x) { return apply(Nonlinearity::sigmoid, x); }

struct Cell {
  CellKind kind;
  size_t time, hidden, gate_count;

  // Where a sample's first gate for a unit is. The others follow, `hidden` apart.
  GPUCHECK_KERNEL size_t first_gate(size_t sample, size_t unit) const { return sample * gate_count * hidden + unit; }
  GPUCHECK_KERNEL bool pads(const int32_t* lengths, size_t sample) const {
    return time >= length_of(lengths, sample, time + 1);
  }
};

// Padding gets a state of zeros, which is also where the reverse direction has to start from.
struct CellForward : Cell {
  GPUCHECK_KERNEL void operator()(size_t i, float* state, float* memory, float* gates, float* recurrent,
                                  const float* last_state, const float* last_memory, const float* input_bias,
                                  const float* state_bias, const int32_t* lengths) const {
    const size_t sample = i / hidden;
    const size_t unit = i - sample * hidden;
    if (pads(lengths, sample)) {
      state[i] = 0;
      if (kind == CellKind::lstm) memory[i] = 0;
      return;
    }
    gates += first_gate(sample, unit);
    input_bias += unit;
    state_bias += unit;
    const auto sum = [&](size_t gate) {
      return gates[gate * hidden] + input_bias[gate * hidden] + state_bias[gate * hidden];
    };
    if (kind == CellKind::rnn) {
      state[i] = gates[0] = tanhf(sum(0));
    } else if (kind == CellKind::gru) {
      recurrent += first_gate(sample, unit);
      const float reset = gates[0] = sigmoid(sum(0) + recurrent[0]);
      const float keep = gates[hidden] = sigmoid(sum(1) + recurrent[hidden]);
      const float recalled = recurrent[2 * hidden] += state_bias[2 * hidden];
      const float fresh = gates[2 * hidden] = tanhf(gates[2 * hidden] + input_bias[2 * hidden] + reset * recalled);
      state[i] = (1 - keep) * fresh + keep * last_state[i];
    } else {
      const float admit = gates[0] = sigmoid(sum(0));
      const float keep = gates[hidden] = sigmoid(sum(1));
      const float fresh = gates[2 * hidden] = tanhf(sum(2));
      const float reveal = gates[3 * hidden] = sigmoid(sum(3));
      memory[i] = keep * last_memory[i] + admit * fresh;
      state[i] = reveal * tanhf(memory[i]);
    }
  }
};

struct CellBackward : Cell {
  size_t output_width, output_offset;
  GPUCHECK_KERNEL void operator()(size_t i, float* state_gradient, float* memory_gradient, float* gates,
                                  float* recurrent, const float* output_gradient, const float* last_state,
                                  const float* last_memory, const float* memory, const int32_t* lengths) const {
    const size_t sample = i / hidden;
    const size_t unit = i - sample * hidden;
    gates += first_gate(sample, unit);
    if (kind == CellKind::gru) recurrent += first_gate(sample, unit);
    const float dh = state_gradient[i] + output_gradient[sample * output_width + output_offset + unit];
    state_gradient[i] = 0;
    if (pads(lengths, sample)) {
      for (size_t gate = 0; gate < gate_count; ++gate) {
        gates[gate * hidden] = 0;
        if (kind == CellKind::gru) recurrent[gate * hidden] = 0;
      }
      if (kind == CellKind::lstm) memory_gradient[i] = 0;
    } else if (kind == CellKind::rnn) {
      gates[0] = dh * (1 - gates[0] * gates[0]);
    } else if (kind == CellKind::gru) {
      const float reset = gates[0];
      const float keep = gates[hidden];
      const float fresh = gates[2 * hidden];
      const float d_fresh = gates[2 * hidden] = dh * (1 - keep) * (1 - fresh * fresh);
      gates[0] = recurrent[0] = d_fresh * recurrent[2 * hidden] * reset * (1 - reset);
      gates[hidden] = recurrent[hidden] = dh * (last_state[i] - fresh) * keep * (1 - keep);
      recurrent[2 * hidden] = d_fresh * reset;
      state_gradient[i] = dh * keep;
    } else {
      const float admit = gates[0];
      const float keep = gates[hidden];
      const float fresh = gates[2 * hidden];
      const float reveal = gates[3 * hidden];
      const float squashed = tanhf(memory[i]);
      const float dc = memory_gradient[i] + dh * reveal * (1 - squashed * squashed);
      gates[0] = dc * fresh * admit * (1 - admit);
      gates[hidden] = dc * last_memory[i] * keep * (1 - keep);
      gates[2 * hidden] = dc * admit * (1 - fresh * fresh);
      gates[3 * hidden] = dh * squashed * reveal * (1 - reveal);
      memory_gradient[i] = dc * keep;
    }
  }
};

inline Cell cell_of(const CellStep& step) {
  return {step.kind, step.time, step.hidden, step.gates.size() / step.state.size()};
}

void cell_forward(const CellStep& step, In input_bias, In state_bias, const Stream& stream) {
  launch("cell", stream, step.state.size(), CellForward{cell_of(step)}, writes(step.state), writes(step.memory),
         updates(step.gates), updates(step.recurrent), reads(step.last_state), reads(step.last_memory),
         reads(input_bias), reads(state_bias), reads(step.lengths));
}

void cell_backward(const CellStep& step, Out state_gradient, Out memory_gradient, In output_gradient, size_t direction,
                   const Stream& stream) {
  const size_t batch = step.state.size() / step.hidden;
  const CellBackward kernel{cell_of(step), output_gradient.size() / batch, direction * step.hidden};
  launch("cell_backward", stream, step.state.size(), kernel, updates(state_gradient), updates(memory_gradient),
         updates(step.gates), updates(step.recurrent), reads(output_gradient), reads(step.last_state),
         reads(step.last_memory), reads(step.memory), reads(step.lengths));
}

}  // namespace gpucheck::nn::ops
