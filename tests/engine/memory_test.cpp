// Allocations, frees, the quarantine, pools and leaks.
#include "engine/checks/leak/growth.hpp"
#include "rig.hpp"

using namespace engine_tests;

TEST_CASE("Fresh memory is NaN, unless poison is off; red zones stay either way", "[memory]") {
  const bool poison = GENERATE(true, false);
  Rig rig(poison ? "" : "--poison=off");
  float* data = rig.allocate();
  CHECK(rig.engine.unwritten_bytes({address_of(data), 4000}, rig.queue) == (poison ? 4000 : 0));
  CHECK(rig.count(Counter::allocations_poisoned) == (poison ? 1 : 0));
  data[kCount] = 0;
  rig.free(data);
  CHECK(Rig::bytes_at_fault(rig.only("out-of-bounds")) == Span{4000, 4004});
}

TEST_CASE_METHOD(Rig, "A red zone keeps the driver's alignment, and only the program's memory gets one", "[memory]") {
  for (const uint64_t bytes : {1UL, 511UL, 512UL, 4000UL, 1UL << 20, 1UL << 34}) {
    const uint64_t red_zone = red_zone_for(bytes, here());
    CHECK(red_zone >= 256);
    CHECK((bytes + red_zone) % 512 == 0);
  }
  CHECK(red_zone_for(0, here()) == 0);
  CHECK(red_zone_for(UINT64_MAX - 100, here()) == 0);
  CHECK(red_zone_for(4000, site(1, Origin::framework)) == 0);
}

TEST_CASE_METHOD(Rig, "Red zones stop growing a program's footprint at a limit", "[memory]") {
  constexpr uint64_t kPage = 2 << 20;  // one more byte would take a whole page more
  uint64_t extra_pages = 0;
  for (uint64_t i = 0; i < 200; ++i) {
    const uint64_t red_zone = red_zone_for(kPage, here());
    add({.address = (i + 1) << 32, .bytes = kPage, .red_zone = red_zone, .allocated_at = here()}, {}, Fill::none);
    extra_pages += red_zone != 0;
  }
  CHECK(extra_pages * kPage == 64 << 20);
}

TEST_CASE_METHOD(Rig, "The memory of NVIDIA's libraries is left alone", "[memory]") {
  float* workspace = allocate(kCount, Space::device, site(1, Origin::vendor));
  add_one(here(), workspace, workspace);
  program_ends();
  CHECK(free(workspace) == std::vector{address_of(workspace)});
  CHECK(count(Counter::allocations_left_alone) == 1);
  CHECK(checks().empty());
}

TEST_CASE("The quarantine frees the oldest first, and each buffer exactly once", "[memory]") {
  constexpr size_t kThird = (1 << 20) / 3;
  Rig rig("--quarantine=1");
  std::vector<Address> allocated, freed;
  for (int i = 0; i < 8; ++i) {
    allocated.push_back(address_of(rig.allocate<char>(kThird)));
    for (const Address address : rig.free(pointer_to(allocated.back()))) freed.push_back(address);
  }
  CHECK(freed.size() == 5);

  char* too_large = rig.allocate<char>(4 * kThird);
  CHECK(rig.free(too_large) == std::vector{address_of(too_large)});

  const auto everything = [](const Allocation&, const void*) { return true; };
  std::ranges::copy(rig.engine.tell(QuarantineGivesWay{everything}).to_free, std::back_inserter(freed));
  CHECK(freed == allocated);
  CHECK(rig.engine.tell(QuarantineGivesWay{everything}).to_free.empty());
  CHECK(rig.checks().empty());
}

TEST_CASE_METHOD(Rig, "A write to the quarantine that nothing saw is found later", "[memory]") {
  float* data = ones();
  free(data);
  data[10] = 0;
  engine.tell(LastLook{queue});
  CHECK(bytes_at_fault(only("use-after-free")) == Span{40, 44});
}

TEST_CASE_METHOD(Rig, "Each bad free says what was wrong, and frees nothing", "[memory]") {
  float* data = ones();
  const float unknown = 0;
  const auto says = [&](const char* text) { return only("bad-free").message.find(text) != std::string::npos; };
  SECTION("twice") {
    free(data);
    CHECK(free(data).empty());
    CHECK(says("twice"));
  }
  SECTION("interior") {
    CHECK(free(data + 3).empty());
    CHECK(says("12 bytes into"));
  }
  SECTION("unknown") {
    CHECK(free(&unknown).empty());
    CHECK(says("not a live allocation"));
  }
  SECTION("the wrong function") {
    CHECK_FALSE(engine.tell(Freeing{address_of(data), Allocator::pinned, here()}).buffer);
    engine.tell(FreeFailed{address_of(data), Allocator::pinned, here()});
    CHECK(only("bad-free").fix == "free it with cudaFree.");
  }
}

