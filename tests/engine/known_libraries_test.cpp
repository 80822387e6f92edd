#include "protocol/known_libraries.hpp"
#include "catch.hpp"

TEST_CASE("A path has the traits of every row of known libraries that it matches", "[core]") {
  using namespace gpucheck::known;
  const auto [path, expected] = GENERATE(table<std::string_view, unsigned>({
      {"", 0},
      {"/home/me/app", 0},
      {"/libcublas/app", 0},
      {"/home/me/usr/lib/app", 0},
      {"/home/me/python_tool", 0},
      {"libgpucheck.so", engine},
      {"/opt/libcuda.so.1", plumbing | folded_binary | launch_relay},
      {"/opt/libcupti.so.13", plumbing},
      {"/opt/libcutensor.so.2", vendor | stock},
      {"/env/site-packages/nvidia/libcublasLt.so.13", vendor | framework | stock | folded_binary | folded_path},
      {"/env/site-packages/cupy/cuda/memory.so", framework | stock | folded_path},
      {"/env/site-packages/extension.so", framework | folded_path},
      {"/env/bin/python", interpreter | folded_path},
      {"/opt/libpython3.12.so", interpreter | folded_binary},
      {"/opt/libffi.so.8", binding | folded_path},
      {"/opt/cuda_utils.so", binding},
      {"/usr/include/stdio.h", folded_path},
  }));
  CAPTURE(path);
  unsigned traits = 0;
  for (unsigned trait = engine; trait <= launch_relay; trait <<= 1) traits |= is(Trait{trait}, path) ? trait : 0;
  CHECK(traits == expected);
}

TEST_CASE("A pool that cannot be seen into is known by its library", "[core]") {
  using gpucheck::known::closed_pool_owner;
  CHECK(closed_pool_owner("/env/site-packages/jaxlib/xla_extension.so") == "JAX");
  CHECK(closed_pool_owner("/env/site-packages/jax_plugins/xla_cuda13/plugin.so") == "JAX");
  CHECK(closed_pool_owner("/opt/libtensorflow_framework.so.2") == "TensorFlow");
  CHECK(closed_pool_owner("/opt/libonnxruntime_providers_cuda.so") == "ONNX Runtime");
  CHECK(closed_pool_owner("/env/site-packages/librmm/lib64/librmm.so").empty());
  CHECK(closed_pool_owner("/env/site-packages/torch/lib/libc10_cuda.so").empty());
}
