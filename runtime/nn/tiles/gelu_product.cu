// The products on either side of a GELU, in bf16, with the GELU applied before their results leave the registers. That
// saves two fifths of the bytes that they move. cuBLASLt can do the same only for the approximation by tanh.
//
// A block keeps the weights of 128 wide columns in shared memory. Its groups of four warps then take 64 rows at a time,
// straight from memory and without waiting for each other, so one's product overlaps another's GELU.
#include "ops/normal.cuh"
#include "tiles/mma.cuh"
#include "tiles/warpgroup.cuh"

namespace gpucheck::nn::tiles {

template <bool kForward>
struct GeluProduct : Needs<90, 384, 1> {
  static constexpr int kColumns = 128, kRows = 64, kGroups = kMostThreads / 128;
  static constexpr int kRun = 64;  // of the depth, that is loaded at once
  static constexpr uint32_t kAlignment = 1024;
  using Sums = float[16][4];
  int rows, depth, width;
  int crews;  // blocks that share the rows

  // Shuffled along both axes. Returns their address.
  __device__ uint32_t stage_weights(const Bf16* weight) const {
    char* const base = ptx::shared_memory<char>();
    char* const slabs = base + (-ptx::shared_address(base) & (kAlignment - 1));
    const int height = kForward ? kColumns : depth;
    const int pitch = kForward ? depth : width;
    weight += first_column() * (kForward ? depth : 1);
    for (int slab = 0; slab < (kForward ? depth : kColumns) / 64; ++slab) {
#pragma unroll 4
      for (int row = warp(); row < height; row += kMostThreads / 32) {
        ptx::start_copy<4>(slabs + (slab * height + row) * 128 + (4 * lane() ^ row % 8 * 16),
                           weight + shuffled(row) * pitch + slab * 64 + shuffled(2 * lane()), true);
      }
    }
    return ptx::shared_address(slabs);
  }

  __device__ int first_column() const { return static_cast<int>(blockIdx.x) % (width / kColumns) * kColumns; }
  // This warp's, among all that share its columns.
  __device__ int rank() const { return static_cast<int>(blockIdx.x) / (width / kColumns) * 4 * kGroups + warp(); }
  __device__ size_t place_of(int row, int piece) const {
    return static_cast<size_t>(lesser(row, rows - 1)) * width + first_column() + 32 * piece + 8 * quad();
  }

  struct Run {
    uint4 pieces[2][2];  // [32 of the depth][row]
  };
  __device__ Run load_run(const Bf16* narrow, int row, int deep) const {
    Run run;
    for (int i = 0; i < 4; ++i) {
      const Bf16* const first = narrow + static_cast<size_t>(lesser(row + i % 2 * 8, rows - 1)) * depth + deep;
      run.pieces[i / 2][i % 2] = reinterpret_cast<const uint4*>(first)[i / 2 * 4 + quad()];
    }
    return run;
  }

  __device__ void add_run(Sums& sums, const Run& run, uint32_t weights, int deep) const {
    uint32_t left[4][4];
    for (int piece = 0; piece < 2; ++piece) {
      for (int half = 0; half < 2; ++half) {
        const uint4 words = run.pieces[piece][half];
        left[2 * piece][half] = words.x;
        left[2 * piece][2 + half] = words.y;
        left[2 * piece + 1][half] = words.z;
        left[2 * piece + 1][2 + half] = words.w;
      }
    }
    ptx::begin_products(sums);
    GPUCHECK_UNROLL
    for (int step = 0; step < 4; ++step) {
      const uint64_t right = kForward ? ptx::describe_slabs(weights + deep * 2 * kColumns + 32 * step, 16)
                                      : ptx::describe_slabs(weights + (deep + 16 * step) * 128, depth * 128);
      ptx::start_product<kForward>(sums, left[step], right);
    }
    ptx::finish_products(sums);
  }

