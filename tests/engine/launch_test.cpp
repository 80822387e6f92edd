// Which launches are traced or scanned, and what is made of their accesses.
#include <random>

#include "rig.hpp"

using namespace engine_tests;

TEST_CASE_METHOD(Rig, "A launch is traced on first sight, and its repeats are not", "[launches]") {
  float* data = ones();
  CHECK(add_one(site(1), data, data));
  for (int step = 0; step < 50; ++step) CHECK_FALSE(add_one(site(1), data, data));
  CHECK(count(Counter::launches_scanned) == 50);
  CHECK(count(Counter::launches_skipped) == 0);
  CHECK(data[kCount - 1] == 52);

  CHECK(add_one(site(2), data, data));
  blocks *= 2;
  CHECK(add_one(site(1), data, data));
  blocks += 1;
  CHECK_FALSE(add_one(site(1), data, data));
  CHECK(checks().empty());
}

TEST_CASE_METHOD(Rig, "A small launch is traced again for a new size, but not for ever", "[launches]") {
  float* data = ones();
  blocks = 4;
  for (int step = 0; step < 10; ++step) add_one(site(1), data, data);
  CHECK(count(Counter::launches_traced) == 3);
  blocks = 5;
  CHECK(add_one(site(1), data, data));
  CHECK_FALSE(add_one(site(1), data, data));
}

TEST_CASE("--trace=all traces every launch, and --trace=none admits to skipping them", "[launches]") {
  const bool all = GENERATE(true, false);
  Rig rig(all ? "--trace=all" : "--trace=none");
  float* data = rig.ones();
  for (int step = 0; step < 5; ++step) rig.add_one(rig.here(), data, data);
  CHECK(rig.count(all ? Counter::launches_traced : Counter::launches_skipped) == 5);
}

TEST_CASE_METHOD(Rig, "An unwritten read names its bytes and the buffer's history", "[launches]") {
  float* in = allocate(kCount, Space::device, site(1));
  fill(site(2), in, 600);
  add_one(site(3), allocate(), in);
  const Finding& finding = only("uninit-read");
  CHECK(finding.severity == Severity::error);
  CHECK(bytes_at_fault(finding) == Span{2400, 4000});
  CHECK(finding.allocated_at == site(1));
  CHECK(finding.last_written_at == site(2));
  CHECK(finding.stack == site(3));
  CHECK(finding.launch == 2);
}

TEST_CASE_METHOD(Rig, "Poison in the input of a repeat earns it a trace", "[launches]") {
  float* out = ones();
  for (int step = 0; step < 10; ++step) {
    float* in = allocate();
    fill(site(1), in, step == 7 ? kCount / 2 : kCount);
    CHECK(add_one(site(2), out, in) == (step == 0 || step == 7));
  }
  CHECK(only("uninit-read").launch == 16);
}

TEST_CASE_METHOD(Rig, "A cache that fills up is quiet, and is seldom traced", "[launches]") {
  float *cache = allocate(), *out = ones();
  for (size_t length = 1; length <= 300; ++length) {
    fill(site(1), cache, length);
    add_one(site(2), out, cache, length);
  }
  CHECK(checks().empty());
  CHECK(count(Counter::launches_traced) < 15);
}

TEST_CASE_METHOD(Rig, "A read whose NaN is hidden is still found", "[launches]") {
  float *in = allocate(), *out = allocate();
  launch(here(), {out, in}, [&](Memory& memory) { memory.store(out, std::fmax(memory.load(in), 0.0F)); });
  CHECK(checks() == Checks{"uninit-read"});
}

TEST_CASE_METHOD(Rig, "An atomic on a fresh counter is a read", "[launches]") {
  int* counter = allocate<int>(1);
  launch(here(), {counter}, [&](Memory& memory) { memory.atomic_add(counter, 1); });
  CHECK(bytes_at_fault(only("uninit-read")) == Span{0, 4});
}

