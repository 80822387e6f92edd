// What a trace records, and that no kind of hit hides another.
#include "rig.hpp"

using namespace engine_tests;

namespace {

void load_at(Memory& memory, uint64_t instruction, const float* address, bool may_stop_short = false,
             uint32_t size = 4) {
  memory.touch({16 * instruction, address_of(address), size, true, false, nullptr, 0, may_stop_short});
}

// All of its lanes are used.
Chunk load_vector(Memory& memory, const float* address) {
  memory.touch({16, address_of(address), 16, true, false, nullptr, 0xFFFF});
  return *reinterpret_cast<const Chunk*>(address);
}

trace::TensorMap matrix_map(const float* data, uint32_t columns, uint32_t rows, uint32_t pitch) {
  const Address address = address_of(data);
  // As the driver encodes fp32 in tiles of 16 by 4.
  return {{uint32_t(address), uint32_t(address >> 32), 0x390, pitch / 4, 0, 0, 0, 0, columns - 1, rows - 1, 0, 0, 0,
           15 << 24, 3}};
}

}  // namespace

TEST_CASE_METHOD(Rig, "No number of harmless hits hides an overrun, and those that are dropped are counted",
                 "[launches]") {
  const uint32_t moves = GENERATE(100U, 2 * kSlotsPerTable);
  float *from = allocate(), *to = allocate(), *table = ones();
  fill(here(), from, 1);
  launch(here(), {to, from, table}, [&](Memory& memory) {
    for (uint32_t i = 0; i < moves; ++i) {
      load_at(memory, 1000 + i, from + 500);
      memory.store(to + 500, from[500]);
    }
    memory.load(table + kCount);
  });
  CHECK(only("out-of-bounds").buffer->address == address_of(table));
  CHECK(count(Counter::traces_overflowed) == (moves > kSlotsPerTable ? 1 : 0));
}

TEST_CASE_METHOD(Rig, "Different faults beside one buffer are different findings", "[launches]") {
  float *data = ones(), *other = ones();
  launch(here(), {data, other}, [&](Memory& memory) {
    load_at(memory, 1, data + kCount);
    load_at(memory, 2, data + kCount + 1);  // the same fault, unrolled
    SECTION("a write") { memory.store(data + kCount, 1.0F); }
    SECTION("another kernel of the graph") { load_at(memory, kSecondKernel, data + kCount); }
    SECTION("another buffer, by the same instruction") { load_at(memory, 1, other + kCount); }
  });
  CHECK(checks() == Checks{"out-of-bounds", "out-of-bounds"});
}

TEST_CASE_METHOD(Rig, "A traced stray read does not hide a later stray write", "[launches]") {
  float* data = ones();
  launch(site(1), {data}, [&](Memory& memory) { memory.store(data, memory.load(data + kCount)); });
  CHECK_FALSE(fill(site(1), data, kCount + 1));
  CHECK(checks() == Checks{"out-of-bounds", "out-of-bounds"});
}

TEST_CASE_METHOD(Rig, "A misaligned access is named if that is what ended the launch", "[launches]") {
  float* data = ones();
  launch(site(1), {data}, [&](Memory& memory) {
    load_at(memory, 1, data + 1, false, 8);
    throw Memory::Fault{};
  });
  kernel_faulted(LaunchEnd::misaligned_address);
  const Finding& finding = only("cuda-error");
  CHECK(finding.kernel.has_value());
  CHECK(bytes_at_fault(finding) == Span{4, 12});
  CHECK(count(Counter::checks_unfinished) == 1);
}

TEST_CASE_METHOD(Rig, "A copy that may be filled with zeros is an overrun only if it starts outside", "[launches]") {
  const size_t first = GENERATE(4, 8);
  float* data = ones(6);
  launch(here(), {data}, [&](Memory& memory) { load_at(memory, 1, data + first, true, 16); });
  CHECK(checks() == (first == 4 ? Checks{} : Checks{"out-of-bounds"}));
}

TEST_CASE_METHOD(Rig, "A lane that a vector load uses must be written, unless it is only moved or is a tail",
                 "[launches]") {
  // One character a word, with `.` for one that nothing wrote.
  const auto [layout, is_fault] = GENERATE(table<std::string, bool>({{"xxx.xxx.xxx.", true},
                                                                     {".xxx.xxx.xxx", true},
                                                                     {"xxxxx.xxxxxx", true},
                                                                     {"xxxxxxxxx...", false},
                                                                     {"..xxxxxxxxxx", false}}));
  const int staged = GENERATE(0, 1, 2);
  CAPTURE(layout, staged);
  has_shared_memory = staged != 0;
  float *in = allocate(layout.size()), *out = allocate();
  launch(here(), {in}, [&, layout = layout](Memory& memory) {
    for (size_t i = 0; i < layout.size(); ++i) {
      if (layout[i] == 'x') memory.store(in + i, 1.0F);
    }
  });
  launch(here(), {out, in}, [&](Memory& memory) {
    for (size_t i = 0; i < 3; ++i) {
      const Chunk vector = load_vector(memory, in + 4 * i);
      if (staged == 2) memory.stage(vector);
      memory.store(out + i, 1.0F);
    }
  });
  CHECK(checks() == (is_fault && staged != 2 ? Checks{"uninit-read"} : Checks{}));
}

TEST_CASE_METHOD(Rig, "A tag among random bits is chance, also when the kernel overwrites them as it goes",
                 "[launches]") {
  auto* words = allocate<uint32_t>();
  launch(here(), {words}, [&](Memory& memory) {
    for (uint32_t i = 0; i < kCount; ++i)
      memory.store<uint32_t>(words + i, i == 3 ? 0x7FD12345 : i == 900 ? tags.fresh : i);
  });
  launch(here(), {words}, [&](Memory& memory) {
    for (uint32_t i = 0; i < kCount; ++i) memory.store<uint32_t>(words + i, memory.load(words + i) % 2);
  });
  CHECK(checks().empty());
}

TEST_CASE_METHOD(Rig, "A tile is checked as far as its tensor map reaches", "[launches]") {
  float* matrix = allocate(32 * 10);
  for (size_t row = 0; row < 8; ++row) std::fill_n(matrix + 32 * row, 30, 1.0F);
  const auto load = [&](uint32_t columns, uint32_t rows, const std::vector<int32_t>& corner) {
    launch(site(rows * 100 + columns), {matrix},
           [&](Memory& memory) { memory.load_tile(matrix_map(matrix, columns, rows, 32), corner); });
  };
  load(30, 8, {20, 6});
  load(29, 8, {-8, -2});
  CHECK(checks().empty());
  SECTION("a row that was not written") {
    load(30, 9, {0, 6});
    CHECK(bytes_at_fault(only("uninit-read")) == Span{4 * 32 * 8, 4 * (32 * 8 + 16)});
  }
  SECTION("a row past the end") {
    load(30, 11, {0, 10});
    CHECK(bytes_at_fault(only("out-of-bounds")).first == 4 * 32 * 10);
  }
}
