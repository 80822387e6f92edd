// The engine's building blocks, mostly against naive models on seeded random input.
#include <alloca.h>
#include <elf.h>

#include <cmath>
#include <cstring>
#include <map>
#include <random>
#include <set>
#include <thread>

#include "catch.hpp"
#include "engine/base/cubin.hpp"
#include "engine/base/flat_map.hpp"
#include "engine/base/site_table.hpp"
#include "engine/base/stack_cache.hpp"
#include "engine/model/allocation_map.hpp"
#include "engine/model/contents.hpp"
#include "engine/policy/budget.hpp"

using namespace gpucheck;

TEST_CASE("The allocation map agrees with a list", "[core]") {
  std::mt19937 random(GENERATE(1, 2, 3));
  AddressFilter filter;
  AllocationMap map(filter);
  std::vector<AllocationPtr> model;
  const auto is_block = [](const AllocationPtr& buffer) { return buffer->allocator == Allocator::pool_block; };
  const auto find_in_model = [&](Address address, bool block) -> AllocationPtr {
    for (const AllocationPtr& buffer : model) {
      if (is_block(buffer) == block && buffer->address <= address && address < buffer->red_zone_end()) return buffer;
    }
    return nullptr;
  };

  for (int step = 0; step < 1000; ++step) {
    if (!model.empty() && random() % 4 == 0) {
      const AllocationPtr gone = model[random() % model.size()];
      map.erase(Allocation(*gone));  // only the allocation itself counts, not another at its address
      REQUIRE(map.size() == model.size());
      map.erase(*gone);
      std::erase(model, gone);
    } else {
      const auto added = std::make_shared<Allocation>(Allocation{random() % 400, 1 + random() % 30, random() % 4});
      if (random() % 2 == 0) added->allocator = Allocator::pool_block;
      map.insert(added);
      std::erase_if(model, [&](const AllocationPtr& old) {
        return (is_block(old) || !is_block(added)) && old->address < added->red_zone_end() &&
               added->address < old->red_zone_end();
      });
      model.push_back(added);
    }
    REQUIRE(map.size() == model.size());
    for (int probe = 0; probe < 8; ++probe) {
      const Address address = random() % 450;
      const AllocationPtr block = find_in_model(address, true), outer = find_in_model(address, false);
      REQUIRE(map.find_outer(address) == outer);
      REQUIRE(map.find(address) == (block ? block : outer));
    }
  }
}

TEST_CASE("The allocation map's filter lets every buffer through, and little else", "[core]") {
  std::mt19937_64 random(GENERATE(1, 2, 3));
  const auto any_address = [&] { return random() >> 17; };
  AddressFilter filter;
  AllocationMap map(filter);
  for (int i = 0; i < 100; ++i) {
    const auto buffer = std::make_shared<Allocation>(Allocation{any_address(), 1 + (random() >> 34), random() % 512});
    map.insert(buffer);
    for (const Address inside :
         {buffer->address, buffer->address + random() % buffer->bytes, buffer->red_zone_end() - 1})
      REQUIRE(map.find(inside) == buffer);
  }
  int let_through = 0;
  for (int i = 0; i < 1000; ++i) let_through += filter.may_hold(any_address()) ? 1 : 0;
  CHECK(let_through < 100);
}

TEST_CASE("What is known of a buffer's contents never hides a word of poison, or an unwritten one", "[core]") {
  enum class Word { data, poison, garbage };
  constexpr size_t kWords = 6;
  std::mt19937 random(1);
  for (int buffer = 0; buffer < 500; ++buffer) {
    const bool was_filled = random() % 2 == 0;
    Contents contents(was_filled, true);
    std::vector words(kWords, was_filled ? Word::poison : Word::garbage);
    REQUIRE(contents.is_fresh());
    for (int step = 0; step < 12; ++step) {
      const size_t from = random() % kWords, to = from + 1 + random() % (kWords - from);
      const auto action = random() % 4;
      const uint32_t generation = contents.generation();
      const bool was_clean = std::ranges::count(words, Word::poison) == 0;
      std::fill(words.begin() + from, words.begin() + to, action == 0 ? Word::poison : Word::data);
      if (action == 0) contents.poison_moved_in();
      if (action == 1) contents.maybe_written();
      if (action >= 2 && contents.wrote(from, to, kWords)) REQUIRE(contents.state() == Contents::written);
      if (was_clean && random() % 2 == 0) {
        contents.found_clean(generation);  // a scan from before this step
        REQUIRE(contents.may_hold_poison() == (action == 0));
      }
      REQUIRE_FALSE(contents.is_fresh());
      if (!contents.may_hold_poison()) REQUIRE(std::ranges::count(words, Word::poison) == 0);
      if (!contents.may_hide_unwritten()) REQUIRE(std::ranges::count(words, Word::garbage) == 0);
    }
  }
}