  // Calls begin(row) before, and finish(row, sums) after, each product. The lane's rows are `row` and `row` + 8.
  template <class Begin, class Finish>
  __device__ void for_each_product(const Bf16* narrow, const Bf16* weight, Begin begin, Finish finish) const {
    const uint32_t weights = stage_weights(weight);
    const int step = crews * kGroups * kRows;
    int row = 16 * rank() + line();
    Run runs[2] = {load_run(narrow, row, 0), load_run(narrow, row, kRun)};
    ptx::finish_copies_for_products();
    for (; row / kRows * kRows < rows; row += step) {
      begin(row);
      Sums sums = {};
      for (int deep = 0; deep < depth; deep += 2 * kRun) {
        const bool is_last = deep + 2 * kRun == depth;
        GPUCHECK_UNROLL
        for (int i = 0; i < 2; ++i) {
          add_run(sums, runs[i], weights, deep + i * kRun);
          runs[i] = load_run(narrow, is_last ? row + step : row, (is_last ? 0 : deep + 2 * kRun) + i * kRun);
        }
      }
      finish(row, sums);
    }
  }
};

struct GeluProductForward : GeluProduct<true> {
  __device__ void operator()(Bf16* output, Bf16* slopes, const Bf16* input, const Bf16* weight,
                             const Bf16* bias) const {
    const auto finish = [&](int row, const Sums& sums) {
      GPUCHECK_UNROLL
      for (int i = 0; i < 8; ++i) {
        const auto shift = Pack<8>::at(bias + place_of(0, i / 2));
        Pack<8> values = piece_of(sums, i / 2, i % 2);
        Pack<8> slope;
        for (int j = 0; j < 8; ++j) {
          const float x = values[j] + shift[j];
          const ops::Normal<Bf16> normal(x);
          values[j] = x * normal.below;
          slope[j] = normal.below + x * normal.density;
        }
        if (row + i % 2 * 8 >= rows) continue;
        values.store(output + place_of(row + i % 2 * 8, i / 2));
        slope.store(slopes + place_of(row + i % 2 * 8, i / 2));
      }
    };
    for_each_product(
        input, weight, [](int /*row*/) {}, finish);
  }
};

struct GeluProductBackward : GeluProduct<false> {
  __device__ void operator()(Bf16* gradient, float* shares, const Bf16* slopes, const Bf16* output_gradient,
                             const Bf16* weight) const {
    uint4 slope[8];
    float columns[4] = {};
    const auto begin = [&](int row) {
      for (int i = 0; i < 8; ++i) slope[i] = *reinterpret_cast<const uint4*>(slopes + place_of(row + i % 2 * 8, i / 2));
    };
    for_each_product(output_gradient, weight, begin, [&](int row, const Sums& sums) {
      GPUCHECK_UNROLL
      for (int piece = 0; piece < 4; ++piece) {
        Pack<8> both{};
        GPUCHECK_UNROLL
        for (int half = 0; half < 2; ++half) {
          if (row + 8 * half >= rows) continue;
          const auto factors = Pack<8>::at(reinterpret_cast<const Bf16*>(&slope[2 * piece + half]));
          Pack<8> values = piece_of(sums, piece, half);
          for (int j = 0; j < 8; ++j) both[j] += values[j] *= factors[j];
          values.store(gradient + place_of(row + 8 * half, piece));
        }
        columns[piece] += sum_lines(both);
      }
    });
    for (int piece = 0; 16 * rank() < rows && piece < 4; ++piece)
      shares[place_of(rank(), piece) + line()] = columns[piece];
  }
};

static size_t gelu_product_bytes(size_t depth) {
  return GeluProductForward::kAlignment + depth * GeluProductForward::kColumns * sizeof(Bf16);
}

bool suits_gelu_product(size_t rows, size_t depth, size_t width, const Stream& stream) {
  const ops::Gpu gpu = ops::gpu_of(stream);
  return gpu.own_architecture == 90 && depth % (2 * GeluProductForward::kRun) == 0 &&
         width % GeluProductForward::kColumns == 0 && gelu_product_bytes(depth) <= gpu.shared_bytes &&
         std::max(rows, depth * width) < INT32_MAX / 2;
}

template <class Kernel>
std::pair<Kernel, ops::Grid> plan_gelu_product(Matrix<const Bf16> narrow, size_t weights, const Stream& stream) {
  const auto rows = static_cast<int>(narrow.rows);
  const auto width = static_cast<int>(weights / narrow.columns);
  const int strips = width / Kernel::kColumns;
  const int crews =
      std::clamp(ops::gpu_of(stream).multiprocessors / strips, 1, divide_up(rows, Kernel::kGroups * Kernel::kRows));
  return {{{{}, rows, static_cast<int>(narrow.columns), width, crews}},
          {static_cast<size_t>(strips) * crews, Kernel::kMostThreads, gelu_product_bytes(narrow.columns)}};
}

void gelu_product(View<Bf16> output, View<Bf16> slopes, Matrix<const Bf16> input, View<const Bf16> weight,
                  View<const Bf16> bias, const Stream& stream) {
  const auto [kernel, grid] = plan_gelu_product<GeluProductForward>(input, weight.size(), stream);
  ops::launch_blocks("gelu_product", stream, grid, kernel, writes(output), writes(slopes), reads(input.elements),
                     reads(weight), reads(bias));
}

ops::Sum gelu_product_backward(ops::Sum::Into columns, View<Bf16> gradient, View<const Bf16> slopes,
                               Matrix<const Bf16> output_gradient, View<const Bf16> weight, const Stream& stream) {
  const auto [kernel, grid] = plan_gelu_product<GeluProductBackward>(output_gradient, weight.size(), stream);
  const size_t warps = std::min<size_t>(ops::bands_in(output_gradient.rows), kernel.crews * grid.threads / 32);
  const Out shares = columns.room.first(warps * columns.total.size());
  ops::launch_blocks("gelu_product_backward", stream, grid, kernel, writes(gradient), writes(shares), reads(slopes),
                     reads(output_gradient.elements), reads(weight));
  return {columns.total, shares};
}

}  // namespace gpucheck::nn::tiles
