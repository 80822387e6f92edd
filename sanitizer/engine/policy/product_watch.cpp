#include "engine/policy/product_watch.hpp"

#include <algorithm>
#include <cstring>

namespace gpucheck {
namespace {

// A wait empties the queue, and the device then idles for about this long until the host has refilled it.
constexpr Seconds kCostOfWait{50e-6};

constexpr const char* kBetaAdvice = "pass beta = 0 when the output is fresh, or clear it first.";

const char* table_role(std::string_view matrix) {
  for (const char* role : {"the table of pointers to A", "the table of pointers to B", "the table of pointers to C",
                           "the table of pointers to D", "the table of pointers to x", "the table of pointers to y"}) {
    if (std::string_view(role).ends_with(matrix)) return role;
  }
  return "a table of pointers";
}

bool has_table(const Term& term) { return !term.table.empty(); }

Extent fetched_part(const Extent& table) {
  return {table.address, std::min(table.row_bytes, ProductWatch::kMaxTableEntries * sizeof(Address))};
}

bool holds_unwritten_word(std::span<const std::byte> bytes, const Tags& tags) {
  for (uint32_t word = 0; bytes.size() >= sizeof word; bytes = bytes.subspan(sizeof word)) {
    std::memcpy(&word, bytes.data(), sizeof word);
    if (tags.is_unwritten(word)) return true;
  }
  return false;
}

// False if they are not all that the product reads and writes.
bool list_operands(const Product& product, Operands& operands) {
  if (product.alpha.on_device != 0) operands.push_back({product.alpha.extent(), true, false, "alpha"});
  if (product.beta.on_device != 0) operands.push_back({product.beta.extent(), true, false, "beta"});
  bool is_whole = true;
  for (const Term& term : product.terms) {
    const ReadIf read = product.resolved(term.read);
    const bool reads = read == ReadIf::always;
    const bool is_in_doubt = !reads && read != ReadIf::never;
    is_whole &= !is_in_doubt;
    if (is_in_doubt) operands.push_back({.extent = has_table(term) ? term.table : term.extent, .is_certain = false});
    if (!reads && !term.writes) continue;
    if (has_table(term)) {
      operands.push_back({term.table, true, false, table_role(term.role)});
      is_whole &= term.extent.empty();
    } else {
      const bool is_addend = term.role[0] == 'C' || term.role[0] == 'y';
      operands.push_back({term.extent, reads, term.writes, term.role, is_addend ? kBetaAdvice : nullptr});
    }
  }
  return is_whole;
}

}  // namespace

std::optional<Counter> ProductWatch::check(std::string_view name, Product& product, Queue queue, const Stack* stack) {
  bool is_paid = false;
  if (product.alpha.on_device != 0 || product.beta.on_device != 0 || std::ranges::any_of(product.terms, has_table)) {
    std::unique_lock lock(session_.mutex);
    const std::vector<Extent> places = plan_fetch(product, queue, stack);
    lock.unlock();
    is_paid = !places.empty() && fetch(product, places, queue);
  }
  Operands operands;
  const bool is_whole = list_operands(product, operands);
  const auto outcome = operations_.check({.name = name,
                                          .operands = {operands.data(), operands.size()},
                                          .queue = queue,
                                          .is_blas = !product.lacks_a_matrix,
                                          .is_paid = is_paid,
                                          .is_partial = !is_whole},
                                         stack);
  if (product.lacks_a_matrix) return std::nullopt;
  const bool is_scanned = is_whole && outcome != OperationWatch::Outcome::unscanned;
  return is_scanned ? Counter::launches_scanned : Counter::launches_skipped;
}

// Whether it could be read without a finding.
bool ProductWatch::is_beyond_doubt(const Term& term) {
  if (has_table(term)) return false;
  if (term.read != ReadIf::alpha && term.read != ReadIf::beta) return true;
  const Allocation* buffer = session_.allocations.peek(term.extent.address);
  return buffer != nullptr && buffer->is_live() && buffer->space == Space::device &&
         term.extent.end() <= buffer->end() && !buffer->may_hold_poison && !buffer->unpoisoned;
}

// A copy from host memory to host memory would block, without limit.
bool ProductWatch::can_fetch(const Extent& extent, Queue queue) {
  const AllocationPtr buffer = session_.locate(extent.address);
  return buffer && buffer->is_live() && (buffer->space == Space::device || buffer->space == Space::managed) &&
         (buffer->backend == nullptr || queue.reaches(*buffer)) &&
         extent.end() <= session_.usable_end(*buffer, extent.end());
}

// The scalars, then the tables. Empty if nothing is to be fetched.
std::vector<Extent> ProductWatch::plan_fetch(Product& product, Queue queue, const Stack* stack) {
  session_.pending.judge_oldest();
  const bool needs_values =
      !std::ranges::all_of(product.terms, [this](const Term& term) { return is_beyond_doubt(term); });
  std::vector<Extent> places;
  for (Scalar* scalar : {&product.alpha, &product.beta}) {
    if (scalar->on_device == 0) continue;
    if (needs_values) {
      places.push_back(scalar->extent());
    } else {
      scalar->value = Scalar::Value::nonzero;
    }
  }
  uint64_t bytes = 0;
  for (const Term& term : product.terms) {
    if (has_table(term)) places.push_back(fetched_part(term.table));
    bytes += term.extent.bytes() * (has_table(term) ? places.back().bytes() / sizeof(Address) : 1);
  }
  if (!std::ranges::all_of(places, [&](const Extent& place) { return can_fetch(place, queue); })) {
    product.lacks_a_matrix = true;
    return {};
  }
  const Seconds cost = kCostOfWait + places.size() * Budget::cost_of_job(0) + Budget::cost_of_job(bytes);
  if (places.empty() || session_.patience.is_spent() || !sites_[stack].take(session_.scan_budget, cost)) return {};
  return places;
}

bool ProductWatch::fetch(Product& product, std::span<const Extent> places, Queue queue) {
  const std::shared_ptr<ReadTicket> ticket = queue.backend->read(queue.stream, places);
  if (!ticket || !session_.patience.wait_for(*ticket)) return false;
  const std::byte* next = ticket->bytes();
  const auto take = [&](const Extent& place) {
    return std::span(std::exchange(next, next + place.bytes()), place.bytes());
  };

  // What is itself unwritten is left to the scan, and tells nothing about the matrices.
  for (Scalar* scalar : {&product.alpha, &product.beta}) {
    if (scalar->on_device == 0) continue;
    const auto bytes = take(scalar->extent());
    if (holds_unwritten_word(bytes, session_.tags)) continue;
    scalar->value = Scalar::value_of(bytes.data(), scalar->type, scalar->count);
  }
  const std::lock_guard lock(session_.mutex);
  for (size_t i = 0, count = product.terms.size(); i < count; ++i) {
    const Term term = product.terms[i];
    if (!has_table(term)) continue;
    std::vector<Address> matrices;
    for (auto rest = take(fetched_part(term.table)); !rest.empty(); rest = rest.subspan(sizeof(Address))) {
      if (holds_unwritten_word(rest.first(sizeof(Address)), session_.tags)) continue;
      std::memcpy(&matrices.emplace_back(), rest.data(), sizeof(Address));
    }
    if (matrices.size() * sizeof(Address) == term.table.bytes()) product.terms[i].extent = {};
    add_listed(product, term, std::move(matrices));
  }
  return true;
}

// Matrices that are evenly spaced in one buffer become one term, and so one scan.
void ProductWatch::add_listed(Product& product, const Term& term, std::vector<Address> matrices) {
  std::ranges::sort(matrices);
  matrices.erase(std::unique(matrices.begin(), matrices.end()), matrices.end());
  for (size_t first = 0; first < matrices.size();) {
    Extent run = term.extent;
    run.address = matrices[first];
    const Allocation* buffer = session_.allocations.peek(run.address);
    while (buffer != nullptr && first + run.planes < matrices.size()) {
      const Address next = matrices[first + run.planes];
      if (run.planes == 1) run.plane_pitch = next - run.address;
      if (next != run.address + run.planes * run.plane_pitch || session_.allocations.peek(next) != buffer) break;
      ++run.planes;
    }
    product.add(run, term.role, term.read, term.writes);
    first += run.planes;
  }
}

}  // namespace gpucheck
