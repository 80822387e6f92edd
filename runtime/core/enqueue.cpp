#include "gpucheck/enqueue.hpp"

#include "core/observed.hpp"
#include "gpucheck/launch.hpp"

namespace gpucheck {

void enqueue(KernelName name, const Stream& stream, std::span<const Operand> operands, std::function<void()> work) {
  detail::submit_observed(name, stream, operands,
                          [&](detail::Queue& queue) { queue.run(name, operands, std::move(work)); });
}

LaunchObserver::LaunchObserver(Stream stream)
    : stream_(std::move(stream)), outer_(std::exchange(stream_.queue().observer, this)) {}

LaunchObserver::~LaunchObserver() { stream_.queue().observer = outer_; }

namespace detail {

void* kernel_address(const Operand& operand) {
  return operand.bytes == 0 ? nullptr : backend_of(operand.device).kernel_address(operand.address);
}

void throw_not_compiled_for_cuda(KernelName name) {
  throw Error(fmt::format("{}: the stream is on a GPU, but this file was compiled as plain C++. Name it *.cu and add "
                          "it with gpucheck_kernel_sources().",
                          name.text),
              name.where);
}

}  // namespace detail
}  // namespace gpucheck
