// Unwritten data may be cast to another type, and is still unwritten afterwards.
#include "rig.hpp"

using namespace engine_tests;

namespace {

class CastRig : public Rig {
 public:
  // As a GPU does it: every NaN becomes the one of the new type, or 0 in an integer.
  template <class To>
  To* cast(const float* from, To nan) {
    To* to = allocate<To>();
    kernel_name = "direct_copy_kernel_cuda";
    launch(site(1, Origin::framework), {to, from}, [&](Memory& memory) {
      for (size_t i = 0; i < kCount; ++i) memory.store(to + i, std::isnan(memory.load(from + i)) ? nan : To{1});
    });
    kernel_name = "kernel";
    return to;
  }

  template <class T>
  void use(const T* data, size_t count = kCount) {
    float* out = ones();
    launch(site(2), {out, data}, [&](Memory& memory) {
      for (size_t i = 0; i < count; ++i) memory.store(out, float(memory.load(data + i) != 0));
    });
  }

  template <class T>
  void write(T* data, T value) {
    launch(site(3), {data}, [&](Memory& memory) {
      for (size_t i = 0; i < kCount; ++i) memory.store(data + i, value);
    });
  }
};

}  // namespace

TEST_CASE_METHOD(CastRig, "A cast of an empty buffer is a fault only if the result is used unwritten", "[launches]") {
  const int earlier_casts = GENERATE(0, 5);
  const bool is_written = GENERATE(true, false);
  const auto run = [&](auto nan, auto value) {
    for (int i = 0; i < earlier_casts; ++i) cast(allocate(), nan);
    auto* result = cast(allocate(), nan);
    CHECK(count(Counter::launches_traced) == 1);
    CHECK(checks().empty());
    if (is_written) write(result, value);
    use(result);
  };
  SECTION("to a half") { run(uint16_t{0x7FFF}, uint16_t{1}); }
  SECTION("to a half, which is then set to the same NaN") { run(uint16_t{0x7FFF}, uint16_t{0x7FFF}); }
  SECTION("to an integer, which is then set to the same 0") { run(int64_t{0}, int64_t{0}); }
  REQUIRE(checks().empty() == is_written);
  if (!is_written) CHECK(sink.findings.back().stack == site(2));
}

TEST_CASE_METHOD(CastRig, "Only the unwritten part of a cast is unwritten, also in a copy of it", "[launches]") {
  float* half = allocate();
  fill(here(), half, kCount / 2);
  auto* copied = allocate<uint16_t>();
  copy(copied, Claim::device, cast(half, uint16_t{0x7FFF}), Claim::device, 2 * kCount);
  use(copied, kCount / 2);
  download(copied, kCount / 2);
  CHECK(checks().empty());
  download(copied);
  REQUIRE(checks() == Checks{"uninit-read", "uninit-download"});
  CHECK(sink.findings[0].stack == site(1, Origin::framework));
}

TEST_CASE_METHOD(CastRig, "A cast that leaves no sign of which part was unwritten is reported itself", "[launches]") {
  float* half = allocate();
  fill(here(), half, kCount / 2);
  cast(half, int32_t{0});
  CHECK(only("uninit-read").stack == site(1, Origin::framework));
}
