#include <random>
#include <set>

#include "engine/probes/known_bytes.hpp"
#include "streams.hpp"

namespace engine_tests {
namespace {

class RaceRig : public StreamRig {
 public:
  // Streams 0 to 3 are non-blocking.
  static constexpr int kLegacy = -1, kBlocking = 4;

  explicit RaceRig(const std::string& options = "") : StreamRig("--checks=stream-race " + options) {
    queue = on(kLegacy);
  }

  Queue on(int stream) { return {&gpu_, pointer_to(stream + 1)}; }

  template <class T = float>
  T* zeros(size_t count = kCount) {
    queue = on(kLegacy);
    T* data = allocate<T>(count);
    set(here(), kLegacy, {address_of(data), count * sizeof(T)});
    wait_for(kLegacy);
    return data;
  }

  bool run(const Stack* stack, int stream, const std::vector<const void*>& pointers, const Kernel& kernel) {
    queue = on(stream);
    return launch(stack, pointers, kernel);
  }

  // Every `step`th element from `from` on, while it is below `to`.
  template <class T>
  bool write(const Stack* stack, int stream, T* data, size_t from = 0, size_t to = kCount, size_t step = 1) {
    return run(stack, stream, {data}, [=](Memory& memory) {
      for (size_t i = from; i < to; i += step) memory.store(data + i, T{1});
    });
  }

  template <class T>
  bool read(const Stack* stack, int stream, const T* data, size_t from = 0, size_t to = kCount, size_t step = 1) {
    return run(stack, stream, {data}, [=](Memory& memory) {
      for (size_t i = from; i < to; i += step) memory.load(data + i);
    });
  }

  void transfer(const Stack* stack, int stream, Copy copy) {
    copy.queue = on(stream);
    CopyPlan plan = engine.plan_copy(copy, stack);
    engine.copy_begins(plan);
    engine.copy_queued(plan);
  }

  void set(const Stack* stack, int stream, const Extent& extent) {
    for (uint64_t row = 0; row < extent.rows; ++row)
      std::memset(pointer_to(extent.row_address(row)), 0, extent.row_bytes);
    transfer(stack, stream, {.to = {extent, Claim::device}, .is_memset = true});
  }

  void fetch(const Stack* stack, int stream, const float* from, size_t count = kCount) {
    transfer(
        stack, stream,
        {{{address_of(pageable_.data()), 4 * count}, Claim::host}, {{address_of(from), 4 * count}, Claim::device}});
  }

  void send(const Stack* stack, const float* to, const float* from = nullptr) {
    transfer(stack, kLegacy,
             {.to = {{address_of(to), 4 * kCount}, Claim::device},
              .from = {{address_of(from != nullptr ? from : pageable_.data()), 4 * kCount}, Claim::host},
              .blocking = true});
  }

  void follow(int stream, int leader) { engine.tell(StreamWaits{on(stream), on(leader)}); }
  void wait_for(int stream) { engine.tell(Waited{Waited::Kind::call, on(stream), here()}); }
  void wait_for_all() { engine.tell(Waited{Waited::Kind::call, AllStreams{}, here()}); }

  Checks verdict() {
    engine.collect();
    program_ends();
    return checks();
  }

