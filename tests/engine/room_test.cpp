// Checks beside a kernel that may hold the whole device, and checks that never finish.
#include "streams.hpp"

using namespace engine_tests;

namespace {

class BusyRig : public StreamRig {
 public:
  BusyRig() { queue = on(7); }  // the null stream would be in order with the others

  // From here on, a job of ours would never end.
  void start_persistent_kernel() {
    launch(here(), {}, [](Memory&) {});
    device.stalled = true;
  }
};

}  // namespace

TEST_CASE_METHOD(BusyRig, "Beside a kernel that fills the device, the CPU scans the host's side of a copy",
                 "[copies]") {
  float *data = allocate(), *host = pinned();
  fill(here(), data, kCount / 2);
  engine.tell(Waited{Waited::Kind::query, AllStreams{}});
  start_persistent_kernel();
  SECTION("a download") {
    queue_copy(here(), host, data, 4 * kCount);
    CHECK(count(Counter::copies_unscanned) == 1);
    wait(here());
    CHECK(bytes_at_fault(only("uninit-download")) == Span{2000, 4000});
  }
  SECTION("an upload") {
    std::fill_n(host, kCount / 2, std::bit_cast<float>(tags.host));
    queue_copy(here(), data, host, 4 * kCount);
    CHECK(checks() == Checks{"uninit-upload"});
  }
  CHECK(count(Counter::copies_unscanned) == 0);
  CHECK(count(Counter::checks_unfinished) == 0);
}

TEST_CASE_METHOD(BusyRig, "A block gets no poison on a stream that such a kernel may starve, and is counted",
                 "[memory]") {
  float* pool = allocate();
  blocks = GENERATE(StallingBackend::kMultiprocessors - 1, StallingBackend::kMultiprocessors);
  start_persistent_kernel();
  add_block(pool, 512, on(0));
  CHECK(count(Counter::allocations_unpoisoned) == (blocks == StallingBackend::kMultiprocessors ? 1 : 0));
  // The kernel's own stream waits for it anyway.
  add_block(pool + 128, 512, queue);
  CHECK(count(Counter::allocations_poisoned) + count(Counter::allocations_unpoisoned) == 3);
  CHECK(count(Counter::allocations_unpoisoned) <= 1);
}

TEST_CASE_METHOD(Rig, "A fill that does not start is cancelled, and its memory is handed out without poison",
                 "[memory]") {
  std::vector<float> memory(kCount);
  device.stalled = true;
  CHECK_FALSE(add({.address = address_of(memory.data()), .bytes = 4000, .backend = &device, .allocated_at = here()},
                  queue, Fill::blocking));
  CHECK(device.cancellations == 1);
  CHECK(count(Counter::allocations_unpoisoned) == 1);
  CHECK(buffer_at(memory.data()) != nullptr);
}

TEST_CASE_METHOD(Rig, "A scan counts as unfinished for as long as it has no answer", "[copies]") {
  float* data = allocate();
  device.stalled = true;
  download(data);
  CHECK(checks().empty());
  CHECK(count(Counter::checks_unfinished) == 1);
}

TEST_CASE_METHOD(StreamRig, "A first launch that sets a flag on the host excuses a read of the download before it",
                 "[races]") {
  const bool sets_flag = GENERATE(true, false);
  float *data = ones(4096), *host = pinned(4096), *flag = pinned(1);
  queue_copy(here(), host, data, 4 * 4096);
  launch(here(), {data}, [&](Memory& memory) {
    memory.store(sets_flag ? flag : data, 1.0F);
    touch(host, 4, here());
  });
  CHECK(checks() == (sets_flag ? Checks{} : Checks{"async-race"}));
}
