// Adds rows into a buffer that nothing cleared. Fresh device memory often reads as 0, so this can pass for months.
//
//   gpucheck running_sum           reports uninit-read
//   gpucheck running_sum --fixed   is clean
#include <cstdio>
#include <string_view>

#include <gpucheck/runtime.hpp>

using namespace gpucheck;

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && std::string_view(argv[1]) == "--fixed";
  constexpr size_t kColumns = 1024;
  const Stream stream;

  const auto row = upload(std::vector<float>(kColumns, 0.5F), stream);
  auto totals = fixed ? Buffer<float>::zeros(kColumns, stream) : Buffer<float>::uninitialized(kColumns, stream);
  totals.set_name("totals");

  const auto add = [] GPUCHECK_KERNEL(size_t i, float* sum, const float* term) { sum[i] += term[i]; };
  for (int round = 0; round < 4; ++round) launch("add_row", stream, kColumns, add, updates(totals), reads(row));

  std::printf("on %s, 4 x 0.5 = %g\n", stream.device().description().c_str(), download(totals, stream)[0]);
}
