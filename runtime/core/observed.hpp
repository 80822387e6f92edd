// The steps around every launch and matrix product: validate the operands, and tell the stream's observer.
#pragma once

#include <utility>

#include "core/preconditions.hpp"

namespace gpucheck::detail {

template <class Submit>
void submit_observed(KernelName name, const Stream& stream, std::span<const Operand> operands, Submit submit) {
  for (const Operand& operand : operands) {
    if (operand.bytes != 0) require_on_device(name.text, operand.device, stream, name.where);
  }
  Queue& queue = stream.queue();
  if (queue.observer == nullptr || queue.recording) return submit(queue);

  // Taken off the queue meanwhile, so that the observer can launch kernels of its own.
  struct Paused {
    Queue& queue;
    LaunchObserver* observer;
    ~Paused() { queue.observer = observer; }
  };
  const Paused paused{queue, std::exchange(queue.observer, nullptr)};
  paused.observer->before(name.text, operands);
  submit(queue);
  paused.observer->after(name.text, operands);
}

}  // namespace gpucheck::detail
