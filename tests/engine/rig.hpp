// The engine around a stand-in device, driven as the CUDA hooks drive them.
#pragma once

#include <bit>
#include <cmath>
#include <cstdlib>
#include <forward_list>

#include "backend/emulated/emulated_backend.hpp"
#include "catch.hpp"
#include "cpu_launcher.hpp"
#include "engine/engine.hpp"
#include "recording_sink.hpp"

namespace engine_tests {

using Checks = std::vector<std::string>;
using Span = std::pair<int64_t, int64_t>;

constexpr size_t kCount = 1000;

inline bool mentions(std::string_view text, std::string_view words) {
  return text.find(words) != std::string_view::npos;
}

inline bool has_note(const Finding& finding, std::string_view words) {
  return std::ranges::any_of(finding.notes, [&](const std::string& note) { return mentions(note, words); });
}

// A device on which the engine's scans can be kept from ever finishing.
class StallingBackend : public EmulatedBackend {
 public:
  explicit StallingBackend(const Tags& tags) : EmulatedBackend("device", 0, tags) {}

  static constexpr uint64_t kMultiprocessors = 132;

  uint64_t multiprocessors() const override { return kMultiprocessors; }

  std::shared_ptr<ScanTicket> submit(void* stream, std::span<const Job> jobs) override {
    if (stalled) return std::make_shared<Never>(*this);
    for (const Job& job : jobs) ++jobs_of_kind[static_cast<size_t>(job.kind)];
    return EmulatedBackend::submit(stream, jobs);
  }

  int submitted(Job::Kind kind) const { return jobs_of_kind[static_cast<size_t>(kind)]; }

  bool stalled = false;
  int patient_waits = 0;
  int cancellations = 0;

 private:
  std::array<std::atomic<int>, 5> jobs_of_kind{};

  struct Never : ScanTicket {
    explicit Never(StallingBackend& device) : device(device) {}
    void cancel() override { ++device.cancellations; }
    bool ready() const override { return false; }
    bool wait(Seconds limit) override { return device.patient_waits += limit > Seconds{0}, false; }
    const ScanResult& result(size_t /*job*/) const override { throw std::logic_error("the scan has not finished"); }

    StallingBackend& device;
  };
};

// One host buffer, and nothing that only the driver knows.
struct KnownAddresses : AddressSpace {
  std::optional<Allocation> driver_memory(Address /*address*/) override { return std::nullopt; }
  bool is_host_memory(Address address) override { return address - host.address < host.bytes(); }
  std::optional<uint64_t> heap_block_bytes(Address /*start*/) override { return std::nullopt; }
  std::optional<Allocation> heap_block_around(Address /*address*/) override { return std::nullopt; }

  void watch_heap_block(Address /*address*/) override {}
  bool close_pages(const Extent& pages, bool is_closed) override {
    closed = is_closed ? pages : Extent{};
    return true;
  }

  Extent host;
  Extent closed;
};

// Lets a test see and set what is under the lock.
struct OpenEngine : Engine {
  using Engine::Engine;
  using Engine::run;
};

class Rig {
 public:
  // With no budget, only the counted credit pays for checks, and no test depends on the clock.
  explicit Rig(const std::string& options = "")
      : engine(all_engines().emplace_front(parse_options("--budget=0 " + options), tags, sink, addresses)) {}
  Rig(const Rig&) = delete;
  ~Rig() { std::free(pointer_to(arena_.address)); }

  const Stack* site(int number, Origin origin = Origin::program) {
    return &sites_.try_emplace({number, origin}, Stack{{}, origin}).first->second;
  }

  // Each line of a test is a call site of its own.
  const Stack* here(std::source_location where = std::source_location::current()) { return site(where.line()); }