TEST_CASE("The flat map agrees with std::map", "[core]") {
  std::mt19937_64 random(1);
  const int shift = GENERATE(0, 12, 52);
  FlatMap<int> map;
  std::map<uint64_t, int> model;
  for (int step = 0; step < 3000; ++step) {
    const uint64_t key = random() % 2000 << shift, probe = random() % 2000 << shift;
    REQUIRE(++map[key] == ++model[key]);
    REQUIRE(map.get(probe) == (model.contains(probe) ? model.at(probe) : 0));
    REQUIRE(map.size() == model.size());
  }
}

TEST_CASE("The allocation map remembers only so many freed buffers", "[core]") {
  AddressFilter filter;
  AllocationMap map(filter);
  for (Address address = 0; address < AllocationMap::kMaxRemembered + 10; ++address) {
    const auto freed = std::make_shared<Allocation>(Allocation{address, 1});
    map.insert(freed);
    map.remember(*freed);
  }
  CHECK_FALSE(map.find(9));
  CHECK(map.find(10));
  CHECK(map.size() == AllocationMap::kMaxRemembered);
}

namespace {

std::set<Address> bytes_in(const Extent& extent) {
  std::set<Address> bytes;
  for (uint64_t row = 0; row < extent.rows * extent.planes; ++row) {
    for (uint64_t i = 0; i < extent.row_bytes; ++i) bytes.insert(extent.row_address(row) + i);
  }
  return bytes;
}

}  // namespace

TEST_CASE("A simplified extent holds the same bytes", "[core]") {
  std::mt19937 random(1);
  for (int i = 0; i < 3000; ++i) {
    const Extent extent{100, random() % 4, random() % 4, random() % 5, random() % 4, random() % 13};
    CAPTURE(extent.row_bytes, extent.rows, extent.pitch, extent.planes, extent.plane_pitch);
    const Extent flat = extent.simplified();
    const std::set<Address> bytes = bytes_in(extent);
    REQUIRE(bytes_in(flat) == bytes);
    REQUIRE(extent.end() == (bytes.empty() ? extent.address : *bytes.rbegin() + 1));
    REQUIRE(flat.end() == extent.end());
  }
  CHECK(Extent{100, 4, 3, 4, 2, 12}.simplified().is_contiguous());
  CHECK(Extent{100, UINT64_MAX - 3}.end() == UINT64_MAX);
  CHECK(Extent{100, 4, 1UL << 40, 1UL << 40}.end() == UINT64_MAX);
}

TEST_CASE("Every seed gives four different tags, each a NaN in every format", "[core]") {
  const auto is_nan_16 = [](uint32_t half, uint32_t infinity) { return (half & 0x7FFF) > infinity; };
  std::set<uint32_t> fresh_tags;
  for (uint64_t seed = UINT64_MAX - 1000; seed != 1000; ++seed) {
    const Tags tags = tags_for_seed(seed);
    std::set<uint32_t> uppers, lowers;
    for (const uint32_t tag : {tags.fresh, tags.host, tags.freed, tags.red_zone}) {
      CAPTURE(seed, tag);
      uppers.insert(tag >> 16);
      lowers.insert(tag & 0xFFFF);
      REQUIRE(std::isnan(std::bit_cast<float>(tag)));
      REQUIRE(std::isnan(std::bit_cast<double>(uint64_t{tag} << 32 | tag)));
      REQUIRE((tag & 0x00080000) != 0);  // quiet as fp64
      for (const uint32_t half : {tag >> 16, tag & 0xFFFF}) {
        REQUIRE((is_nan_16(half, 0x7C00) && is_nan_16(half, 0x7F80)));
        REQUIRE(half != 0x7FFF);  // what a GPU's own arithmetic gives
      }
    }
    REQUIRE((uppers.size() == 4 && lowers.size() == 4));
    fresh_tags.insert(tags.fresh);
  }
  CHECK(fresh_tags.size() == 7 * 126);
}