TEST_CASE_METHOD(Rig, "The word that an atomic on the last half loads and swaps is no overrun", "[launches]") {
  const bool swaps = GENERATE(false, true);
  auto* halves = allocate<uint16_t>(3);
  auto* word = reinterpret_cast<int*>(halves + 2);
  launch(here(), {halves}, [&](Memory& memory) {
    memory.store(halves + 2, uint16_t{0});
    memory.load(word);
    if (swaps) memory.atomic_add(word, 0);
  });
  CHECK(checks() == (swaps ? Checks{} : Checks{"out-of-bounds"}));
}

TEST_CASE_METHOD(Rig, "Moved poison is a fault only once it is used, and then the move is named too", "[launches]") {
  float *half = allocate(), *moved = allocate(), *out = allocate();
  fill(here(), half, kCount / 2);
  move(site(1), moved, half);
  add_one(here(), out, moved, kCount / 2);
  CHECK(checks().empty());
  add_one(site(2), out, moved);
  REQUIRE(checks() == Checks{"uninit-read", "uninit-read"});
  CHECK(sink.findings[0].stack == site(1));
  CHECK(sink.findings[1].stack == site(2));
}

TEST_CASE_METHOD(Rig, "Moving a buffer that has nothing in it is a fault, unless a library does it", "[launches]") {
  move(site(1, Origin::vendor), allocate(), allocate());
  CHECK(checks().empty());
  move(site(2), allocate(), allocate());
  CHECK(only("uninit-read").stack == site(2));
}

namespace {

struct alignas(16) Particle {
  double position;
  float mass;
  uint32_t padding;
};

}  // namespace

TEST_CASE_METHOD(Rig, "Padding may be loaded and moved with its struct", "[launches]") {
  const Space space = GENERATE(Space::device, Space::managed);
  Particle *in = allocate<Particle>(kCount, space), *out = allocate<Particle>();
  if (space == Space::managed) {
    for (size_t i = 0; i < kCount; ++i) in[i].position = 1, in[i].mass = 1;
  } else {
    launch(here(), {in}, [&](Memory& memory) {
      for (size_t i = 0; i < kCount; ++i) memory.store(&in[i].position, 1.0), memory.store(&in[i].mass, 1.0F);
    });
  }
  move(here(), out, in);
  download(out);
  CHECK(checks().empty());
}

TEST_CASE_METHOD(Rig, "Results that resemble NaN do not turn loaded padding into a fault", "[launches]") {
  Particle* in = allocate<Particle>();
  launch(here(), {in}, [&](Memory& memory) {
    for (size_t i = 0; i < kCount; ++i) memory.store(&in[i].position, 1.0), memory.store(&in[i].mass, 1.0F);
  });
  double* out = allocate<double>();
  // An ordinary number, whose lower half is a NaN as fp32.
  const auto result = std::bit_cast<double>(0x3FF000007FC12345);
  launch(here(), {out, in}, [&](Memory& memory) { memory.store(out, memory.load(in).position * result); });
  CHECK(checks().empty());
}

TEST_CASE_METHOD(Rig, "A vector load may take in an unwritten tail that it masks", "[launches]") {
  const size_t written = GENERATE(kCount - 3, kCount - 2, kCount - 1);
  float *in = allocate(), *out = allocate();
  fill(here(), in, written);
  launch(here(), {out, in}, [&](Memory& memory) {
    for (size_t i = 0; i < written; ++i) {
      memory.store(out + i, plus_one(memory.load(reinterpret_cast<std::array<float, 4>*>(in) + i / 4)[i % 4]));
    }
  });
  CHECK(checks().empty());
}

TEST_CASE_METHOD(Rig, "A lone tag is chance among random bits, and a fault among ordinary numbers", "[launches]") {
  constexpr size_t kWords = 20000;
  const bool is_random = GENERATE(true, false);
  auto *words = allocate<uint32_t>(kWords), *sum = allocate<uint32_t>(1);
  std::mt19937 random(5);
  launch(here(), {words}, [&](Memory& memory) {
    for (uint32_t i = 0; i < kWords; ++i) memory.store<uint32_t>(words + i, is_random ? random() : i);
  });
  words[kWords / 2] = tags.fresh;
  launch(here(), {sum, words}, [&](Memory& memory) { memory.store(sum, memory.load(words + kWords / 2) & 0xFF); });
  download(words, kWords);
  CHECK(checks() == (is_random ? Checks{} : Checks{"uninit-read", "uninit-download"}));
}

