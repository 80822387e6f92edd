// The CPU's accesses to managed memory, whose pages are closed between two calls.
#include <thread>

#include "rig.hpp"

namespace engine_tests {
namespace {

class ManagedRig : public Rig {
 public:
  static constexpr size_t kLarge = 1 << 16;

  ManagedRig() : Rig("--checks=async-race") {
    queue = {&gpu, nullptr};
    values = allocate(kLarge, Space::managed);
    std::fill_n(values, kLarge, 1.0F);
  }

  void run(size_t from, size_t to, size_t step = 1, bool writes = true) {
    engine.open_managed();
    launch(launch_site, {values}, [&](Memory& memory) {
      REQUIRE(addresses.closed.empty());
      for (size_t i = from; i < to; i += step) writes ? memory.store(values + i, 2.0F) : void(memory.load(values + i));
    });
    engine.tell(CallEnded{});
  }

  // As the fault handler would.
  void host_touches(size_t index, bool writes = false) {
    const Extent byte{address_of(values + index), 1};
    if (engine.lock_free.is_closed(byte)) REQUIRE(engine.tell(ClosedPageTouched{byte, writes, host_site}).was_closed);
    REQUIRE_FALSE(engine.lock_free.is_closed(byte));
  }

  struct Gpu : EmulatedBackend {
    struct Idle : Ticket {
      explicit Idle(bool is_idle) : is_idle(is_idle) {}
      bool ready() const override { return is_idle; }
      bool wait(Seconds /*limit*/) override { return is_idle; }
      bool is_idle;
    };

    using EmulatedBackend::EmulatedBackend;
    std::unique_ptr<Ticket> idle() override { return std::make_unique<Idle>(!is_busy); }
    bool is_busy = false;
  } gpu{"device", 0, tags};

  float* values = nullptr;
  const Stack* launch_site = here();
  const Stack* host_site = here();
};

}  // namespace

TEST_CASE_METHOD(ManagedRig, "The host races with a kernel that it has not waited for", "[races]") {
  const bool waits = GENERATE(false, true);
  kernel_name = "_Z6answerPf";
  run(0, kLarge);
  engine.open_managed();
  if (waits) engine.tell(Waited{Waited::Kind::call, queue, here()});
  engine.tell(CallEnded{});
  host_touches(12345);
  REQUIRE(checks().empty() == waits);
  if (waits) return;
  const Finding& found = only("async-race");
  CHECK(found.message == "the host read managed memory that kernel answer writes, and had not waited for it");
  CHECK(found.stack == launch_site);
  CHECK(found.raced_at == host_site);
  CHECK(bytes_at_fault(found).first == 4 * 12345);
}

TEST_CASE_METHOD(ManagedRig, "Pages stay open for a system call that another thread may be in", "[races]") {
  const bool is_other_thread = GENERATE(false, true);
  const Extent rest{address_of(values + kLarge / 2), 64};
  const auto begin_read = [&] { engine.tell(ClosedPageTouched{rest, true, host_site, true}); };
  is_other_thread ? std::thread(begin_read).join() : begin_read();
  run(0, kLarge / 4);
  CHECK(engine.lock_free.is_closed(rest) == !is_other_thread);
}

TEST_CASE_METHOD(ManagedRig, "Nothing is closed beside a library whose system calls are not seen", "[races]") {
  engine.lock_free.has_unseen_io = true;
  values = allocate(kLarge, Space::managed);
  run(0, kLarge);
  CHECK(addresses.closed.empty());
}

TEST_CASE_METHOD(ManagedRig, "The host may use what the kernel does not, and read what it reads", "[races]") {
  const std::string way = GENERATE("other half", "other elements", "both read", "host writes");
  CAPTURE(way);
  run(0, way == "other half" ? kLarge / 2 : kLarge, way == "other elements" ? 2 : 1, way.starts_with("other"));
  host_touches(kLarge / 2 + 1, way != "both read");
  CHECK(checks() == (way == "host writes" ? Checks{"async-race"} : Checks{}));
}

TEST_CASE_METHOD(ManagedRig, "Managed pages stay open wherever the GPU may still need them", "[races]") {
  const std::string why = GENERATE("no reason", "busy", "flag", "two threads", "two contexts");
  CAPTURE(why);
  gpu.is_busy = why == "busy";
  flags.may_signal = why == "flag";
  for (int id = 1; id <= (why == "two threads" ? 2 : 1); ++id) engine.lock_free.threads.claim(id);
  for (int i = 0; i < (why == "two contexts" ? 2 : 1); ++i) engine.tell(DeviceOpened{gpu, 1 << 30});
  run(0, kLarge);
  CHECK(addresses.closed.empty() == (why != "no reason"));
  allocate();
  CHECK(addresses.closed.empty());
}

}  // namespace engine_tests