TEST_CASE("Fills, scans and verifications keep to their bytes at any alignment", "[core]") {
  const Tags tags = tags_for_seed(1);
  std::mt19937 random(1);
  for (int i = 0; i < 500; ++i) {
    alignas(16) std::array<uint8_t, 512> memory{};
    const Address base = address_of(memory.data());
    const uint64_t row_bytes = 1 + random() % 40;
    const Extent extent{base + random() % 16, row_bytes, 1 + random() % 4, row_bytes + 1 + random() % 20};
    const std::set<Address> bytes = bytes_in(extent);
    run_on_cpu({Job::Kind::fill, tags.fresh, extent}, tags);
    uint64_t whole_words = 0;
    bool filled_exactly = true;
    for (Address at = base; at < base + memory.size(); ++at) {
      filled_exactly &= memory[at - base] == (bytes.contains(at) ? tag_byte(tags.fresh, at) : 0);
      whole_words += at % 4 == 0 && std::distance(bytes.lower_bound(at), bytes.lower_bound(at + 4)) == 4;
    }
    REQUIRE(filled_exactly);
    REQUIRE(run_on_cpu({Job::Kind::scan, 0, extent}, tags).counts.found == whole_words);

    const Address damaged = *std::next(bytes.begin(), random() % bytes.size());
    memory[damaged - base] = 0;
    const Job verify{Job::Kind::verify, tags.fresh, extent};
    REQUIRE(run_on_cpu(verify, tags).counts.first == damaged);
    REQUIRE(run_on_cpu(verify, tags).counts.found == 0);
  }
}

TEST_CASE("The budget spends its credit, then keeps to its share and starves nobody", "[core]") {
  using std::chrono::microseconds;
  constexpr Seconds kCost{100e-6};
  Budget::Turn busy, rare;
  auto now = Clock::time_point{} + std::chrono::hours(1);

  Budget credit(0, 3);
  for (int i = 0; i < 3; ++i) CHECK(credit.allows(busy, Budget::cost_of_job(0)));
  CHECK_FALSE(credit.allows(busy, Budget::cost_of_job(0)));

  Budget budget(0.02, 0);
  int served_busy = 0, served_rare = 0;
  for (int tick = 0; tick < 100000; ++tick, now += microseconds(100)) {
    served_busy += budget.allows_without_credit(busy, kCost, now);
    if (tick % 50 == 0) served_rare += budget.allows_without_credit(rare, kCost, now);
  }
  CHECK(served_busy + served_rare == Approx(0.02 * 10 / kCost.count()).epsilon(0.02));
  CHECK(served_rare == Approx(served_busy).epsilon(0.1));
}

namespace {

struct SmallCubin {
  Elf64_Ehdr header{
      .e_ident = ELFMAG "\2\1\1", .e_shoff = offsetof(SmallCubin, sections), .e_shnum = 4, .e_shstrndx = 1};
  char names[32] = "\0.debug_line\0kernel\0imported";
  Elf64_Sym symbols[2] = {{13, STT_FUNC, 0, 3}, {20, STT_FUNC, 0, SHN_UNDEF}};
  Elf64_Shdr sections[4] = {
      {},
      {.sh_type = SHT_STRTAB, .sh_offset = offsetof(SmallCubin, names), .sh_size = sizeof names},
      {.sh_type = SHT_SYMTAB, .sh_offset = offsetof(SmallCubin, symbols), .sh_size = sizeof symbols, .sh_link = 1},
      {.sh_name = 1},
  };
};

}  // namespace

TEST_CASE("The cubin reader finds functions, and never reads outside a damaged image", "[core]") {
  const SmallCubin cubin;
  const std::span whole(reinterpret_cast<const char*>(&cubin), sizeof cubin);
  CHECK(cubin::has_line_table(whole));
  CHECK(cubin::function_names(whole) == std::vector<std::string>{"kernel"});
  CHECK_FALSE(cubin::has_line_table({}));

  std::mt19937 random(1);
  for (int i = 0; i < 5000; ++i) {
    std::string image(whole.begin(), whole.end());
    for (auto changes = 1 + random() % 6; changes > 0; --changes) image[random() % image.size()] = random();
    if (random() % 4 == 0) image.resize(random() % image.size());
    if (cubin::has_line_table(image)) REQUIRE(image.find(".debug_line") != std::string::npos);
    for (const std::string& name : cubin::function_names(image)) REQUIRE(image.find(name) != std::string::npos);
  }
}

