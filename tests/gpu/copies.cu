// Copies and memsets, in every shape.
#include <memory>

#include "arrays.cuh"

namespace {

constexpr size_t kWidth = 100, kHeight = 10;  // kCount floats in all
constexpr size_t kRowBytes = kWidth * sizeof(float);
constexpr cudaMemcpyKind kUp = cudaMemcpyHostToDevice, kDown = cudaMemcpyDeviceToHost;
constexpr cudaMemcpyKind kAcross = cudaMemcpyDeviceToDevice;

struct Pitched {
  explicit Pitched(size_t depth = 1) { ok(cudaMalloc3D(&memory, {kRowBytes, kHeight, depth})); }
  ~Pitched() { ok(cudaFree(memory.ptr)); }

  char* data() const { return static_cast<char*>(memory.ptr); }
  size_t pitch() const { return memory.pitch; }

  cudaPitchedPtr memory{};
};

cudaPitchedPtr packed(float* data) { return {data, kRowBytes, kRowBytes, kHeight}; }

cudaError_t copy_3d(cudaPitchedPtr to, cudaPitchedPtr from, size_t depth) {
  cudaMemcpy3DParms copy{};
  copy.dstPtr = to;
  copy.srcPtr = from;
  copy.extent = {kRowBytes, kHeight, depth};
  copy.kind = cudaMemcpyDefault;
  return cudaMemcpy3D(&copy);
}

// Two copies, of which the second has the given size.
cudaError_t copy_batch(float* to, const float* from, size_t second_bytes, cudaStream_t stream) {
  void* destinations[] = {to, to + kCount / 2};
  const void* sources[] = {from, from + kCount / 2};
  size_t sizes[] = {kBytes / 2, second_bytes};
  cudaMemcpyAttributes attributes{};
  attributes.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
  size_t first = 0;
  return cudaMemcpyBatchAsync(destinations, sources, sizes, 2, &attributes, &first, 1, stream);
}

}  // namespace

// expect: clean
// builds: per-thread shared
SCENARIO(data_passes_through_every_copy) {
  const Stream stream;
  const Array a, b, c, d;
  const Pitched plane, volume(2);
  std::vector<float> host(kCount, 7);
  ok(cudaMemcpy2D(plane.data(), plane.pitch(), host.data(), kRowBytes, kRowBytes, kHeight, kUp));
  ok(copy_3d(volume.memory, plane.memory, 1));
  ok(copy_3d(packed(a), volume.memory, 1));
  ok(cudaMemcpyPeer(b, 0, a, 0, kBytes));
  ok(cudaDeviceSynchronize());
  ok(copy_batch(c, b, kBytes / 2, stream));
  ok(cudaMemcpyAsync(d, c, kBytes, kAcross, stream));
  ok(cudaMemcpyAsync(d + kCount, c + kCount, 0, kAcross, stream));
  require_all(d, 7);

  // One column to the next: the rows interleave without overlapping.
  ok(cudaMemcpy2D(d + 1, kRowBytes, d, kRowBytes, sizeof(float), kHeight, kAcross));
  // The padding of each row comes along, though nobody wrote it.
  std::vector<char> with_padding(plane.pitch() * kHeight);
  ok(cudaMemcpy(with_padding.data(), plane.data(), with_padding.size(), kDown));

  ok(cudaMemset3D(volume.memory, 0, {kRowBytes, kHeight, 2}));
  std::vector<float> both_planes(2 * kCount, 1);
  ok(copy_3d(packed(both_planes.data()), volume.memory, 2));
  require(both_planes == std::vector<float>(2 * kCount, 0));
}

// expect: bad-copy
// builds: per-thread shared
SCENARIO(linear_overruns) {
  const Stream stream;
  const Array small = ones(), large = ones(2 * kCount);
  std::vector<float> host(2 * kCount, 1);
  const size_t bytes = fixed ? kBytes : kBytes + 4;
  ok(cudaMemcpy(small, host.data(), bytes, kUp));              // <- here
  ok(cudaMemcpy(host.data(), small, bytes, kDown));            // <- here
  ok(cudaMemcpyAsync(large, small, bytes, kAcross, stream));   // <- here
  ok(cudaMemcpyPeerAsync(small, 0, large, 0, bytes, stream));  // <- here
  ok(copy_batch(small, large, bytes - kBytes / 2, stream));    // <- here
  ok(cudaMemsetAsync(small, 0, bytes, stream));                // <- here
  require_all(small, 0);
}

