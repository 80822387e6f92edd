#include "engine/checks/cuda_error/out_of_memory.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

namespace gpucheck {
namespace {

constexpr size_t kSitesShown = 8;        // a screenful, with their stacks
constexpr size_t kMinStepsOfGrowth = 4;  // fewer could be the start-up

struct Holder {
  const Stack* stack = nullptr;
  Cost held;
  Cost duplicates;
  std::set<uint64_t> launches;  // made before each allocation
  uint64_t allocations = 0;     // the freed ones too
};

bool is_users(const Frame& frame) {
  return (frame.source != nullptr ? origin_of_library(frame.source->file) : frame.module->origin) == Origin::program;
}

// One line of the user's reaches the allocator by many paths through a framework, and they all count as that line.
class Holders {
 public:
  explicit Holders(const CostTable& costs) : costs_(costs) {}

  Holder& of(const Stack* stack) {
    Holder*& holder = by_stack_[stack];
    if (holder != nullptr) return *holder;
    const std::vector<Frame> line(std::ranges::find_if(stack->frames, is_users), stack->frames.end());
    holder = &by_line_.try_emplace({line, line.empty() ? stack : nullptr}, Holder{stack}).first->second;
    holder->allocations += costs_.allocations_at(stack);
    return *holder;
  }

  std::vector<Holder> largest() const {
    std::vector<Holder> holders;
    holders.reserve(by_line_.size());
    for (const auto& [line, holder] : by_line_) holders.push_back(holder);
    std::ranges::sort(holders, std::greater{}, [](const Holder& holder) { return holder.held.bytes; });
    holders.resize(std::min(holders.size(), kSitesShown));
    return holders;
  }

 private:
  const CostTable& costs_;
  std::map<const Stack*, Holder*> by_stack_;
  std::map<std::pair<std::vector<Frame>, const Stack*>, Holder> by_line_;
};

}  // namespace

void explain_out_of_memory(Finding& finding, const Backend& device, const Checker& check) {
  const auto is_there = [&](const Allocation& buffer) {
    return buffer.is_live() && buffer.backend == &device && buffer.space == Space::device &&
           buffer.allocated_at != nullptr;
  };
  uint64_t pool_bytes = 0;
  for (const AllocationPtr& buffer : check.model.allocations.outer(is_there))
    pool_bytes += buffer->is_pool ? buffer->bytes : 0;
  const std::vector<AllocationPtr> live = check.model.allocations.innermost(is_there);
  check.probes.pending.collect();
  auto duplicates_in = check.events.publish(DuplicatesWanted{live}).duplicates;

  Holders holders(check.costs);
  Cost total;
  uint64_t in_pools = 0;
  for (const AllocationPtr& buffer : live) {
    Holder& holder = holders.of(buffer->allocated_at);
    holder.held += {1, buffer->bytes};
    holder.launches.insert(buffer->allocated_launch);
    total += {1, buffer->bytes};
    if (buffer->allocator == Allocator::pool_block) in_pools += buffer->bytes;
    holder.duplicates += duplicates_in[buffer.get()];
  }
  if (live.empty()) return;
  std::string note =
      fmt::format("This process holds {} in {}.", size_text(total.bytes), count_of(total.calls, "buffer"));
  if (pool_bytes > in_pools) note += fmt::format(" Its pools keep another {} spare.", size_text(pool_bytes - in_pools));
  finding.notes.push_back(std::move(note));

  for (const auto& [stack, held, duplicates, launches, allocations] : holders.largest()) {
    std::string text = fmt::format("{} in {}", size_text(held.bytes), count_of(held.calls, "buffer"));
    if (launches.size() >= kMinStepsOfGrowth && 2 * held.calls > allocations) text += ", growing as the program runs";
    if (duplicates.calls != 0) text += fmt::format(", with {} of duplicates", size_text(duplicates.bytes));
    finding.sites.emplace_back(std::move(text), stack);
  }
}

}  // namespace gpucheck