TEST_CASE_METHOD(Rig, "Bytes that were written may spell the tag", "[launches]") {
  auto *bytes = allocate<uint8_t>(), *out = allocate<uint8_t>(1);
  std::memset(bytes, 0, kCount);
  std::memcpy(bytes + 100, &tags.fresh, 4);
  launch(here(), {out, bytes}, [&](Memory& memory) { memory.store<uint8_t>(out, memory.load(bytes + 101) + 1); });
  CHECK(checks().empty());
}

TEST_CASE_METHOD(Rig, "Accesses beside a buffer are out of bounds", "[launches]") {
  const auto [index, side] = GENERATE(table<int64_t, std::string>({{-1, "before"}, {1000, "past"}, {50000, "past"}}));
  ones();  // an underrun lands in this one's red zone
  float* data = ones();
  launch(here(), {data}, [&, index = index](Memory& memory) { memory.load(data + index); });
  const Finding& finding = only("out-of-bounds");
  CHECK(finding.buffer->address == address_of(data));
  CHECK(bytes_at_fault(finding) == Span{4 * index, 4 * index + 4});
  CHECK(finding.message.find(side) != std::string::npos);
}

TEST_CASE_METHOD(Rig, "Only a library may load the aligned vector around the last element", "[launches]") {
  const Origin origin = GENERATE(Origin::vendor, Origin::program);
  float* data = ones(5);
  launch(site(1, origin), {data}, [&](Memory& memory) { memory.load(reinterpret_cast<Chunk*>(data) + 1); });
  CHECK(checks() == (origin == Origin::vendor ? Checks{} : Checks{"out-of-bounds"}));
}

TEST_CASE_METHOD(Rig, "A red zone catches an overrun in a launch that is not traced", "[launches]") {
  float* data = ones();
  for (int step = 1; step < 100; ++step) fill(site(1), data, 1);
  CHECK_FALSE(fill(site(1), data, kCount + 2));
  const Finding& finding = only("out-of-bounds");
  CHECK(finding.launch == 100);
  CHECK(bytes_at_fault(finding) == Span{4000, 4008});
  CHECK(fill(site(1), data));
}

TEST_CASE_METHOD(Rig, "An overrun that was traced is not reported again by its red zone", "[launches]") {
  float* data = allocate();
  fill(here(), data, kCount + 1);
  free(data);
  CHECK(checks() == Checks{"out-of-bounds"});
}

TEST_CASE_METHOD(Rig, "Freeing a buffer that a kernel finds through a pointer earns a trace", "[launches]") {
  float* row = ones();
  auto* table = allocate<float*>(1);
  upload(table, {row});
  const Kernel follow = [&](Memory& memory) { memory.load(memory.load(table)); };
  for (int step = 0; step < 5; ++step) launch(site(1), {table}, follow);
  free(row);
  CHECK(launch(site(1), {table}, follow));
  CHECK(only("use-after-free").freed_at != nullptr);
}

TEST_CASE("A freed argument is a warning when the launch cannot be traced, and else must be used", "[launches]") {
  const bool traceable = GENERATE(true, false);
  Rig rig(traceable ? "" : "--trace=none");
  float* data = rig.ones();
  rig.free(data);
  rig.launch(rig.here(), {data}, [](Memory&) {});
  CHECK(rig.checks() == (traceable ? Checks{} : Checks{"use-after-free"}));
  CHECK(rig.count(Counter::errors) == 0);
}

TEST_CASE_METHOD(Rig, "A kernel's crash is explained by its trace", "[launches]") {
  float* data = ones();
  SECTION("a host pointer") {
    const std::vector<float> host(kCount);
    addresses.host = {address_of(host.data()), kCount * sizeof(float)};
    add_one(site(1), data, host.data());
    kernel_faulted();
    CHECK(only("host-pointer").stack == site(1));
  }
  SECTION("a null pointer") {
    add_one(site(1), data, nullptr);
    kernel_faulted();
    CHECK(only("out-of-bounds").message.find("null") != std::string::npos);
  }
  SECTION("an unwritten index") {
    int* indices = allocate<int>();
    launch(site(1), {data, indices}, [&](Memory& memory) { memory.load(data + memory.load(indices)); });
    kernel_faulted();
    CHECK(only("uninit-read").buffer->address == address_of(indices));
  }
}