TEST_CASE_METHOD(Rig, "A pool's block has its own poison, bounds and lifetime", "[memory]") {
  float* block = ones(4 * kCount) + 1024;
  add_block(block, 4 * kCount, queue);
  SECTION("used well") {
    fill(here(), block);
    add_one(here(), block, block);
    free_block(block);
    CHECK(checks().empty());
  }
  SECTION("unwritten") {
    add_one(here(), block, block);
    CHECK(only("uninit-read").buffer->bytes == 4 * kCount);
  }
  SECTION("overrun") {
    fill(here(), block, kCount + 1);
    CHECK(checks() == Checks{"out-of-bounds"});
  }
  SECTION("freed") {
    free_block(block);
    fill(here(), block);
    free_block(block);
    CHECK(checks() == Checks{"use-after-free", "bad-free"});
  }
}

TEST_CASE_METHOD(Rig, "Leaks are one finding a site, and only advice if a static holds them", "[memory]") {
  for (int i = 0; i < 3; ++i) allocate(kCount, Space::device, site(1));
  free(allocate(kCount, Space::device, site(1)));
  const float* global = allocate(kCount, Space::device, site(2));
  allocate(kCount, Space::device, site(3, Origin::framework));
  program_ends(0, global);
  REQUIRE(checks() == Checks{"leak", "leak"});
  CHECK(sink.findings[0].stack == site(1));
  CHECK(sink.findings[0].occurrences == 3);
  CHECK(sink.findings[0].severity == Severity::warning);
  CHECK(sink.findings[1].severity == Severity::advice);
}

TEST_CASE("A site is suspected of growing only if it is slow, steady and never frees", "[memory]") {
  using std::chrono::milliseconds;
  const auto looks = [](milliseconds period, uint64_t launches_a_step, uint64_t steps_between_frees) {
    Growth growth;
    int count = 0;
    for (uint64_t step = 1; step <= 1000; ++step) {
      count += growth.allocated(step * launches_a_step, Clock::time_point{} + step * period);
      if (step % steps_between_frees == 0) growth.freed();
    }
    return count;
  };
  CHECK(looks(milliseconds(100), 5, 2000) == 1);
  CHECK(looks(milliseconds(1), 5, 2000) == 0);
  CHECK(looks(milliseconds(100), 0, 2000) == 0);
  CHECK(looks(milliseconds(100), 5, 100) == 0);
}

TEST_CASE_METHOD(Rig, "Buffers that pile up are a leak only if they are not used again", "[memory]") {
  const bool used_again = GENERATE(true, false);
  std::vector<AllocationPtr> live;
  for (uint64_t step = 0; step < 100; ++step) {
    live.push_back(std::make_shared<Allocation>(Allocation{
        .bytes = 4, .allocated_at = here(), .allocated_launch = step, .used_launch = used_again ? 101 : step + 1}));
  }
  CHECK(Growth::are_abandoned(live) == !used_again);
}

TEST_CASE_METHOD(Rig, "A reset of the device hides no pile of buffers, but may be left to free the others",
                 "[memory]") {
  const bool are_all_used_at_end = GENERATE(true, false);
  std::vector<float*> buffers;
  for (int step = 0; step < 5; ++step) fill(site(2), buffers.emplace_back(allocate(kCount, Space::device, site(1))));
  allocate();
  for (size_t i = 0; are_all_used_at_end && i < buffers.size(); ++i) download(buffers[i]);
  engine.tell(ContextEnded{device, here()});
  CHECK(checks().empty());
  program_ends();
  CHECK(checks() == (are_all_used_at_end ? Checks{} : Checks{"leak"}));
}

TEST_CASE_METHOD(Rig, "Arrays that a kernel finds through a table have not piled up", "[memory]") {
  std::vector<float*> rows;
  for (int row = 0; row < 5; ++row)
    upload(rows.emplace_back(allocate(kCount, Space::device, site(1))), std::vector<float>(kCount));
  auto* table = allocate<float*>(rows.size());
  upload(table, rows);
  launch(here(), {table}, [&](Memory& memory) {
    for (size_t row = 0; row < rows.size(); ++row) memory.load(memory.load(table + row));
  });
  engine.tell(ContextEnded{device, here()});
  program_ends();
  CHECK(checks().empty());
}

TEST_CASE_METHOD(Rig, "A free after a reset is refused if the engine has since been given the address", "[memory]") {
  float* data = ones();
  engine.tell(ContextEnded{device, site(1)});
  engine.tell(TakenByEngine{{address_of(data), kDevicePageBytes}});
  CHECK(engine.tell(Freeing{address_of(data), Allocator::plain, here()}).refused);
  CHECK(only("bad-free").freed_at == site(1));
  CHECK(sink.findings[0].message.find("reset") != std::string::npos);
}

TEST_CASE_METHOD(Rig, "A block in a cache is no leak, until it is used again or its event is waited for", "[memory]") {
  const int later = GENERATE(0, 1, 2);
  float* block = ones();
  const char event = 0;
  engine.tell(EventCall{EventCall::Kind::made_for_buffer, &event, {}, address_of(block)});
  engine.tell(EventCall{EventCall::Kind::recorded, &event, queue});
  if (later == 1) fill(here(), block);
  if (later == 2) engine.tell(StreamWaits{queue, EventHandle{&event}});
  program_ends();
  CHECK(checks() == (later == 0 ? Checks{} : Checks{"leak"}));
}
