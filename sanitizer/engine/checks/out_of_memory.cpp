#include "engine/checks/out_of_memory.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "engine/policy/copy_record.hpp"

namespace gpucheck {
namespace {

constexpr size_t kSitesShown = 8;
constexpr size_t kMinStepsOfGrowth = 4;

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
  explicit Holders(Ledger& ledger) : ledger_(ledger) {}

  Holder& of(const Stack* stack) {
    Holder*& holder = by_stack_[stack];
    if (holder != nullptr) return *holder;
    const std::vector<Frame> line(std::ranges::find_if(stack->frames, is_users), stack->frames.end());
    holder = &by_line_.try_emplace({line, line.empty() ? stack : nullptr}, Holder{stack}).first->second;
    holder->allocations += ledger_.memory_at(stack).allocations;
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
  Ledger& ledger_;
  std::map<const Stack*, Holder*> by_stack_;
  std::map<std::pair<std::vector<Frame>, const Stack*>, Holder> by_line_;
};

}  // namespace

void explain_out_of_memory(Finding& finding, const std::vector<AllocationPtr>& live, uint64_t pool_bytes,
                           Ledger& ledger) {
  Holders holders(ledger);
  std::set<uint64_t> contents;
  Cost total;
  uint64_t in_pools = 0;
  for (const AllocationPtr& buffer : live) {
    Holder& holder = holders.of(buffer->allocated_at);
    holder.held += {1, buffer->bytes};
    holder.launches.insert(buffer->allocated_launch);
    total += {1, buffer->bytes};
    if (buffer->allocator == Allocator::pool_block) in_pools += buffer->bytes;
    for (const auto& copy : buffer->copies) {
      if (copy->intact && copy->content && !contents.insert(*copy->content).second)
        holder.duplicates += {1, copy->extent.bytes()};
    }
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
