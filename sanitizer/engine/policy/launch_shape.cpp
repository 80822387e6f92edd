#include "engine/policy/launch_shape.hpp"

#include <algorithm>
#include <bit>

namespace gpucheck {
namespace {

// Later uploads to the same buffer are a training loop's batches.
constexpr uint32_t kMaxTellingUploads = 8;

}  // namespace

void LaunchShape::read(const Launch& launch, const Stack* stack, const AllocationMap& allocations) {
  is_stock = !launch.is_graph && stack->is_stock();
  const Arguments& arguments = launch.arguments;
  site = mix(mix(0, address_of(launch.code)), address_of(stack));
  signature = mix(site, arguments.zeros);
  if (!is_stock) signature = mix(mix(signature, std::bit_width(launch.blocks)), launch.threads_per_block);
  exact = mix(launch.blocks, arguments.values);

  const uint64_t block_bytes = 4 * std::max<uint64_t>(launch.threads_per_block, 1);
  for (const auto& [pointer, word, is_whole_argument] : arguments.pointers) {
    AllocationPtr found = allocations.find(pointer);
    const Allocation* buffer = found.get();
    if (buffer == nullptr) {
      if (is_whole_argument) signature = mix(signature, 1);
      continue;
    }
    const auto place = static_cast<uint32_t>(is_stock ? word : operands.size());
    operands.emplace_back(std::move(found), Address{pointer}, bool{is_whole_argument}, buffer->contents.is_fresh(),
                          place);
    if (is_stock && !is_whole_argument) continue;
    const uint64_t room = buffer->end() - std::min<Address>(pointer, buffer->end());
    const uint64_t state = !buffer->is_live() ? 2 : buffer->contents.is_fresh() ? 3 : 4;
    const uint64_t size_class = is_stock ? 0 : std::bit_width(room) << 1 | (room % block_bytes == 0 ? 1 : 0);
    signature = mix(signature, state | size_class << 8);
    // Uploads bring new indices and pointers, which is where a known kernel goes astray.
    exact = mix(mix(mix(exact, room), address_of(buffer->allocated_at)), std::min(buffer->uploads, kMaxTellingUploads));
    has_freed_operand |= !buffer->is_live() && is_whole_argument;
  }
  exact = mix(exact, signature);
}

const Allocation* LaunchShape::buffer_at(uint32_t place) const {
  const auto found = std::ranges::lower_bound(operands, place, {}, &LaunchOperand::place);
  return found != operands.end() && found->place == place ? found->buffer.get() : nullptr;
}

}  // namespace gpucheck
