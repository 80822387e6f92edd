#include "cli/explain.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/failure.hpp"
#include "protocol/check_table.hpp"

namespace gpucheck::command {
namespace {

// A check need not have one.
struct Lesson {
  Check check;
  std::string_view details;
  std::string_view faulty;
  std::string_view fixed;
};

constexpr auto kLessons = std::to_array<Lesson>({
    {"uninit-read"_check,
     "Fresh device memory often holds zeros, so such code can work until the memory is reused. gpucheck fills it\n"
     "with NaN and sees the load itself, even when fmaxf or a cast hides the result.",
     "cudaMalloc(&counts, bins * sizeof(int));\n"
     "cudaMemset(counts, 0, bins);  // bytes, not elements\n"
     "histogram<<<grid, block>>>(keys, counts);",
     "cudaMemset(counts, 0, bins * sizeof(int));"},
    {"uninit-download"_check,
     "Most often a kernel's grid did not cover the whole buffer. The padding of structs and of pitched rows is\n"
     "not reported.",
     "scale<<<n / 256, 256>>>(out, in, n);  // rounds down\n"
     "cudaMemcpy(host, out, n * sizeof(float), cudaMemcpyDeviceToHost);",
     "scale<<<(n + 255) / 256, 256>>>(out, in, n);"},
    {"uninit-upload"_check, "Memory from malloc, new, cudaMallocHost or numpy.empty holds whatever was there before.",
     "float* bias = new float[n];\n"
     "cudaMemcpy(device_bias, bias, n * sizeof(float), cudaMemcpyHostToDevice);",
     "std::vector<float> bias(n);  // zeros\n"
     "cudaMemcpy(device_bias, bias.data(), n * sizeof(float), cudaMemcpyHostToDevice);"},
    {"host-access"_check,
     "A device pointer is an ordinary pointer to the compiler. Following it on the CPU crashes, and a system call\n"
     "that is given one fails with EFAULT.",
     "sum<<<grid, block>>>(total, values, n);\n"
     "printf(\"%f\\n\", *total);",
     "float result;\n"
     "cudaMemcpy(&result, total, sizeof result, cudaMemcpyDeviceToHost);\n"
     "printf(\"%f\\n\", result);"},
    {"host-pointer"_check,
     "The pointer may be an argument, or sit inside a struct that was copied to the device. On a device that can\n"
     "reach pageable memory the access works, slowly, and this is advice.",
     "std::vector<float> weights(n);\n"
     "apply<<<grid, block>>>(out, weights.data(), n);",
     "cudaMemcpy(device_weights, weights.data(), n * sizeof(float), cudaMemcpyHostToDevice);\n"
     "apply<<<grid, block>>>(out, device_weights, n);"},
    {"bad-copy"_check, "CUDA carries out some of these without complaint, so the status of the call proves nothing.",
     "cudaMalloc(&values, n * sizeof(float));\n"
     "cudaMemcpy(values, host, n * sizeof(double), cudaMemcpyHostToDevice);",
     "cudaMemcpy(values, host, n * sizeof *values, cudaMemcpyHostToDevice);"},
    {"out-of-bounds"_check,
     "Small allocations lie close together, so an overrun lands in a neighbour and does not crash. A traced launch\n"
     "is checked to the byte; after others, a red zone shows writes past the end.",
     "int i = blockIdx.x * blockDim.x + threadIdx.x;\n"
     "out[i] = in[i] * 2;  // the last block runs past n",
     "if (i < n) out[i] = in[i] * 2;"},
    {"use-after-free"_check,
     "gpucheck holds freed memory back for a while (--quarantine), so that its address is not reused. A graph keeps\n"
     "the addresses that it was captured with.",
     "cudaFree(scratch);\n"
     "reduce<<<grid, block>>>(total, scratch, n);",
     "reduce<<<grid, block>>>(total, scratch, n);\n"
     "cudaFree(scratch);"},
    {"bad-free"_check, "Each allocator has its own deallocator, which takes the very pointer that was returned, once.",
     "cudaMallocHost(&batch, bytes);\n"
     "cudaFree(batch);",
     "cudaFreeHost(batch);"},
    {"async-race"_check,
     "The verdict comes from the program's own streams, events and waits, so it does not depend on timing. Reusing\n"
     "a pageable source is no race, because the driver has copied it when the call returns.",
     "cudaMemcpyAsync(device, pinned, bytes, cudaMemcpyHostToDevice, stream);\n"
     "load_next_batch(pinned);",
     "cudaMemcpyAsync(device, pinned, bytes, cudaMemcpyHostToDevice, stream);\n"
     "cudaStreamSynchronize(stream);\n"
     "load_next_batch(pinned);"},
    {"cuda-error"_check,
     "A launch returns no status, so a failed one is easily missed and leaves its output unwritten. Failures that\n"
     "the program probes for and handles are not reported.",
     "scale<<<1, n>>>(values, n);  // a block has at most 1,024 threads",
     "scale<<<(n + 255) / 256, 256>>>(values, n);"},
    {"leak"_check,
     "Leaks are looked for when the program exits with 0. Memory that a library or a framework holds is no leak.",
     "for (int step = 0; step < steps; ++step) {\n"
     "  cudaMalloc(&scratch, bytes);\n"
     "  train<<<grid, block>>>(model, scratch);\n"
     "}",
     "cudaMalloc(&scratch, bytes);\n"
     "for (int step = 0; step < steps; ++step) train<<<grid, block>>>(model, scratch);\n"
     "cudaFree(scratch);"},
    {"redundant-transfer"_check,
     "The finding gives the measured cost, and is left out when that is trivial. Inside --no-transfers-in, or a\n"
     "transfer guard, any copy is an error.",
     "for epoch in range(epochs):\n"
     "    train(model, images.to(\"cuda\"))",
     "images = images.to(\"cuda\")\n"
     "for epoch in range(epochs):\n"
     "    train(model, images)"},
    {"redundant-sync"_check,
     "While the host waits, it queues nothing, so the device runs dry after each wait. Timing code, and a loss that\n"
     "is printed now and then, are not reported.",
     "for batch in loader:\n"
     "    total += step(batch).item()",
     "for batch in loader:\n"
     "    total += step(batch).detach()\n"
     "print(total.item())"},
    {"small-transfers"_check,
     "Each copy costs microseconds whatever its size, so small ones reach a fraction of the bandwidth.",
     "for (int row = 0; row < rows; ++row)\n"
     "  cudaMemcpy(device + row * width, host + row * width, width * sizeof(float), cudaMemcpyHostToDevice);",
     "cudaMemcpy(device, host, rows * width * sizeof(float), cudaMemcpyHostToDevice);"},
});

std::string indented(std::string_view code) {
  std::string text = "    ";
  for (const char c : code) text += c == '\n' ? "\n    " : std::string(1, c);
  return text;
}

}  // namespace

std::string explanation_of(std::string_view check_name) {
  const std::optional<Check> check = check_named(check_name);
  if (!check) {
    std::string known;
    for (const CheckInfo& row : kChecks) known += fmt::format("{}{}", known.empty() ? "" : ", ", row.name);
    throw Failure(fmt::format("unknown check '{}'; the checks are {}", check_name, known));
  }
  std::string text = fmt::format("{} ({}): {}\n", check_name, name_of(info(*check).severity), info(*check).meaning);
  const auto lesson = std::ranges::find(kLessons, *check, &Lesson::check);
  if (lesson == kLessons.end()) return text;
  return fmt::format("{}\n{}\n\nFaulty:\n{}\n\nFixed:\n{}\n", text, lesson->details, indented(lesson->faulty),
                     indented(lesson->fixed));
}

}  // namespace gpucheck::command
