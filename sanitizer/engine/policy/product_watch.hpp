// Turns a product into operands. Where they depend on scalars or tables of pointers on the device, it fetches those.
#pragma once

#include "engine/policy/operation_watch.hpp"
#include "engine/products/product.hpp"

namespace gpucheck {

class ProductWatch {
 public:
  // Of each table. The work grows with them, and a fault in a larger batch is seldom only at its end.
  static constexpr uint64_t kMaxTableEntries = 4096;

  ProductWatch(Session& session, OperationWatch& operations) : session_(session), operations_(operations) {}

  // Call it before the product's work is queued; it may wait for the queue, within the session's patience.
  // Says how the product's kernels count, or nothing if they are to be traced like any others.
  std::optional<Counter> check(std::string_view name, Product& product, Queue queue, const Stack* stack);

 private:
  // These run with the lock held.
  bool is_beyond_doubt(const Term& term);
  bool can_fetch(const Extent& extent, Queue queue);
  std::vector<Extent> plan_fetch(Product& product, Queue queue, const Stack* stack);
  void add_listed(Product& product, const Term& term, std::vector<Address> matrices);

  // Puts the values into the product. False if they did not arrive.
  bool fetch(Product& product, std::span<const Extent> places, Queue queue);

  Session& session_;
  OperationWatch& operations_;
  SiteTable<SiteTurn> sites_;
};

}  // namespace gpucheck