// expect: bad-copy
SCENARIO(pitched_overruns) {
  const Pitched plane, volume(2);
  std::vector<float> host(3 * kCount, 1);
  const size_t rows = fixed ? kHeight : kHeight + 1;
  const size_t depth = fixed ? 2 : 3;
  ok(cudaMemset2D(plane.data(), plane.pitch(), 0, kRowBytes, rows));                            // <- here
  ok(cudaMemcpy2D(plane.data(), plane.pitch(), host.data(), kRowBytes, kRowBytes, rows, kUp));  // <- here
  ok(copy_3d(volume.memory, packed(host.data()), depth));                                       // <- here
  require_all(reinterpret_cast<float*>(plane.data() + (kHeight - 1) * plane.pitch()), 1, kWidth);
}

// expect: bad-copy
SCENARIO(pitch_in_elements) {
  const Pitched plane;
  const std::vector<float> host(kCount, 1);
  const size_t host_pitch = fixed ? kRowBytes : kWidth;
  ok(cudaMemcpy2D(plane.data(), plane.pitch(), host.data(), host_pitch, kRowBytes, kHeight, kUp));  // <- here
  require_all(reinterpret_cast<float*>(plane.data()), 1, kWidth);
}

// expect: bad-copy
SCENARIO(overlap) {
  const Array data = ones(2 * kCount);
  float* to = data + (fixed ? kCount : 1);
  ok(cudaMemcpy(to, data, kBytes, kAcross));                                          // <- here
  ok(cudaMemcpy2D(to, kRowBytes, data, kRowBytes, kRowBytes / 2, kHeight, kAcross));  // <- here
  require_all(data, 1, 2 * kCount);
}

// expect: bad-copy
SCENARIO(wrong_direction) {
  const Array a = ones(), b = ones();
  std::vector<float> host(kCount, 2);
  ok(cudaMemcpy(a, host.data(), kBytes, fixed ? kUp : kDown));      // <- here
  ok(cudaMemcpyAsync(b, a, kBytes, fixed ? kAcross : kUp));         // <- here
  ok(cudaMemcpy(host.data(), b, kBytes, fixed ? kDown : kAcross));  // <- here
  require_all(b, 2);
}

// expect: bad-copy
SCENARIO(host_heap_overrun) {
  const Array device = ones(2 * kCount);
  std::vector<float> host(kCount, 1);
  // Four bytes stay inside malloc's rounding, so the heap survives.
  const size_t bytes = fixed ? kBytes : kBytes + 4;
  ok(cudaMemcpy(host.data(), device, bytes, kDown));  // <- here
  ok(cudaMemcpy(device, host.data(), bytes, kUp));    // <- here
  require_all(device, 1);
}

__device__ float weights[kCount];

__global__ void read_weights(float* out, int count) {
  if (thread_index() < count) out[thread_index()] = weights[thread_index()] + 1;
}

// expect: bad-copy
SCENARIO(symbol_copy_overrun) {
  const Array out;
  std::vector<float> host(2 * kCount, 1);
  // A variable starts as zeros, which count as written.
  read_weights<<<kBlocks, kThreads>>>(out, kCount);
  require_all(out, 1);
  ok(cudaMemcpyToSymbol(weights, host.data(), fixed ? kBytes : 2 * kBytes));  // <- here
  ok(cudaMemcpyFromSymbol(host.data(), weights, kBytes, fixed ? 0 : 4));      // <- here
  read_weights<<<kBlocks, kThreads>>>(out, kCount);
  require_all(out, 2);
}

