#include "intercept/libc/block_table.hpp"

#include <map>
#include <memory>
#include <random>
#include <thread>
#include <vector>

#include "catch.hpp"

using namespace gpucheck;
using heap::BlockTable;

namespace {

constexpr Address kBlockSpacing = 4096;

void add_block(BlockTable& table, Address address, uint64_t bytes, bool is_array) {
  table.add(address, bytes, is_array, [&](heap::Block& block) { block.return_addresses[0] = address + bytes; });
}

std::vector<Address> addresses_of_one_set(size_t count) {
  std::vector<Address> addresses;
  for (Address address = kBlockSpacing; addresses.size() < count; address += kBlockSpacing) {
    if (hash_bits(address, BlockTable::kSetBits) == 0) addresses.push_back(address);
  }
  return addresses;
}

}  // namespace

TEST_CASE("The table of heap blocks agrees with a map while it has room", "[core]") {
  std::mt19937 random(GENERATE(1, 2, 3));
  const auto table = std::make_unique<BlockTable>();
  std::vector<Address> places(400);
  for (Address& place : places) place = kBlockSpacing * (uint64_t{1} + random());
  std::map<Address, uint64_t> live;

  for (int step = 0; step < 2000; ++step) {
    const Address changed = places[random() % places.size()];
    if (random() % 3 == 0) {
      table->remove(changed);
      live.erase(changed);
    } else {
      live[changed] = 1 + random() % (kBlockSpacing - 1);
      add_block(*table, changed, live[changed], random() % 2 == 0);
    }

    const Address asked = places[random() % places.size()];
    const uint64_t bytes = live.contains(asked) ? live[asked] : 0;
    const uint64_t offset = random() % kBlockSpacing;
    const std::optional<heap::Block> block = table->around(asked + offset);
    REQUIRE(table->bytes_at(asked).value_or(0) == bytes);
    REQUIRE(block.has_value() == (offset < bytes));
    if (block) REQUIRE(std::pair(block->address, block->return_addresses[0]) == std::pair(asked, asked + bytes));
  }
}

TEST_CASE("In a full set, the newest heap block takes the place of the smallest", "[core]") {
  const bool are_arrays = GENERATE(false, true);
  const auto table = std::make_unique<BlockTable>();
  const std::vector<Address> addresses = addresses_of_one_set(BlockTable::kWays + 1);
  const size_t smallest = 5;
  for (size_t i = 0; i < BlockTable::kWays; ++i) add_block(*table, addresses[i], i == smallest ? 99 : 100, are_arrays);

  add_block(*table, addresses.back(), 12, are_arrays);
  for (size_t i = 0; i < addresses.size(); ++i) CHECK(table->bytes_at(addresses[i]).has_value() == (i != smallest));
}

TEST_CASE("A plain heap block gives way to an array, and never the reverse", "[core]") {
  const auto table = std::make_unique<BlockTable>();
  const std::vector<Address> addresses = addresses_of_one_set(BlockTable::kWays + 1);
  add_block(*table, addresses[0], 1000, false);
  for (size_t i = 1; i < addresses.size(); ++i) add_block(*table, addresses[i], 12, true);
  CHECK_FALSE(table->bytes_at(addresses[0]));

  add_block(*table, addresses[0], 1000, false);
  CHECK_FALSE(table->bytes_at(addresses[0]));
  for (size_t i = 1; i < addresses.size(); ++i) CHECK(table->bytes_at(addresses[i]) == 12);
}

// A record that outlived its block would blame the next one at that address.
TEST_CASE("Threads that share a set of heap blocks see only their own sizes, and leave nothing behind", "[threads]") {
  const auto table = std::make_unique<BlockTable>();
  const std::vector<Address> addresses = addresses_of_one_set(16);
  std::atomic<int> wrong{0};
  const auto churn = [&](size_t first) {
    for (uint64_t round = 1; round <= 5000; ++round) {
      const auto size_of = [&](size_t i) { return 1 + (round * addresses.size() + i) % 4000; };
      for (size_t i = first; i < first + 4; ++i) add_block(*table, addresses[i], size_of(i), round % 2 == 0);
      for (size_t i = first; i < first + 4; ++i) {
        if (table->bytes_at(addresses[i]).value_or(size_of(i)) != size_of(i)) ++wrong;
        table->remove(addresses[i]);
        if (table->bytes_at(addresses[i])) ++wrong;
      }
    }
  };
  {
    std::vector<std::jthread> threads;
    for (size_t first = 0; first < addresses.size(); first += 4) threads.emplace_back(churn, first);
  }
  CHECK(wrong == 0);
}