  template <class T = float>
  T* allocate(size_t count = kCount, Space space = Space::device, const Stack* stack = nullptr) {
    if (stack == nullptr) stack = site(--unnamed_sites_);
    const uint64_t bytes = count * sizeof(T);
    const Allocation buffer{.address = arena_.address + used_,
                            .bytes = bytes,
                            .red_zone = red_zone_for(bytes, stack),
                            .allocator = space == Space::device ? Allocator::plain : Allocator::managed,
                            .space = space,
                            .backend = queue.backend,
                            .allocated_at = stack};
    used_ = round_up(used_ + bytes + buffer.red_zone, 512);
    REQUIRE(used_ < arena_.bytes());

    REQUIRE(add(buffer, queue, space == Space::device ? Fill::blocking : Fill::on_cpu));
    return pointer_to<T>(buffer.address);
  }

  float* ones(size_t count = kCount) {
    float* data = allocate(count);
    upload(data, std::vector<float>(count, 1));
    return data;
  }

  // Returns what really goes back to the driver.
  std::vector<Address> free(const void* data) {
    const Stack* stack = site(--unnamed_sites_);
    const Freeing free = engine.tell(Freeing{address_of(data), Allocator::plain, stack});
    if (!free.buffer && !free.refused) engine.tell(FreeFailed{free.address, Allocator::plain, stack});
    return free.buffer ? engine.tell(Retiring{free.buffer, stack, queue, nullptr}).to_free : std::vector<Address>{};
  }

  uint64_t red_zone_for(uint64_t bytes, const Stack* stack) { return engine.tell(RedZoneWanted{bytes, stack}).granted; }
  bool add(const Allocation& buffer, Queue on, Fill fill) {
    return engine.tell(Allocating{buffer, on, fill}).is_in_time;
  }

  void add_block(const void* block, uint64_t bytes, Queue on, bool is_checked = true,
                 std::source_location where = std::source_location::current()) {
    engine.tell(BlockAllocating{{address_of(block), bytes}, on, here(where), is_checked});
  }

  void free_block(const void* block) { engine.tell(Freeing{address_of(block), Allocator::pool_block, here()}); }

  AllocationPtr buffer_at(const void* address) {
    return engine.look([&](const Model& model) { return model.allocations.find(address_of(address)); });
  }

  void spend_credit() {
    engine.run([](auto& core) { core.budgets.scans = Budget(0, 0); });
  }

  void program_ends(int status = 0, const void* held_by_static = nullptr) {
    engine.tell(
        ProgramEnds{status, [=](const Allocation& buffer) { return buffer.address == address_of(held_by_static); }});
  }

  CopyPlan copy(const void* to, Claim to_claim, const void* from, Claim from_claim, size_t bytes) {
    const Copy copy{.to = {{address_of(to), bytes}, to_claim},
                    .from = {{address_of(from), bytes}, from_claim},
                    .blocking = true,
                    .queue = queue};
    CopyPlan plan = engine.plan_copy(copy, site(--unnamed_sites_));
    if (plan.faulty) return plan;
    engine.copy_begins(plan);
    std::memmove(const_cast<void*>(to), from, bytes);
    engine.copy_queued(plan);
    return plan;
  }

  template <class T>
  void upload(T* to, const std::vector<T>& values) {
    copy(to, Claim::device, values.data(), Claim::host, values.size() * sizeof(T));
  }

  template <class T>
  void download(const T* from, size_t count = kCount) {
    std::vector<T> values(count);
    copy(values.data(), Claim::host, from, Claim::device, count * sizeof(T));
  }

  // Says whether the launch was traced. Its grid is too large to be traced again merely because that is cheap.
  bool launch(const Stack* stack, const std::vector<const void*>& pointers, const Kernel& kernel) {
    Arguments arguments;
    for (const void* const& pointer : pointers) arguments.add(std::as_bytes(std::span(&pointer, 1)));
    return launch_with(stack, arguments, kernel);
  }

