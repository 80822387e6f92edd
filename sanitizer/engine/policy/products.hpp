#pragma once

#include <vector>

#include "engine/policy/policy.hpp"

namespace gpucheck {

// Turns a product into an operation. Where its operands depend on scalars or tables on the device, it fetches those.
class Products : Policy {
 public:
  explicit Products(const Policy& policy) : Policy(policy) {}

  void on(ProductCall& call);

 private:
  bool is_beyond_doubt(const Term& term);
  bool can_fetch(const Extent& extent, Queue queue);
  std::vector<Extent> plan_fetch(Product& product, Queue queue, const Stack* stack);
  void put_in(Product& product, const std::byte* next);
  void add_listed(Product& product, const Term& term, std::vector<Address> matrices);
  void declare(ProductCall& call, bool is_paid);

  SiteTable<SiteTurn> sites_;
};

}  // namespace gpucheck
