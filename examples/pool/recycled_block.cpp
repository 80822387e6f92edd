// The second step writes only half of its block, and the rest still holds the first step's values. To a checker that
// sees only the pool's one allocation, all of it was written. `recycled_block --fixed` writes the whole block.
// expect: uninit-download
#include <cstdio>
#include <string_view>

#include "scratch_pool.hpp"

using namespace gpucheck;

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && std::string_view(argv[1]) == "--fixed";
  const Stream stream;
  ScratchPool pool(4, 1024, stream);

  for (const int step : {1, 2}) {
    const View<float> scores = pool.take(1000);
    fill(scores.first(step == 1 || fixed ? 1000 : 500), static_cast<float>(step), stream);
    std::printf("last score of step %d: %g\n", step, download(scores, stream).back());  // <- here
    pool.give_back(scores);
  }
}
