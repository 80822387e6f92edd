#include "engine/policy/inside_faults.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "engine/policy/array_crossings.hpp"

namespace gpucheck {
namespace {

using InsideKind = InsideHit::Kind;

// Of each kind. An unrolled loop has many instructions for one line.
constexpr size_t kMaxInsideFaults = 8;

InsideShape::Index index_in(const InsideShape::Index& size, uint64_t place) {
  return {static_cast<uint32_t>(place % size[0]), static_cast<uint32_t>(place / size[0] % size[1]),
          static_cast<uint32_t>(place / size[0] / size[1])};
}

class InsideJudge {
 public:
  InsideJudge(const Trace& trace, const InsideWatch& watch, const InsideResult& result)
      : trace_(trace), watch_(watch), result_(result) {
    for (const InsideHit& hit : result.hits) {
      if (hit.kind == InsideKind::leads_to_atomic) atomic_loads_.insert(hit.own.pc);
    }
  }

  // By kind and instructions. Of two hits there, it keeps the graver.
  using Faults = std::map<std::tuple<InsideKind, uint64_t, uint64_t>, InsideFault>;

  Faults faults() {
    Faults found;
    for (const InsideHit& hit : result_.hits) {
      const std::optional<InsideFault> fault = judge(hit);
      if (!fault) continue;
      InsideFault& kept = found.try_emplace({hit.kind, fault->hit.own.pc, fault->hit.other.pc}, *fault).first->second;
      if (kept.is_doubtful && !fault->is_doubtful) kept = *fault;
    }
    for (const InsideFault& fault : array_crossings(trace_, watch_, result_))
      found.try_emplace({fault.hit.kind, fault.hit.own.pc, 0}, fault);
    return found;
  }

 private:
  struct UseRange {
    cubin::Use least = cubin::Use::computed;
    cubin::Use most = cubin::Use::selected;
  };

  UseRange uses_of(const InsideHit::Side& side, uint32_t words) {
    if (side.touch != SharedTouch::read && side.touch != SharedTouch::atomic)
      return {cubin::Use::computed, cubin::Use::computed};
    const auto [known, is_new] = uses_.try_emplace(side.pc);
    if (is_new) known->second = trace_.ticket->uses_of_load(side.pc);
    UseRange range;
    for (size_t word = 0; word < known->second.size(); ++word) {
      if ((words >> word & 1) == 0) continue;
      range = {std::min(range.least, known->second[word]), std::max(range.most, known->second[word])};
    }
    return range;
  }

  bool is_guess(const InsideHit::Side& side, uint32_t words) {
    return side.touch == SharedTouch::read && uses_of(side, words).most == cubin::Use::selected;
  }

  std::optional<InsideFault> judge(InsideHit hit) {
    // Whichever thread came first, the finding is the same: a read is its place, or else the later instruction.
    const auto rank = [](const InsideHit::Side& side) { return std::pair(side.touch == SharedTouch::read, side.pc); };
    if (hit.other.pc != 0 && rank(hit.other) > rank(hit.own)) std::swap(hit.own, hit.other);
    switch (hit.kind) {
      case InsideKind::race: {
        // With gaps, the hit that says so may have been lost.
        const bool is_part_of_atomic = hit.other.touch == SharedTouch::atomic && hit.own.touch == SharedTouch::read &&
                                       (result_.has_gaps || atomic_loads_.contains(hit.own.pc));
        if (is_part_of_atomic || is_guess(hit.own, hit.words)) return std::nullopt;
        return InsideFault{hit, hit.is_equal || (hit.is_in_one_warp && !hit.is_in_flight)};
      }
      case InsideKind::unwritten: {
        const auto [least, most] = uses_of(hit.own, hit.words);
        // What is only moved, beside written words, is padding.
        if (most != cubin::Use::computed && (least != cubin::Use::moved || !hit.is_whole)) return std::nullopt;
        return InsideFault{hit, most != cubin::Use::computed};
      }
      case InsideKind::outside: return is_guess(hit.own, hit.words) ? std::nullopt : std::optional(InsideFault{hit});
      case InsideKind::leads_to_atomic:
      case InsideKind::at_array_end: return std::nullopt;
      default: return InsideFault{hit};
    }
  }

  const Trace& trace_;
  const InsideWatch& watch_;
  const InsideResult& result_;
  std::set<uint64_t> atomic_loads_;
  std::map<uint64_t, cubin::Uses> uses_;
};

void judge_watch(const Trace& trace, const InsideWatch& watch, const InsideResult& result, const Options& options,
                 InsideVerdict& verdict) {
  const InsideShape& shape = watch.shape;
  const InsideJudge::Faults faults = InsideJudge(trace, watch, result).faults();
  verdict.is_complete &= !result.has_gaps;

  bool has_bad_barrier = false;
  std::set<uint64_t> racing;
  std::set<InsideKind> certain;
  for (const auto& [key, fault] : faults) {
    const InsideKind kind = fault.hit.kind;
    has_bad_barrier |=
        (kind == InsideKind::other_barrier || kind == InsideKind::not_in_mask) && options.wants("bad-barrier"_check);
    if (!fault.is_doubtful) certain.insert(kind);
    if (kind == InsideKind::race) racing.insert({fault.hit.own.pc, fault.hit.other.pc});
  }

  const auto place_of = [&](const InsideHit& hit, const InsideHit::Side& side) {
    KernelPlace place = trace.ticket->locate(side.pc);
    place.block = index_in(shape.grid, hit.block);
    place.thread = index_in(shape.block, side.thread);
    return place;
  };
  std::map<InsideKind, size_t> counts;
  for (auto [key, fault] : faults) {
    const InsideHit& hit = fault.hit;
    const bool is_unwritten = hit.kind == InsideKind::unwritten;
    const bool rests_on_order = is_unwritten || hit.kind == InsideKind::race;
    // Before Hopper, it is not known where cooperative groups keep the flags of their wide tiles.
    if (shape.code.may_signal && (rests_on_order || (hit.kind == InsideKind::outside && shape.code.begin == 0))) {
      verdict.is_complete = false;
      continue;
    }
    const bool is_aftermath = (rests_on_order && has_bad_barrier) ||
                              (is_unwritten && racing.contains(hit.own.pc) && options.wants("shared-race"_check));
    // Instructions of one line differ in how sure their fault is, and the line is to get one finding.
    if (is_aftermath || (fault.is_doubtful && certain.contains(hit.kind)) || ++counts[hit.kind] > kMaxInsideFaults)
      continue;
    fault.layout = watch.layout;
    fault.stack = trace.stack;
    fault.launch = trace.number;
    fault.kernel = place_of(hit, hit.own);
    if (hit.other.pc != 0) fault.other = place_of(hit, hit.other);
    verdict.faults.push_back(std::move(fault));
  }
}

}  // namespace

InsideVerdict judge_inside(const Trace& trace, std::span<const InsideResult> results, const Options& options) {
  const std::vector<InsideWatch>& watches = trace.inside.watches;
  InsideVerdict verdict{.is_complete = trace.inside.is_complete && results.size() == watches.size()};
  for (size_t i = 0; i < results.size(); ++i) judge_watch(trace, watches.at(i), results[i], options, verdict);
  return verdict;
}

}  // namespace gpucheck