TEST_CASE_METHOD(Rig, "A crash without a trace is one error, which names the last launch", "[launches]") {
  float* data = ones();
  fill(site(1), data);
  kernel_faulted();
  kernel_faulted();
  CHECK(only("cuda-error").last_launch_at == site(1));
  CHECK(sink.tally().finding_counts[0] == 1);
}

TEST_CASE_METHOD(Rig, "A device that never answers holds up one launch, not each", "[launches]") {
  float *cache = allocate(), *out = ones();
  fill(here(), cache, kCount / 2);
  add_one(site(1), out, cache, 10);
  device.stalled = true;
  for (int step = 0; step < 3; ++step) add_one(site(1), out, cache, 10);
  CHECK(device.patient_waits == 1);
  CHECK(checks().empty());
}

TEST_CASE_METHOD(Rig, "An atomic on the word that holds the last half is no overrun", "[launches]") {
  auto* halves = allocate<uint16_t>(5);
  upload(halves, std::vector<uint16_t>(5));
  launch(site(1), {halves}, [&](Memory& memory) { memory.atomic_add(reinterpret_cast<int*>(halves) + 2, 0); });
  CHECK(checks().empty());
  launch(site(2), {halves}, [&](Memory& memory) { memory.atomic_add(reinterpret_cast<int*>(halves) + 3, 0); });
  CHECK(only("out-of-bounds").stack == site(2));
}

TEST_CASE_METHOD(Rig, "A library may read its own scratch, but not a buffer that it was given", "[launches]") {
  const bool is_own = GENERATE(false, true);
  const Module library{"libtorch.so", 0, Origin::framework, true};
  const SourceLine line{"step", "train.py", 7};
  const auto inside = [&](Address entry, Address place) {
    return Stack{{{&library, place}, {&library, entry}, {.source = &line}}, Origin::framework, &library};
  };
  const Stack allocation = inside(is_own ? 1 : 2, 10);
  const Stack call = inside(1, 11);
  int* counts = allocate<int>(kCount, Space::device, &allocation);
  launch(&call, {counts}, [&](Memory& memory) { memory.load(counts); });
  CHECK(checks() == (is_own ? Checks{} : Checks{"uninit-read"}));
}

TEST_CASE_METHOD(Rig, "A graph may use the freed blocks of its own pool", "[launches]") {
  const bool is_graphs = GENERATE(false, true);
  float* pool = allocate();
  add_block(pool, 512, queue);
  add_block(pool + 128, 512, is_graphs ? Queue{} : queue, !is_graphs);
  free_block(pool + 128);
  fill(site(1), pool, 256);
  CHECK(checks() == (is_graphs ? Checks{} : Checks{"use-after-free"}));
}

TEST_CASE_METHOD(Rig, "A site whose unpoisoned memory is read untouched gets poison again", "[launches]") {
  float* pool = allocate();
  float* out = ones();
  const auto step = [&](bool writes) {
    add_block(pool, kCount * sizeof(float), queue);
    if (writes) fill(site(1), pool);
    add_one(site(writes ? 2 : 3), out, pool);
    free_block(pool);
  };
  spend_credit();
  int steps = 0;
  for (; steps < 20 && checks().empty(); ++steps) step(steps < 10);
  CHECK(steps == 12);
  CHECK(only("uninit-read").stack == site(3));
}

TEST_CASE_METHOD(Rig, "Memory that is too small to be reported, or that is spared, gets no poison", "[launches]") {
  sink.spared = site(1);
  allocate<char>(3);
  allocate(kCount, Space::device, site(1));
  CHECK(count(Counter::allocations_poisoned) == 0);
  allocate<char>(4);
  CHECK(count(Counter::allocations_poisoned) == 1);
}

TEST_CASE("Full tracing can start at a chosen launch", "[launches]") {
  Rig rig("--trace-all-from=4");
  float* data = rig.ones();
  std::vector<bool> traced;
  while (traced.size() < 5) traced.push_back(rig.fill(rig.site(1), data));
  CHECK(traced == std::vector{true, false, false, true, true});
}
