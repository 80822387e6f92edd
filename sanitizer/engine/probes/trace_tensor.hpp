// The check before a load by the tensor copy engine, which names a tile of a tensor map and no address.
#pragma once

#include "engine/probes/trace_access.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays): device code
namespace gpucheck::trace {

inline constexpr uint32_t kMaxTensorRank = 5;

// A CUtensorMap. Kernels make their own, so a table of those that the host encoded would not do. NVIDIA does not
// document the layout, so the tracer first has the driver encode a map, and reads none unless that one comes out right.
struct TensorMap {
  uint32_t words[15];

  GPUCHECK_HOST_DEVICE Address address() const { return uint64_t{words[1]} << 32 | words[0]; }
  GPUCHECK_HOST_DEVICE uint32_t rank() const { return (words[2] >> 4 & 7) + 1; }
  GPUCHECK_HOST_DEVICE bool is_interleaved() const { return (words[2] >> 11 & 3) != 0; }
  // 0 for the types that pack several elements in a byte.
  GPUCHECK_HOST_DEVICE uint32_t element_bytes() const { return 0x28442884421ULL >> 4 * (words[2] >> 7 & 15) & 15; }
  GPUCHECK_HOST_DEVICE int64_t size(uint32_t axis) const { return int64_t{words[8 + axis]} + 1; }
  GPUCHECK_HOST_DEVICE uint64_t stride(uint32_t axis) const {
    return (uint64_t{words[7] >> 4 * (axis - 1) & 15} << 32 | words[2 + axis]) << 4;
  }
  GPUCHECK_HOST_DEVICE uint32_t tile(uint32_t axis) const {
    return (axis == 0 ? words[13] >> 24 : words[14] >> 8 * (axis - 1) & 0xFF) + 1;
  }
  GPUCHECK_HOST_DEVICE uint32_t step(uint32_t axis) const { return (words[13] >> 3 * axis & 7) + 1; }
};

// One thread does this for a whole tile, so a chunk gets a closer look only if it has a word of the NaN range.
GPUCHECK_HOST_DEVICE void check_tensor_row(TraceData& data, uint64_t pc, Address begin, uint32_t bytes) {
  const uint32_t index = check_place(data, {pc, begin, bytes, true, false, nullptr});
  if (index == kNoRegion) return;
  TraceRegion& region = data.regions[index];
  const Address end = begin + bytes;
  const uint64_t chunks = chunk_bit(region, begin) | chunk_bit(region, end - 1);
  if ((region.chunks_read & chunks) != chunks) set_bits(&region.chunks_read, chunks);
  if ((region.flags & TraceRegion::kMayHoldPoison) == 0) return;

  for (Address at = begin / kChunkBytes * kChunkBytes; at < end; at += kChunkBytes) {
    const Chunk chunk = *pointer_to<const Chunk>(at);
    if (!has_nan_word(chunk) && region.cast.mask == 0) continue;
    const Address from = at < begin ? begin : at;
    const Address to = at + kChunkBytes < end ? at + kChunkBytes : end;
    check_poison(data, {pc, from, static_cast<uint32_t>(to - from), true, false, nullptr}, index);
  }
}

// The engine reads nothing of a tile that lies beyond the map's sizes.
GPUCHECK_HOST_DEVICE void check_tensor_load(TraceData& data, uint64_t pc, const TensorMap& map, const int32_t* corner,
                                            uint32_t rank) {
  const uint32_t element_bytes = map.element_bytes();
  if (rank != map.rank() || rank > kMaxTensorRank || element_bytes == 0 || map.is_interleaved()) return;
  data.evidence.has_tensor_loads = 1;
  const int64_t first = corner[0] < 0 ? 0 : corner[0];
  const int64_t end = int64_t{corner[0]} + map.tile(0) < map.size(0) ? int64_t{corner[0]} + map.tile(0) : map.size(0);

  for (uint32_t row = 0; first < end; ++row) {
    Address address = map.address() + first * element_bytes;
    bool is_inside = true;
    uint32_t rest = row;
    for (uint32_t axis = 1; axis < rank; ++axis) {
      const uint32_t count = (map.tile(axis) + map.step(axis) - 1) / map.step(axis);
      const int64_t at = int64_t{corner[axis]} + int64_t{rest % count} * map.step(axis);
      rest /= count;
      is_inside &= at >= 0 && at < map.size(axis);
      address += at * map.stride(axis);
    }
    if (rest != 0) return;
    if (is_inside) check_tensor_row(data, pc, address, static_cast<uint32_t>(end - first) * element_bytes);
  }
}

}  // namespace gpucheck::trace
// NOLINTEND(modernize-avoid-c-arrays)
