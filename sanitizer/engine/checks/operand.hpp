// The checks on an operation whose operands are declared: a cuBLAS call, or a launch described through the C API.
#pragma once

#include <boost/container/small_vector.hpp>
#include <optional>
#include <string_view>

#include "engine/checks/bad_copy.hpp"
#include "engine/findings/finding.hpp"
#include "engine/probes/scan.hpp"

namespace gpucheck {

struct Operand {
  Extent extent;
  bool reads = false;
  bool writes = false;
  const char* role = nullptr;    // such as "C"; without one, it goes by its number
  const char* advice = nullptr;  // a fix for unwritten bytes that is better than the general one
  size_t number = 0;
  bool is_certain = true;  // if not, it may be used in any way or not at all, and is never at fault
};

using Operands = boost::container::small_vector<Operand, 6>;

// host-pointer, use-after-free and out-of-bounds.
std::optional<Finding> check_operand_place(std::string_view operation, const Operand& operand, const CopyPlace& place,
                                           bool device_reads_pageable, const Stack* stack);

Finding unwritten_operand(std::string_view operation, const Operand& operand, const Allocation& buffer,
                          const ScanCounts& poison, const Stack* stack);

// `after` is a scan of the bytes that the map covers, made after a launch that was given the map.
std::optional<Finding> check_tensor_map(const Allocation& buffer, const Extent& mapped, const ScanCounts& after,
                                        const Stack* stack);

}  // namespace gpucheck
