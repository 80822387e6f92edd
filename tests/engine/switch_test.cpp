// `--checks`: a check that is off finds nothing, costs nothing, and takes nothing from the others.
#include "streams.hpp"

using namespace engine_tests;

namespace {

// One fault for each of these.
const Checks kFaults = {"uninit-read",   "uninit-download", "uninit-upload", "host-access", "host-pointer", "bad-copy",
                        "out-of-bounds", "use-after-free",  "bad-free",      "async-race",  "cuda-error",   "leak"};

void make_every_fault(StreamRig& rig) {
  const Stack* library = rig.site(1, Origin::framework);  // whose buffers are no leaks
  const auto allocate = [&] { return rig.allocate(kCount, Space::device, library); };
  float* out = allocate();
  rig.add_one(rig.here(), out, allocate());
  rig.download(allocate());
  rig.upload(allocate(), std::vector(kCount, std::bit_cast<float>(rig.tags.host)));
  rig.engine.tell(HostAccess{"the CPU read", address_of(out), *rig.buffer_at(out), rig.here()});
  const std::vector<float> pageable(kCount);
  rig.work(out, pageable.data());
  rig.download(out, kCount + 1);

  float* own = rig.allocate();
  rig.fill(rig.here(), own, kCount + 1);
  rig.free(own);
  rig.fill(rig.here(), own);
  rig.free(own);

  float* source = rig.pinned();
  rig.queue_copy(rig.here(), out, source, kCount);
  source[0] = 1;
  rig.wait(rig.here());
  rig.engine.tell(Failure{Failure::Kind::transfer, rig.here()});
  rig.program_ends();  // the pinned buffer is left
}

}  // namespace

TEST_CASE("Each check finds its fault alone, and the others find theirs without it", "[switches]") {
  const std::string check = GENERATE(from_range(kFaults));
  const bool is_alone = GENERATE(true, false);
  CAPTURE(check, is_alone);
  StreamRig rig("--checks=" + (is_alone ? check : "-" + check));
  make_every_fault(rig);
  Checks expected = kFaults;
  std::erase_if(expected, [&](const std::string& each) { return (each == check) != is_alone; });
  CHECK(rig.checks() == expected);
  CHECK(rig.count(Counter::errors) + rig.count(Counter::warnings) == expected.size());
}

TEST_CASE("The summary names the checks that are off", "[switches]") {
  const bool are_off = GENERATE(true, false);
  Rig rig(are_off ? "--checks=-leak,-bad-free" : "");
  rig.engine.tell(ProgramBegins{});
  CHECK(rig.sink.notes == (are_off ? Checks{"Switched off by --checks: bad-free, leak."} : Checks{}));
}

TEST_CASE("A probe is made only while a check that needs it is on", "[switches]") {
  const bool is_on = GENERATE(true, false);
  StreamRig rig(is_on ? "" : "--checks=bad-copy");
  float *in = rig.allocate(20 * kCount), *out = rig.allocate();
  rig.upload(in, std::vector<float>(10 * kCount));
  for (int step = 0; step < 3; ++step) rig.add_one(rig.site(1), out, in);
  rig.queue_copy(rig.here(), rig.pinned(), out, 4 * kCount);
  CHECK(rig.addresses.closed.empty() != is_on);
  rig.wait(rig.here());
  rig.free(out);

  CHECK((rig.buffer_at(out)->armed.freed) == is_on);
  CHECK(rig.buffer_at(in)->armed.red_zone == is_on);
  CHECK(rig.count(Counter::launches_skipped) == 0);
  CHECK((rig.count(Counter::launches_traced) != 0) == is_on);
  for (const Job::Kind kind : {Job::Kind::scan, Job::Kind::verify, Job::Kind::hash})
    CHECK((rig.device.submitted(kind) != 0) == is_on);
  CHECK(rig.count(Counter::allocations_poisoned) == 2);  // that is --poison's business
  CHECK(rig.checks().empty());
}

TEST_CASE("--strict finds no gap in what a check that is off leaves undone", "[switches]") {
  StreamRig rig("--strict --checks=bad-copy");
  float *in = rig.allocate(), *out = rig.allocate();
  CHECK(rig.add_one(rig.here(), out, in));
  const std::array<Operand, 1> read{{{{address_of(in), 4 * kCount}, true}}};
  CHECK(rig.engine.tell(Operation{"sum", read, rig.queue, rig.here(), true}).outcome == Operation::Outcome::scanned);
  rig.download(in);
  rig.free(in);
  for (const Counter gap : {Counter::launches_skipped, Counter::copies_unscanned, Counter::checks_unfinished})
    CHECK(rig.count(gap) == 0);
}

TEST_CASE("The fault of a check that is off does not pass for another's", "[switches]") {
  Rig rig("--checks=uninit-read");
  float *out = rig.allocate(2048), *in = rig.ones(1024);
  rig.allocate();
  SECTION("an overrun towards an unwritten neighbour") { rig.add_one(rig.here(), out, in, 1025); }
  SECTION("a freed buffer, whose address an unwritten one could be given") { CHECK(rig.free(in).empty()); }
  CHECK(rig.checks().empty());
}

TEST_CASE("Advice on waits alone still learns that a kernel writes to the host", "[switches]") {
  StreamRig rig("--checks=redundant-sync");
  float *data = rig.ones(), *result = rig.allocate(1, Space::managed);
  const bool writes_result = GENERATE(true, false);
  for (int step = 0; step < 1000; ++step) {
    const OwnTime not_the_programs;
    rig.launch(rig.site(1), {data}, [&](Memory& memory) { memory.store(writes_result ? result : data, 1.0F); });
    rig.engine.tell(Waited{Waited::Kind::call, rig.queue, rig.site(2), {Clock::now(), Clock::now()}, true});
  }
  CHECK(rig.advice().empty() == writes_result);
}

TEST_CASE("Memory freed in stream order is held back for use-after-free alone, without poison", "[switches]") {
  Rig rig("--checks=use-after-free --poison=off");
  std::array<float, 128> memory{};
  rig.add({.address = address_of(memory.data()),
           .bytes = 256,
           .red_zone = 256,
           .allocator = Allocator::stream_ordered,
           .backend = &rig.device,
           .allocated_at = rig.here()},
          rig.queue, Fill::queued);
  CHECK(rig.free(memory.data()).empty());
}