// expect: out-of-bounds
SCENARIO(symbol_kernel_overrun) {
  const Array out(kCount + 8);
  const std::vector<float> host(kCount, 1);
  ok(cudaMemcpyToSymbol(weights, host.data(), kBytes));
  read_weights<<<kBlocks, kThreads>>>(out, fixed ? kCount : kCount + 8);  // <- here
  require_all(out, 2);
}

__global__ void sample(float* out, cudaTextureObject_t texture) {
  const int i = thread_index();
  if (i < kCount) out[i] = tex2D<float>(texture, i % kWidth, i / kWidth);
}

// expect: clean
SCENARIO(arrays_are_left_alone) {
  const Array in = ones(), sampled, copied;
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  cudaResourceDesc resource{};
  resource.resType = cudaResourceTypeArray;
  cudaArray_t& array = resource.res.array.array;
  ok(cudaMallocArray(&array, &format, kWidth, kHeight));
  ok(cudaMemcpy2DToArray(array, 0, 0, in, kRowBytes, kRowBytes, kHeight, kAcross));

  const cudaTextureDesc sampling{};
  cudaTextureObject_t texture = 0;
  ok(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
  sample<<<kBlocks, kThreads>>>(sampled, texture);
  ok(cudaMemcpy2DFromArray(copied, kRowBytes, array, 0, 0, kRowBytes, kHeight, kAcross));
  require_all(sampled, 1);
  require_all(copied, 1);
  ok(cudaDestroyTextureObject(texture));
  ok(cudaFreeArray(array));
}

// expect: uninit-download
SCENARIO(last_element_never_written) {
  const Stream stream;
  const Array data, second;
  std::vector<float> host(kCount);
  float* pinned = nullptr;
  ok(cudaMallocHost(&pinned, kBytes));
  fill<<<kBlocks, kThreads>>>(data, 1, fixed ? kCount : kCount - 1);
  ok(cudaMemcpy(second, data, kBytes, kAcross));
  ok(cudaMemcpy(host.data(), data, kBytes, kDown));                                      // <- here
  ok(cudaMemcpy2D(host.data(), kRowBytes, data, kRowBytes, kRowBytes, kHeight, kDown));  // <- here
  ok(cudaMemcpyAsync(pinned, second, kBytes, kDown, stream));                            // <- here
  ok(cudaStreamSynchronize(stream));
  require(host.back() == 1 && pinned[kCount - 1] == 1);
  ok(cudaFreeHost(pinned));
}

// expect: uninit-upload
SCENARIO(half_written_on_the_host) {
  constexpr size_t kLarge = 1 << 20;  // scanned on the device, not by the CPU
  const Array device(kLarge);
  const auto write = [](float* data, size_t count) { std::fill_n(data, fixed ? count : count / 2, 1.0f); };
  const std::unique_ptr<float[]> small(new float[kCount]), large(new float[kLarge]);
  float* pinned = nullptr;
  ok(cudaMallocHost(&pinned, kBytes));
  write(small.get(), kCount);
  write(large.get(), kLarge);
  write(pinned, kCount);
  auto* grown = static_cast<float*>(std::realloc(std::calloc(kCount / 2, sizeof(float)), kBytes));
  write(grown, kCount);

  ok(cudaMemcpy(device, small.get(), kBytes, kUp));                  // <- here
  ok(cudaMemcpy(device, large.get(), kLarge * sizeof(float), kUp));  // <- here
  ok(cudaMemcpy(device, grown, kBytes, kUp));                        // <- here
  ok(cudaMemcpyAsync(device, pinned, kBytes, kUp));                  // <- here
  require_all(device, 1, kLarge);
  std::free(grown);
  ok(cudaFreeHost(pinned));
}

// expect: clean
SCENARIO(pinned_memory_is_filled_in_stream_order) {
  const Stream stream;
  const Array device;
  float* pinned = nullptr;
  ok(cudaMallocHost(&pinned, kBytes));
  const auto write = [](void* data) { std::fill_n(static_cast<float*>(data), kCount, 3.0f); };
  ok(cudaLaunchHostFunc(stream, write, pinned));
  ok(cudaMemcpyAsync(device, pinned, kBytes, kUp, stream));
  require_all(device, 3);
  ok(cudaFreeHost(pinned));
}
