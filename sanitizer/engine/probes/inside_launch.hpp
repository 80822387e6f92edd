// The host's side of watching the inside of a launch's blocks.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "engine/base/inside_code.hpp"
#include "engine/probes/inside_data.hpp"
#include "protocol/options.hpp"

namespace gpucheck {

bool checks_inside(const Options& options);

struct InsideShape {
  using Index = std::array<uint32_t, 3>;

  // For as many blocks as fit in `room` bytes, or for a sample of them.
  InsideLayout layout(bool wants_all_blocks, uint64_t room) const;

  cubin::Inside code;
  Index grid{};
  Index block{};
  uint32_t dynamic_bytes = 0;
  const void* kernel = nullptr;  // tells a graph's apart
  bool is_node = false;
};

struct InsideWatch {
  InsideShape shape;
  InsideLayout layout{};
};

struct InsideChoice {
  std::vector<InsideWatch> watches;  // their tables fit in kInsideTableBytes together
  bool is_complete = true;
};

// `shapes` are a launch's own, or those of a graph's nodes. Unless it `wants_all`, one node stands for the others of
// its kernel, and a graph with too many kernels has others watched on each `turn`.
InsideChoice choose_watches(std::span<const InsideShape> shapes, bool wants_all, uint64_t turn);

struct InsideResult {
  std::vector<InsideHit> hits;  // in the order in which they happened
  bool has_gaps = false;
};

// The launch may still be running.
InsideResult read_inside(const InsideAnswer& answer);

}  // namespace gpucheck