namespace {

// Goes down a path of calls that `path` picks, and at its end compares the cache's answer with a plain unwinding.
[[gnu::noinline]] bool cache_agrees(StackTable& table, uint32_t path) {
  if (path > 3) {
    switch (path % 3) {
      case 0: return cache_agrees(table, path / 4);
      case 1: return cache_agrees(table, path / 4);
      default: *static_cast<volatile char*>(alloca(1 + path % 200)) = 0; return cache_agrees(table, path / 4);
    }
  }
  std::vector<Address> cached, plain(64);
  for (const Frame& frame : table.capture()->frames) cached.push_back(frame.module->load_bias + frame.offset + 1);
  plain.resize(unwind(plain));
  const Address caller = address_of(__builtin_return_address(0));
  for (auto* stack : {&cached, &plain}) stack->erase(stack->begin(), std::ranges::find(*stack, caller));
  return !plain.empty() && cached == plain;
}

}  // namespace

TEST_CASE("Cached stacks are those that unwinding gives, on every thread", "[threads]") {
  StackTable table(64);
  std::atomic<int> disagreements = 0;
  std::vector<std::jthread> threads;
  for (uint32_t seed = 1; seed <= 3; ++seed) {
    threads.emplace_back([&, seed] {
      std::mt19937 random(seed);
      for (int i = 0; i < 3000; ++i) disagreements += !cache_agrees(table, random() % 1000);
    });
  }
  threads.clear();
  CHECK(disagreements == 0);
}

TEST_CASE("The stack cache finds exactly the stacks that it was given", "[core]") {
  constexpr uint32_t kDepth = 9;
  std::mt19937 random(GENERATE(1, 2, 3));
  std::array<Address, 4 * kDepth + 2> memory{};
  StackCache cache;
  std::map<std::pair<size_t, uint32_t>, Stack> known;
  for (int round = 0; round < 3000; ++round) {
    // Two callers at each depth, with frames of different sizes, from one of two stack pointers.
    const size_t base = random() % 2;
    const uint32_t path = random() % (1 << kDepth);
    std::vector<StackCache::Slot> slots;
    memory.fill(0);
    for (uint32_t depth = 0, word = 0; depth < kDepth; ++depth) {
      const uint32_t caller = path >> depth & 1;
      memory[base + word] = 0x1000 + 2 * depth + caller;
      slots.push_back({word, memory[base + word]});
      word += 2 + caller;
    }
    const auto [entry, is_new] = known.try_emplace({base, path});
    REQUIRE(cache.find(&memory[base]) == (is_new ? nullptr : &entry->second));
    if (is_new) cache.insert(&memory[base], slots, &entry->second);
  }
}

TEST_CASE("A site table agrees with a map, and its values stay in place", "[core]") {
  std::mt19937 random(1);
  const std::vector<Stack> stacks(500);
  SiteTable<int> table;
  std::map<const Stack*, int> expected, listed;
  const int* first = &table[nullptr];
  expected[nullptr] = 0;
  for (int round = 0; round < 600; ++round) {
    const Stack* site = &stacks[random() % stacks.size()];
    REQUIRE(++table[site] == ++expected[site]);
  }
  table.for_each([&](const Stack* site, int value) { listed[site] += value; });
  CHECK(listed == expected);
  CHECK(first == &table[nullptr]);
}

TEST_CASE("A library's path says whose code it is", "[core]") {
  CHECK(origin_of_library("/opt/app/libmodel.so") == Origin::program);
  CHECK(origin_of_library("/libcublas/app") == Origin::program);
  CHECK(origin_of_library("/usr/lib/libcudart.so.13") == Origin::plumbing);
  CHECK(origin_of_library("/env/site-packages/nvidia/lib/libcublasLt.so.13") == Origin::vendor);
  CHECK(origin_of_library("/env/site-packages/cupy/core.so") == Origin::framework);
}

TEST_CASE("Only Python's own folders hold frameworks", "[core]") {
  CHECK(origin_of_library("/venv/lib/python3.12/site-packages/cupy/core.so") == Origin::framework);
  CHECK(origin_of_library("/home/me/my-packages/app") == Origin::program);
}
