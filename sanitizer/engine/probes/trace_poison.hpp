// How a traced kernel notices that it loads poison, and what it then does with it.
#pragma once

#include "engine/probes/trace_hits.hpp"

namespace gpucheck::trace {

// Struct padding is at most 15 bytes, and a field next to it can match the tag by chance.
inline constexpr uint32_t kWideRunWords = 8;
// Random bits have 32 words that are nearly a tag within this reach, on average.
inline constexpr uint32_t kChanceWindowWords = 16384;
// How far a sum of integers that began at a tag is taken to stray.
inline constexpr uint32_t kNearTag = 256;

GPUCHECK_HOST_DEVICE uint32_t word_at(Address address) { return current(pointer_to<const uint32_t>(address)); }

GPUCHECK_HOST_DEVICE bool is_poison(const Tags& tags, const TraceRegion& region, Address word) {
  return word >= region.begin && word + 4 <= region.end && is_unwritten_at(word, tags, region.cast);
}

GPUCHECK_HOST_DEVICE bool is_near_tag(const Tags& tags, uint32_t word) {
  return word - tags.fresh + kNearTag < 2 * kNearTag || word - tags.host + kNearTag < 2 * kNearTag;
}

GPUCHECK_HOST_DEVICE bool has_lookalike(const Tags& tags, const TraceRegion& region, Address word, uint32_t reach) {
  for (uint64_t step = 4; step <= uint64_t{4} * reach; step += 4) {
    const bool before = word - region.begin >= step;
    const bool after = word + step + 4 <= region.end;
    if (!before && !after) break;
    if (before && tags.is_lookalike(*pointer_to<const uint32_t>(word - step))) return true;
    if (after && tags.is_lookalike(*pointer_to<const uint32_t>(word + step))) return true;
  }
  return false;
}

// The length of the run of poison through `word`, up to kWideRunWords. A buffer that is all poison counts as wide.
GPUCHECK_HOST_DEVICE uint32_t run_length(const Tags& tags, const TraceRegion& region, Address word) {
  Address begin = word;
  Address end = word + 4;
  constexpr uint64_t kWideBytes = uint64_t{4} * kWideRunWords;
  while (end - begin < kWideBytes && is_poison(tags, region, end)) end += 4;
  while (end - begin < kWideBytes && is_poison(tags, region, begin - 4)) begin -= 4;
  return begin == region.begin && end + 4 > region.end ? kWideRunWords : static_cast<uint32_t>((end - begin) / 4);
}

// A bit for each of the words from `first` on that is poison.
GPUCHECK_HOST_DEVICE uint32_t poison_lanes(const Tags& tags, const TraceRegion& region, Address first, uint32_t words) {
  uint32_t lanes = 0;
  for (uint32_t i = 0; i < words; ++i) lanes |= (is_poison(tags, region, first + uint64_t{4} * i) ? 1U : 0U) << i;
  return lanes;
}

// A kernel may load the vector in which an array begins or ends, and mask the rest. A hole between written lanes is
// neither, and nor is a lane that is also unwritten in the vectors nearby.
GPUCHECK_HOST_DEVICE bool is_forgotten_lane(const Tags& tags, const TraceRegion& region, Address first,
                                            uint32_t words) {
  const uint32_t lanes = poison_lanes(tags, region, first, words);
  const uint32_t written = ~lanes & ((1U << words) - 1);
  if ((lanes & (lanes + 1)) != 0 && (written & (written + 1)) != 0) return true;
  const uint64_t stride = uint64_t{4} * (words == 3 ? 4 : words);
  for (uint64_t step = stride; step <= 2 * stride; step += stride) {
    if (poison_lanes(tags, region, first + step, words) == lanes) return true;
  }
  return false;
}

GPUCHECK_HOST_DEVICE void check_poison(TraceData& data, const Access& access, uint32_t index) {
  const Tags& tags = data.tags;
  TraceRegion& region = data.regions[index];
  const Address first = access.address / 4 * 4;
  uint32_t words = 0;
  uint32_t unwritten = 0;
  for (Address word = first; word < access.address + access.size && word + 4 <= region.end; word += 4, ++words) {
    if (word < region.begin || (access.used_bytes != 0 && (access.used_bytes >> 4 * words & 0xF) == 0)) continue;
    const uint32_t value = word_at(word);
    if (tags.is_unwritten(value) || (region.cast.mask != 0 && is_poison(tags, region, word))) {
      ++unwritten;
    } else if (tags.is_lookalike(value) && !access.writes && !is_near_tag(tags, value)) {
      // A kernel that works in place may overwrite these before a lone match has looked around for them.
      if ((region.flags & TraceRegion::kHeldRandomBits) == 0) set_bits(&region.flags, TraceRegion::kHeldRandomBits);
    }
  }
  if (data.settings.is_cast && unwritten != words) data.evidence.data_was_read = 1;
  if (unwritten == 0) return;

  const uint32_t run = unwritten == words ? run_length(tags, region, first) : 0;
  if (access.size < 4 && run < kWideRunWords) return;
  add(&data.evidence.poison_bytes_read, access.size < 4 ? access.size : 4 * unwritten);
  const HitKind kind = run >= kWideRunWords ? HitKind::poison_wide
                       : run != 0           ? HitKind::poison_narrow
                       : access.used_bytes != 0 && is_forgotten_lane(tags, region, first, words)
                           ? HitKind::poison_lane
                           : HitKind::poison_partial;
  TraceHit* hit = record(data, access, kind, index);
  if (hit == nullptr || run >= 4) return;
  // Two tags in a row come by chance only in data that is dense with lookalikes, such as loud 16-bit audio.
  const bool is_lone = run < 2 && unwritten < 2;
  hit->is_lone = is_lone;
  hit->chance = has_lookalike(tags, region, first, is_lone ? kChanceWindowWords : 4);
}

GPUCHECK_HOST_DEVICE bool is_nan_half(uint32_t half) { return half > 0x7F80 && half <= 0x7FFF; }

// Whether a cast between floating-point types can have made this word of a tag.
GPUCHECK_HOST_DEVICE bool is_cast_nan(const Tags& tags, uint32_t word) {
  const uint32_t low = word & 0xFFFF;
  if (is_nan_half(word >> 16) && (low % 0x2000 == 0 || is_nan_half(low) || low == 0xFFFF)) return true;
  return word == Tags::widened(tags.fresh) || word == Tags::widened(tags.host) || word == Tags::narrowed(tags.fresh);
}

// Learns what the cast makes of poison. Threads race here, but those that matter store the same bytes.
GPUCHECK_HOST_DEVICE void note_cast_value(TraceData& data, const Access& access) {
  const uint32_t unit = access.size < 4 ? access.size : 4;
  const auto* bytes = static_cast<const uint8_t*>(access.stored);
  for (uint32_t at = 0; at < access.size; at += unit) {
    uint32_t value = 0;
    for (uint32_t i = 0; i < unit; ++i) value |= uint32_t{bytes[at + i]} << 8 * i;
    const bool is_nan = unit == 2 ? is_nan_half(value) : is_cast_nan(data.tags, value);
    StoredBytes& seen = is_nan ? data.evidence.nans : data.evidence.others;
    const auto place = static_cast<uint32_t>((access.address + at) % 8);
    for (uint32_t i = 0; i < unit && place + i < 8 && seen.is_set[place + i] == 0; ++i) {
      seen.values[place + i] = bytes[at + i];
      seen.is_set[place + i] = 1;
    }
  }
}

// Tells poison that was only moved from poison that went through arithmetic.
GPUCHECK_HOST_DEVICE void note_stored_value(TraceData& data, const Access& access) {
  if (current(&data.evidence.poison_bytes_read) == 0) return;
  if (data.settings.is_cast) note_cast_value(data, access);
  const Tags& tags = data.tags;
  uint32_t moved = 0;
  bool nan = false;
  if (access.size == 1) {
    const uint8_t byte = *static_cast<const uint8_t*>(access.stored);
    if (byte == tag_byte(tags.fresh, access.address) || byte == tag_byte(tags.host, access.address)) moved = 1;
  } else if (access.size == 2) {
    const uint32_t half = *static_cast<const uint16_t*>(access.stored);
    if (half == tags.fresh >> 16 || half == (tags.fresh & 0xFFFF) || half == tags.host >> 16 ||
        half == (tags.host & 0xFFFF)) {
      moved = 2;
    } else {
      nan = half == 0x7FFF || half == 0x7FC0;
    }
  }
  for (uint32_t i = 0; i < access.size / 4; ++i) {
    const uint32_t word = static_cast<const uint32_t*>(access.stored)[i];
    if (tags.is_unwritten(word)) {
      moved += 4;
    } else {
      // Arithmetic gives the one canonical NaN, and a sum of integers stays near the tag. Any other word of the NaN
      // range is more likely a hash, or the low half of a double.
      nan |= word == 0x7FFFFFFF || word == 0x7FFF7FFF || word == 0x7FC07FC0 ||
             (access.size == 4 && is_near_tag(tags, word));
    }
  }
  if (moved != 0) add(&data.evidence.poison_bytes_stored, moved);
  if (nan) data.evidence.nan_stored = 1;
}

// For a store to shared or local memory, which is how a struct's padding comes to be "used" by the load before it.
GPUCHECK_HOST_DEVICE void note_staged_value(TraceData& data, const void* stored, uint32_t size) {
  for (uint32_t i = 0; i < size / 4; ++i) {
    if (data.tags.is_unwritten(static_cast<const uint32_t*>(stored)[i])) data.evidence.poison_staged = 1;
  }
}

}  // namespace gpucheck::trace