  bool launch_with(const Stack* stack, const Arguments& arguments, const Kernel& kernel) {
    CpuLauncher launcher(kernel, arena_, tags, engine.options.trace != TraceMode::none);
    launcher.has_shared_memory = has_shared_memory;
    launcher.blocks = splits ? blocks : 0;
    launcher.loops = has_loop;
    launcher.has_entry_patch = has_entry_patch;
    launcher.inside_shapes = nodes.value_or(std::vector{inside});
    launcher.load_uses = load_uses;
    launcher.flags = flags;
    launcher.heap = heap;
    launcher.local = local;
    launcher.known_types = {kernel_name, {}};
    const uint64_t traced = count(Counter::launches_traced);
    REQUIRE(engine.launch({stack, kernel_name, blocks, 256, arguments, queue, nodes.has_value()}, launcher, stack));
    REQUIRE(launcher.runs == 1);
    kept_patches = launcher.kept_patches;
    return count(Counter::launches_traced) != traced;
  }

  bool fill(const Stack* stack, float* out, size_t count = kCount) {
    return launch(stack, {out}, [&](Memory& memory) {
      for (size_t i = 0; i < count; ++i) memory.store(out + i, 1.0F);
    });
  }

  bool add_one(const Stack* stack, float* out, const float* in, size_t count = kCount) {
    return launch(stack, {out, in}, [&](Memory& memory) {
      for (size_t i = 0; i < count; ++i) memory.store(out + i, plus_one(memory.load(in + i)));
    });
  }

  template <class T>
  bool move(const Stack* stack, T* out, const T* in, size_t count = kCount) {
    return launch(stack, {out, in}, [&](Memory& memory) {
      for (size_t i = 0; i < count; ++i) memory.store(out + i, memory.load(in + i));
    });
  }

  // Unlike a CPU, a GPU drops the payload of a NaN.
  static float plus_one(float value) { return std::isnan(value) ? std::bit_cast<float>(0x7FFFFFFF) : value + 1; }

  void kernel_faulted(LaunchEnd end = LaunchEnd::bad_address) {
    engine.tell(DeviceFailed{device, {Failure::Kind::device, here(), "a call", "an illegal address"}, end});
  }

  uint64_t count(Counter counter) { return sink.tally()[counter]; }

  Checks checks() {
    engine.collect();
    Checks names;
    for (const Finding& finding : sink.findings) names.emplace_back(info(finding.check).name);
    return names;
  }

  const Finding& only(const std::string& check) {
    REQUIRE(checks() == Checks{check});
    return sink.findings.front();
  }

  static Span bytes_at_fault(const Finding& finding) { return finding.buffer.value().at_fault.value(); }

  const Tags tags = tags_for_seed(1);
  RecordingSink sink;
  KnownAddresses addresses;
  StallingBackend device{tags};
  Queue queue{&device};
  OpenEngine& engine;
  uint64_t blocks = 1 << 20;
  std::string kernel_name = "kernel";
  bool has_shared_memory = false;
  bool splits = false;
  bool has_entry_patch = true;
  bool has_loop = true;
  InsideShape inside;
  std::optional<std::vector<InsideShape>> nodes;  // makes the launch a graph's
  cubin::Uses load_uses = cubin::kAllComputed;
  FlagUse flags{false, false};
  CpuHeap* heap = nullptr;
  LocalBounds local{};
  bool kept_patches = false;

 private:
  static constexpr uint64_t kPageBytes = 2 << 20;

  // As in a real process they are never replaced, since each thread's cache of stacks points into them.
  static std::forward_list<OpenEngine>& all_engines() {
    static std::forward_list<OpenEngine> all;
    return all;
  }

  Extent arena_{address_of(std::aligned_alloc(kPageBytes, 8 * kPageBytes)), 8 * kPageBytes};
  uint64_t used_ = 4096;
  int unnamed_sites_ = 0;
  std::map<std::pair<int, Origin>, Stack> sites_;
};

}  // namespace engine_tests