 private:
  struct Gpu : EmulatedBackend {
    using EmulatedBackend::EmulatedBackend;
    StreamKind kind_of(void* stream) const override {
      return stream == nullptr                ? StreamKind::legacy
             : address_of(stream) > kBlocking ? StreamKind::blocking
                                              : StreamKind::independent;
    }
  } gpu_{"device", 0, tags};
  std::vector<float> pageable_ = std::vector<float>(kCount);
};

Checks race_if(bool is_race) { return is_race ? Checks{"stream-race"} : Checks{}; }

}  // namespace

TEST_CASE_METHOD(RaceRig, "A download that does not wait for its kernel is a race", "[races]") {
  const int wait = GENERATE(0, 1, 2);
  float* values = zeros();
  kernel_name = "_Z7producePf";
  write(site(1), 0, values, 100, 200);
  if (wait == 1) follow(1, 0);
  if (wait == 2) wait_for(0);
  fetch(site(2), 1, values);
  REQUIRE(verdict() == race_if(wait == 0));
  if (wait != 0) return;
  const Finding& found = sink.findings.front();
  CHECK(found.severity == Severity::error);
  CHECK(found.message ==
        "a download reads bytes that kernel produce writes on another stream, with no order between the two");
  CHECK(found.stack == site(2));
  CHECK(found.raced_at == site(1));
  CHECK(bytes_at_fault(found) == Span{400, 800});
  CHECK(found.notes.front() ==
        "First kernel produce was queued on non-blocking stream 0x1, and then a download on non-blocking stream 0x2. "
        "Both touch byte 400.");
  CHECK(mentions(found.fix, "cudaStreamWaitEvent"));
}

TEST_CASE_METHOD(RaceRig, "The default stream races with non-blocking streams only", "[races]") {
  const int side = GENERATE(0, kBlocking);
  float* x = zeros();
  write(here(), side, x);
  read(here(), kLegacy, x);
  REQUIRE(verdict() == race_if(side != kBlocking));
  if (side != kBlocking) CHECK(mentions(sink.findings.front().fix, "the default stream is not in order"));
}

TEST_CASE_METHOD(RaceRig, "A blocking upload from pageable memory may land after its call", "[races]") {
  const std::string way = GENERATE("faulty", "waited", "pinned", "blocking stream", "another upload", "allocation",
                                   "later work", "later work awaited", "wrong stream awaited");
  CAPTURE(way);
  float *table = zeros(), *other = zeros();
  send(here(), table, way == "pinned" ? pinned() : nullptr);
  if (way == "allocation") allocate();
  if (way.starts_with("later work")) write(here(), 1, other);
  if (way.ends_with("awaited")) wait_for(1);
  if (way == "waited") wait_for(kLegacy);
  if (way == "another upload") send(here(), other);
  read(here(), way == "blocking stream" ? kBlocking : 0, table, kCount - 8);
  REQUIRE(verdict() == race_if(way == "faulty" || way == "later work" || way == "wrong stream awaited"));
  if (way == "faulty") CHECK(mentions(sink.findings.front().fix, "pageable"));
}

TEST_CASE_METHOD(RaceRig, "A library's upload of its own table is not the program's to wait for", "[races]") {
  const Origin owner = GENERATE(Origin::vendor, Origin::program);
  float* table = allocate(kCount, Space::device, site(1, owner));
  send(site(2, Origin::vendor), table);
  read(site(3), 0, table);
  CHECK(verdict() == race_if(owner == Origin::program));
}

TEST_CASE_METHOD(RaceRig, "A copy between devices on the default stream is in order with both", "[races]") {
  const int stream = GENERATE(as<int>{}, kLegacy, 0);
  float* near = zeros();
  queue = {&device};
  float* far = allocate();
  fill(here(), far);
  transfer(here(), stream, {{{address_of(near), 64}, Claim::device}, {{address_of(far), 64}, Claim::device}});
  CHECK(verdict() == race_if(stream != kLegacy));
}

TEST_CASE_METHOD(RaceRig, "Parts of one buffer race only where they overlap", "[races]") {
  constexpr size_t kLarge = 1 << 19;
  const size_t overlap = GENERATE(0, 1, 7);
  CAPTURE(overlap);
  auto* data = zeros<uint16_t>(kLarge);
  SECTION("halves") {
    write(here(), 0, data, 0, kLarge / 2 + overlap);
    write(here(), 1, data, kLarge / 2, kLarge);
  }
  SECTION("a halo that is read") {
    write(here(), 0, data, kLarge / 2, kLarge);
    read(here(), 1, data, 0, kLarge / 2 + overlap);
  }
  SECTION("even and odd elements") {
    write(here(), 0, data, 0, kLarge, 2);
    write(here(), 1, data, 1, kLarge, overlap == 0 ? 2 : 3);
  }
  SECTION("columns of a matrix, by a memset and a kernel") {
    constexpr size_t kPitch = 1000, kRows = 500;
    set(here(), 0, {address_of(data), 2 * (300 + 20 * overlap), kRows, 2 * kPitch});
    run(here(), 1, {data}, [&](Memory& memory) {
      for (size_t i = 0; i < kRows * kPitch; ++i) {
        if (i % kPitch >= 300) memory.load(data + i);
      }
    });
  }
  CHECK(verdict() == race_if(overlap != 0));
  CHECK(sink.notes.empty());
}

TEST_CASE_METHOD(RaceRig, "One element inside a large output is found on a later turn", "[races]") {
  constexpr size_t kLarge = 1 << 18;
  float* data = zeros(kLarge);
  for (int turn = 0; turn < 4; ++turn) {
    read(here(), 1, data, 12345, 12346);
    write(here(), 0, data, 0, kLarge);
    wait_for_all();
  }
  CHECK(verdict() == race_if(true));
}

TEST_CASE_METHOD(RaceRig, "Reads and atomics do not race with their like", "[races]") {
  const std::string other = GENERATE("atomic", "memset", "read");
  int* sum = zeros<int>(1);
  const float* input = zeros();
  const Kernel accumulate = [&](Memory& memory) { memory.atomic_add(sum, static_cast<int>(memory.load(input))); };
  run(here(), 0, {sum, input}, accumulate);
  if (other == "atomic") run(here(), 1, {sum, input}, accumulate);
  if (other == "memset") set(here(), 1, {address_of(sum), 4});
  if (other == "read") read(here(), 1, sum, 0, 1);
  CHECK(verdict() == race_if(other != "atomic"));
}

TEST_CASE_METHOD(RaceRig, "The load that begins a loop of atomics is no race with other atomics", "[races]") {
  int* most = zeros<int>(1);
  for (const int stream : {0, 1})
    run(site(stream), stream, {most}, [&](Memory& memory) { memory.atomic_add(most, memory.load(most) + 1); });
  CHECK(verdict().empty());
}

TEST_CASE_METHOD(RaceRig, "A download of one counter that atomics update is only a warning", "[races]") {
  const size_t words = GENERATE(1, 3);
  int* progress = zeros<int>(4);
  run(here(), 0, {progress}, [&](Memory& memory) { memory.atomic_add(progress, 1); });
  fetch(here(), 1, reinterpret_cast<float*>(progress), words);
  REQUIRE(verdict() == race_if(true));
  CHECK(sink.findings.front().severity == (words == 1 ? Severity::warning : Severity::error));
}

TEST_CASE_METHOD(RaceRig, "A kernel that appends at a cursor is not taken to write where it last did", "[races]") {
  float* log = zeros();
  for (size_t step = 0; step < 300; ++step) {
    follow(1, 0);
    write(site(1), 0, log, step, step + 1);
    if (step % 100 == 50) fetch(site(2), 1, log, step);
    wait_for(1);
  }
  CHECK(verdict().empty());
}

TEST_CASE_METHOD(RaceRig, "What a framework queues just before its capture is not blamed", "[races]") {
  const Origin origin = GENERATE(Origin::framework, Origin::program);
  float* seed = zeros(2);
  write(here(), 0, seed, 0, 2);
  engine.tell(CaptureBegins{on(0), site(1, origin)});
  write(here(), kLegacy, seed, 0, 2);
  CHECK(verdict() == race_if(origin == Origin::program));
}

TEST_CASE_METHOD(RaceRig, "A graph's signal may follow its memsets", "[races]") {
  const bool signals = GENERATE(false, true);
  float* data = zeros();
  transfer(site(1), 0, {.to = {{address_of(data), 4 * kCount}, Claim::device}, .is_memset = true});
  Order::Frontier launch;
  engine.tell(GraphLaunched{on(0), site(1), signals, launch});
  read(here(), 1, data);
  CHECK(verdict() == race_if(!signals));
}

TEST_CASE_METHOD(RaceRig, "The host may have waited for a semaphore", "[races]") {
  float* data = zeros();
  write(here(), 0, data);
  engine.tell(HostWork{HostWork::Kind::unknown, on(0)});
  read(here(), 1, data);
  CHECK(verdict().empty());
}

TEST_CASE_METHOD(RaceRig, "The default stream follows a blocking stream that was destroyed", "[races]") {
  float *data = zeros(), *other = zeros();
  write(here(), kBlocking, data);
  engine.tell(StreamDestroyed{on(kBlocking).stream});
  write(here(), 0, other);
  fetch(here(), kLegacy, data);
  CHECK(verdict().empty());
}

TEST_CASE_METHOD(RaceRig, "A volatile access is meant to meet others", "[races]") {
  int* flag = zeros<int>(1);
  run(here(), 0, {flag}, [&](Memory& memory) {
    memory.touch({.pc = 16, .address = address_of(flag), .size = 4, .reads = true, .may_be_shared = true});
  });
  set(here(), 1, {address_of(flag), 4});
  CHECK(verdict().empty());
}

TEST_CASE_METHOD(RaceRig, "Work behind a wait for a flag may follow anything", "[races]") {
  const bool is_kernel = GENERATE(false, true);
  float *data = zeros(), *flag = zeros();
  const auto wait_for_flag = [&](int stream) {
    if (!is_kernel) return void(engine.tell(HostWork{HostWork::Kind::unknown, on(stream)}));
    flags.may_wait = true;
    read(here(), stream, flag, 0, 1);
    flags.may_wait = false;
  };
  SECTION("also what is queued after it") {
    wait_for_flag(0);
    follow(2, 0);
    read(here(), 2, data);
    write(here(), 1, data);
    write(here(), 1, flag, 0, 1);
    CHECK(verdict().empty());
    REQUIRE(sink.notes.size() == 1);
    CHECK(mentions(*sink.notes.begin(), "not ruled out"));
  }
  SECTION("also once the host has waited for it") {
    write(here(), 1, data);
    wait_for_flag(0);
    wait_for(0);
    read(here(), 2, data);
    CHECK(verdict().empty());
  }
  SECTION("however many have come since") {
    wait_for_flag(0);
    follow(1, 0);
    write(here(), 1, data);
    wait_for_flag(0);
    follow(2, 0);
    for (int i = 0; i < 100; ++i) wait_for_flag(0);
    read(here(), 2, data);
    CHECK(verdict().empty());
  }
  SECTION("also one that was slept through") {
    wait_for_flag(0);
    wait_for_all();
    engine.tell(WorkMissed{});
    read(here(), 0, data);
    write(here(), 1, data);
    CHECK(verdict().empty());
  }
  SECTION("but a wait that lies behind both excuses neither") {
    wait_for_flag(0);
    wait_for_all();
    write(here(), 0, data);
    read(here(), 1, data);
    CHECK(verdict() == race_if(true));
  }
}

TEST_CASE_METHOD(RaceRig, "The host may have seen a kernel's signal", "[races]") {
  const std::string signal = GENERATE("none", "volatile store", "pinned argument", "memset");
  float *data = zeros(), *flag = pinned();
  write(here(), 0, data);
  flags.may_signal = signal == "volatile store";
  run(here(), 0, {signal == "pinned argument" ? flag : nullptr}, [](Memory& /*memory*/) {});
  flags.may_signal = false;
  if (signal == "memset") set(here(), 0, {address_of(flag), 4});
  read(here(), 1, data);
  CHECK(verdict() == race_if(signal == "none"));
}

TEST_CASE_METHOD(RaceRig, "A race with a launch that was not traced is a warning, until a trace settles it",
                 "[races]") {
  const std::string later = GENERATE("nothing", "the same", "other bytes");
  float* data = zeros();
  size_t end = kCount;
  for (int step = 0; step < (later == "nothing" ? 10 : 12); ++step) {
    if (step == 10 && later == "other bytes") end = 500;
    const bool is_traced = write(site(1), 0, data, 0, end);
    CHECK(is_traced == (step == 0 || step > 9));
    if (step < 9) follow(1, 0);
    fetch(site(2), 1, data + 500, 500);
    wait_for_all();
  }
  REQUIRE(verdict() == race_if(later != "other bytes"));
  if (later == "other bytes") return;
  CHECK(sink.findings.front().severity == (later == "nothing" ? Severity::warning : Severity::error));
}

TEST_CASE_METHOD(RaceRig, "Correct work on two streams is traced ever less often", "[races]") {
  float* data = zeros();
  for (int step = 0; step < 1000; ++step) {
    write(here(), 0, data, 0, 500);
    write(here(), 1, data, 500, 1000);
    wait_for_all();
  }
  CHECK(verdict().empty());
  CHECK(count(Counter::launches_traced) < 50);
}

TEST_CASE_METHOD(RaceRig, "One missing wait in a loop is one finding", "[races]") {
  float *x = zeros(), *y = zeros();
  for (int step = 0; step < 20; ++step) {
    queue = on(0);
    add_one(here(), y, x);
    queue = on(1);
    add_one(here(), x, y);
  }
  CHECK(verdict() == race_if(true));
}

TEST_CASE_METHOD(RaceRig, "A buffer that a kernel finds through a pointer can race too", "[races]") {
  float* data = zeros();
  run(here(), 0, {}, [&](Memory& memory) { memory.store(data + 3, 1.0F); });
  fetch(here(), 1, data);
  CHECK(verdict() == race_if(true));
}

TEST_CASE_METHOD(RaceRig, "Declared operands need no trace", "[races]") {
  const bool is_blas = GENERATE(false, true);
  const size_t second_column = GENERATE(9, 10);
  const float* matrix = zeros();
  for (const int stream : {0, 1}) {
    const Operand columns{{address_of(matrix + stream * second_column), 40, 50, 80}, true, true};
    engine.tell(Operation{"gemm", {&columns, 1}, on(stream), site(stream), is_blas, !is_blas});
    engine.tell(OperationEnded{});
  }
  REQUIRE(verdict() == race_if(second_column == 9));
  if (second_column == 9) CHECK(sink.findings.front().severity == (is_blas ? Severity::error : Severity::warning));
}

TEST_CASE("The first byte that two extents share is that of a search through all", "[races]") {
  std::mt19937 random(11);
  const auto some_extent = [&] {
    Extent extent{random() % 64, 1 + random() % 8, 1 + random() % 5, 0, 1 + random() % 3};
    extent.pitch = extent.row_bytes + random() % 12;
    extent.plane_pitch = extent.rows * extent.pitch + random() % 20;
    return extent.simplified();
  };
  for (int round = 0; round < 2000; ++round) {
    const std::array extents{some_extent(), some_extent()};
    std::map<uint64_t, int> users;
    for (const Extent& extent : extents) {
      for (uint64_t i = 0; i < extent.bytes(); ++i)
        ++users[extent.row_address(i / extent.row_bytes) + i % extent.row_bytes];
    }
    const auto shared = std::ranges::find(users, 2, &std::pair<const uint64_t, int>::second);
    REQUIRE(first_common_byte(KnownBytes(extents[0]), KnownBytes(extents[1])) ==
            (shared != users.end() ? std::optional(shared->first) : std::nullopt));
  }
}

// Footprints of small buffers have every byte, so nothing may be missed there. Nothing may ever be invented.
TEST_CASE("Races between streams agree with a graph of every dependency", "[races]") {
  struct Work {
    int buffer;
    Touch touch;
    std::set<size_t> words;
    std::set<int> after;
  };
  size_t races = 0;
  for (int seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const size_t words = seed % 2 == 0 ? 64 : 5000;
    RaceRig rig;
    const std::array buffers{rig.zeros<int>(words), rig.zeros<int>(words)};
    std::vector<Work> works;
    std::map<int, std::set<int>> behind;
    std::array<std::set<int>, 2> events;
    std::set<int> awaited;
    const auto join = [](std::set<int>& into, const std::set<int>& other) { into.insert(other.begin(), other.end()); };
    for (auto& event : events) rig.engine.tell(EventCall{EventCall::Kind::recorded, &event, rig.on(3)});

    while (works.size() < 15) {
      const int stream = std::array{RaceRig::kLegacy, 0, 1, RaceRig::kBlocking, RaceRig::kBlocking + 1}[random() % 5];
      auto& event = events[random() % 2];
      const auto action = random() % 16;
      if (action == 15) {
        rig.engine.tell(Waited{Waited::Kind::call, EventHandle{&event}, rig.here()});
        join(awaited, event);
        continue;
      }
      for (const int blocking : {RaceRig::kBlocking, RaceRig::kBlocking + 1}) {
        if (stream == RaceRig::kLegacy) join(behind[stream], behind[blocking]);
        if (stream == blocking) join(behind[stream], behind[RaceRig::kLegacy]);
      }
      if (action >= 12) {
        rig.engine.tell(StreamWaits{rig.on(stream), EventHandle{&event}});
        join(behind[stream], event);
      } else if (action >= 9) {
        rig.engine.tell(EventCall{EventCall::Kind::recorded, &event, rig.on(stream)});
        event = behind[stream];
      } else {
        const int number = static_cast<int>(works.size());
        const bool is_memset = action < 2;
        Work& work = works.emplace_back(random() % 2, is_memset ? Touch::write : static_cast<Touch>(random() % 3));
        const size_t from = random() % words, to = from + 1 + random() % (words - from);
        for (size_t i = from, step = is_memset ? 1 : 1 + random() % 4; i < to; i += step) work.words.insert(i);
        int* data = buffers[work.buffer];
        if (is_memset) {
          rig.set(rig.site(number), stream, {address_of(data + from), 4 * (to - from)});
        } else {
          rig.run(rig.site(number), stream, {data}, [&](Memory& memory) {
            for (const size_t i : work.words)
              memory.touch({16, address_of(data + i), 4, work.touch != Touch::write, work.touch != Touch::read});
          });
        }
        work.after = behind[stream];
        join(work.after, awaited);
        behind[stream].insert(number);
      }
    }

    std::set<std::pair<const Stack*, const Stack*>> expected, found;
    for (int later = 0; later < std::ssize(works); ++later) {
      for (int earlier = 0; earlier < later; ++earlier) {
        const Work &one = works[earlier], &other = works[later];
        if (one.buffer == other.buffer && !other.after.contains(earlier) &&
            (one.touch != other.touch || one.touch == Touch::write) &&
            std::ranges::any_of(one.words, [&](size_t word) { return other.words.contains(word); })) {
          expected.emplace(rig.site(earlier), rig.site(later));
        }
      }
    }
    rig.verdict();
    for (const Finding& finding : rig.sink.findings) found.emplace(finding.raced_at, finding.stack);
    REQUIRE(std::ranges::includes(expected, found));
    if (words == 64) REQUIRE(found == expected);
    races += found.size();
  }
  CHECK(races > 200);
}

}  // namespace engine_tests
