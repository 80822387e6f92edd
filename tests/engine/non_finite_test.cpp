// A NaN is traced to its birth once it matters, and one that is meant is left alone.
#include <random>
#include <thread>

#include "engine/base/autograd.hpp"
#include "engine/probes/census.hpp"
#include "rig.hpp"

using namespace engine_tests;

namespace {

constexpr size_t kRow = 16;

class NanRig : public Rig {
 public:
  explicit NanRig(const std::string& options = "") : Rig("--checks=non-finite,uninit-read " + options) {
    autograd::backward_passes = 0;
  }
  ~NanRig() { autograd::backward_passes = 0; }

  float* tensor(size_t count = kRow, DataType type = DataType::f32) {
    if (pool != nullptr) {
      add_block(pool += kRow, count * sizeof(float), queue);
      return pool;
    }
    float* data = allocate(count, Space::device, site(0));
    engine.tell(Described{.address = address_of(data), .type = type});
    return data;
  }

  float* uploaded(const std::vector<float>& values, int line = 100) {
    float* data = tensor(values.size());
    transfer(line, data, values.data(), values.size());
    return data;
  }

  void transfer(int line, float* to, const float* from, size_t count) {
    CopyPlan plan = engine.plan_copy({.to = {{address_of(to), 4 * count}, Claim::either},
                                      .from = {{address_of(from), 4 * count}, Claim::either},
                                      .blocking = true,
                                      .queue = queue},
                                     site(line));
    engine.copy_begins(plan);
    std::copy_n(from, count, to);
    engine.copy_queued(plan);
  }

  float* combine(int line, const std::string& name, const float* a, const float* b, auto function,
                 float* out = nullptr) {
    if (out == nullptr) out = tensor();
    kernel_name = name;
    launch(site(line), {out, a, b}, [&](Memory& memory) {
      for (size_t i = 0; i < kRow; ++i)
        memory.store(out + i, as_on_gpu(function(memory.load(a + i), memory.load(b + i))));
    });
    return out;
  }
  float* map(int line, const std::string& name, const float* in, auto function) {
    return combine(line, name, in, in, [&](float x, float /*same*/) { return function(x); });
  }

  void fetch_sum(int line, const float* in) {
    float* total = tensor(1);
    kernel_name = "reduce";
    launch(site(line), {total, in}, [&](Memory& memory) {
      float sum = 0;
      for (size_t i = 0; i < kRow; ++i) sum += memory.load(in + i);
      memory.store(total, as_on_gpu(sum));
    });
    fetch(line + 1, total);
  }
  void fetch(int line, const float* value) {
    float result = 0;
    transfer(line, &result, value, 1);
  }

  const Finding& at_end() { return program_ends(), only("non-finite"); }

  static void backward(const std::function<void()>& pass) {
    ++autograd::backward_passes;
    std::thread([&] { pthread_setname_np(pthread_self(), "pt_autograd_0"), pass(); }).join();
  }

  void stop_sampling() { engine.tell(FellAsleep{}); }

  static float as_on_gpu(float x) { return std::isnan(x) ? std::bit_cast<float>(0x7FFFFFFF) : x; }

  float* pool = nullptr;  // if it is set, tensors are its blocks, and have no types
};

std::vector<float> ones_with(float odd) {
  std::vector<float> values(kRow, 1);
  values[5] = odd;
  return values;
}

float logarithm(float x) { return std::log(x); }

// Stands in for a framework that tells which module runs.
struct Running {
  Running(Rig& rig, const ModulePath& module, const Stack* stack) {
    now = {&rig.engine.reporter, {.module = &module, .stack = stack}};
    set_client_ranges([] {
      const auto range = std::make_shared<PlaceRange>();
      range->scope = &PlaceRange::kind;
      range->place = now.second;
      range->place.launch = now.first->launches();
      return Ranges{range};
    });
  }
  ~Running() { set_client_ranges(nullptr); }

  static inline std::pair<Reporter*, ModelPlace> now;
};

const ModulePath kFirst{"Net", "layers.0"}, kSecond{"Net", "layers.1"};

const ModulePath* module_of(const Finding& finding) { return finding.place ? finding.place->module : nullptr; }

}  // namespace

TEST_CASE("A census agrees with a count of each element", "[scan]") {
  const DataType type =
      GENERATE(DataType::f64, DataType::f32, DataType::f16, DataType::bf16, DataType::e5m2, DataType::e4m3);
  const std::map<DataType, int> kMantissaBits{{DataType::f64, 52}, {DataType::f32, 23}, {DataType::f16, 10},
                                              {DataType::bf16, 7}, {DataType::e5m2, 2}, {DataType::e4m3, 3}};
  const size_t width = bits_of(type) / 8;
  const uint64_t sign = uint64_t{1} << (8 * width - 1), mantissa = (uint64_t{1} << kMantissaBits.at(type)) - 1;
  const uint64_t exponent = sign - 1 - mantissa;
  std::mt19937_64 random(7);
  for (int round = 0; round < 300; ++round) {
    alignas(16) std::array<std::byte, 512> bytes;
    bytes.fill(std::byte{0xFF});
    const size_t start = random() % 8 * width, count = random() % 40;
    uint64_t nans = 0, infinities = 0, negative = 0;
    for (size_t i = 0; i < count; ++i) {
      const uint64_t kind = random() % 8;
      const uint64_t bits = (random() & sign) | (kind == 0   ? exponent
                                                 : kind == 1 ? exponent | mantissa
                                                             : random() % exponent);
      std::memcpy(&bytes[start + i * width], &bits, width);
      const bool is_infinite = kind == 0 && type != DataType::e4m3;
      nans += kind == 1, infinities += is_infinite, negative += is_infinite && (bits & sign) != 0;
    }
    const Job job = Census::job({address_of(&bytes[start]), count * width}, type);
    const Census census(job, run_on_cpu(job, tags_for_seed(1)).counts);
    REQUIRE(std::tie(census.nans, census.infinities, census.negative_infinities) ==
            std::tie(nans, infinities, negative));
  }
}

TEST_CASE("A kernel's name gives the types of its pointers", "[launches]") {
  using enum DataType;
  // void f<pair<int, int>>(const float*, Box<int, long>, double*, const __half*, void*, float**, long*)
  const KernelTypes types("_Z1fISt4pairIiiEEvPKf3BoxIilEPdPK6__halfPvPPfPl", {1, 2, 1, 1, 1, 1, 1});
  CHECK(types.by_word == std::vector{f32, unknown, unknown, f64, f16, unknown, unknown, i64});
  CHECK(KernelTypes("plain_c", {1}).pointee(0) == unknown);
  const KernelTypes scale("cupy_multiply__float32_float_float32", {}), compare("cupy_less__float64_int64_bool", {});
  CHECK(std::tuple(scale.inputs, scale.result, compare.inputs, compare.result) ==
        std::tuple(f32, f32, unknown, boolean));

  Elements arena;
  for (const DataType used_as : {f32, i32, f32}) arena.learn(used_as, true);
  CHECK(arena.type == unknown);
}

TEST_CASE_METHOD(NanRig, "A NaN that spoils a result is named where it was born", "[launches]") {
  const float odd = GENERATE(2.0F, -1.0F);
  const float* roots = map(1, "sqrt_kernel", uploaded(ones_with(odd)), [](float x) { return std::sqrt(x); });
  fetch_sum(3, map(2, "scale", roots, [](float x) { return 2 * x; }));
  if (odd > 0) {
    CHECK(checks().empty());
    return;
  }
  const Finding& found = at_end();
  CHECK(std::pair(found.stack, found.noticed_at) == std::pair(site(1), site(4)));
  CHECK(found.message == "an operation made a NaN of numbers that had none, which spoilt a result");
  CHECK(bytes_at_fault(found) == Span{20, 24});
  CHECK(mentions(found.fix, "under a root"));
  REQUIRE(found.sites.size() == 3);
  CHECK(found.sites.back() == std::pair<std::string, const Stack*>("NaN in 1 of 1 element", site(3)));
}

TEST_CASE_METHOD(NanRig, "An infinity that was computed is blamed for its NaN, and a mask is not", "[launches]") {
  const auto [name, consumer, blamed, fix] = GENERATE(table<std::string, std::string, int, std::string>(
      {{"log_kernel_cuda", "mul", 1, "logarithm of 0"},
       {"exp", "mul", 1, "out of range"},
       {"masked_fill_kernel", "mul", 2, "met an infinity"},
       {"log_kernel_cuda", "softmax_warp_forward", 2, "masked throughout"}}));
  const float* p = uploaded(ones_with(0));
  fetch_sum(3, combine(2, consumer, p, map(1, name, p, logarithm), std::multiplies{}));
  CHECK(at_end().stack == site(blamed));
  CHECK(mentions(only("non-finite").fix, fix));
}

TEST_CASE_METHOD(NanRig, "CuPy's arrays get their types from its kernels' names", "[launches]") {
  pool = allocate();
  const float* counts = uploaded(ones_with(0));
  const float* logs = map(1, "cupy_log__float32_float32", counts, logarithm);
  fetch_sum(3, combine(2, "cupy_multiply__float32_float32_float32", counts, logs, std::multiplies{}));
  CHECK(at_end().stack == site(1));
}

TEST_CASE_METHOD(NanRig, "Weights that are spoilt late are found without a result being fetched", "[launches]") {
  float* weights = uploaded(ones_with(1));
  const float *fine = uploaded(ones_with(1)), *spoilt = uploaded(std::vector<float>(kRow, NAN), 101);
  for (int step = 0; step < 300; ++step) {
    if (step == 8) stop_sampling();
    combine(1, "sgd", weights, step == 100 ? spoilt : fine, std::plus{}, weights);
  }
  CHECK(only("non-finite").stack == site(1));
  CHECK(mentions(only("non-finite").fix, "--non-finite-from=8 "));
}

TEST_CASE_METHOD(NanRig, "A NaN has spread once it leaves its module, though not its line", "[launches]") {
  const bool is_other_module = GENERATE(false, true);
  const float* values = uploaded(ones_with(-1));
  {
    const Running layer(*this, kFirst, site(1));
    values = map(1, "log", values, logarithm);
  }
  const Running layer(*this, is_other_module ? kSecond : kFirst, site(1));
  fetch_sum(1, values);
  program_ends();
  REQUIRE(checks().size() == (is_other_module ? 1 : 0));
  if (!is_other_module) return;
  CHECK(module_of(only("non-finite")) == &kFirst);
  CHECK(only("non-finite").sites.back().first == "NaN in 1 of 1 element, in layers.1");
}

TEST_CASE_METHOD(Rig, "A finding names the running module only if it is about the call under way", "[launches]") {
  const Running layer(*this, kSecond, site(1));
  SECTION("a traced launch") {
    add_one(site(1), allocate(), allocate());
    CHECK(module_of(only("uninit-read")) == &kSecond);
  }
  SECTION("another line") {
    add_one(site(2), allocate(), allocate());
    CHECK(module_of(only("uninit-read")) == nullptr);
  }
  SECTION("an earlier launch from the same line") {
    float* data = allocate();
    fill(site(1), data), fill(site(1), data);
    Finding earlier("stream-race"_check, site(1), "", "");
    earlier.launch = 1;
    engine.reporter.report(earlier);
    CHECK(module_of(only("stream-race")) == nullptr);
  }
  SECTION("a failure that is noticed later") {
    engine.tell(
        DeviceFailed{device, {Failure::Kind::device, site(1), "a call", "an assert"}, LaunchEnd::other_failure});
    CHECK(module_of(only("cuda-error")) == nullptr);
  }
}

TEST_CASE("A NaN is followed through the structs of CuPy's kernels, and the sum that CUB does for it", "[launches]") {
  NanRig rig(GENERATE("", "--trace=none"));
  rig.pool = rig.allocate();
  const auto run = [&](int line, const std::string& name, std::vector<const float*> arrays, auto function) {
    float* out = rig.tensor();
    arrays.push_back(out);
    Arguments arguments;
    for (const float* array : arrays)
      arguments.add(std::as_bytes(std::span<const Address>(std::array{address_of(array), Address{kRow}})));
    rig.kernel_name = name;
    rig.launch_with(rig.site(line), arguments, [&](Memory& memory) {
      for (size_t i = 0; i < kRow; ++i)
        memory.store(out + i, function(memory.load(arrays[0] + i), memory.load(arrays.end()[-2] + i)));
    });
    return out;
  };
  const float* counts = rig.uploaded(ones_with(0));
  const float* logs = run(1, "cupy_log__float32_float32", {counts}, [](float x, float) { return std::log(x); });
  rig.fetch_sum(3, run(2, "cupy_multiply__float32_float32_float32", {counts, logs}, std::multiplies{}));
  CHECK(rig.at_end().stack == rig.site(1));
  CHECK(mentions(rig.only("non-finite").fix, "logarithm"));
}

TEST_CASE_METHOD(NanRig, "An upload that brings a NaN is its origin", "[copies]") {
  fetch_sum(2, map(1, "scale", uploaded(ones_with(NAN), 7), [](float x) { return 2 * x; }));
  CHECK(at_end().stack == site(7));
  CHECK(mentions(only("non-finite").fix, "input data"));
}

TEST_CASE_METHOD(NanRig, "NaNs that are meant, and integers that look like them, are left alone", "[launches]") {
  SECTION("missing values that are dealt with") {
    fetch_sum(2, map(1, "nan_to_num", uploaded(ones_with(NAN)), [](float x) { return std::isnan(x) ? 0 : x; }));
  }
  SECTION("a result with some") { download(map(1, "scale", uploaded(ones_with(NAN)), logarithm), kRow); }
  SECTION("an array of nothing else") {
    fetch_sum(2, map(1, "scale", uploaded(std::vector<float>(kRow, NAN)), logarithm));
  }
  SECTION("a measure that is undefined for some classes, also the last") {
    for (int label = 0; label < 20; ++label) {
      const float* counts = uploaded(ones_with(label == 0 || label == 12 || label == 13 || label == 19 ? 0 : 1));
      fetch_sum(2, combine(1, "divide", counts, counts, std::divides{}));
    }
  }
  SECTION("a buffer that was updated in place, and is then cleared for another use") {
    float* sums = uploaded(ones_with(1));
    for (int step = 0; step < 6; ++step) combine(1, "add", sums, sums, std::plus{}, sums);
    stop_sampling();
    transfer(2, sums, std::vector<float>(kRow, NAN).data(), kRow);
    for (int launches = 0; launches < 300; ++launches) launch(site(3), {}, [](Memory&) {});
  }
  SECTION("integers") {
    auto* labels = reinterpret_cast<int64_t*>(tensor(2, DataType::i64));
    upload(labels, std::vector<int64_t>{-100});
    download(labels, 1);
  }
  program_ends();
  CHECK(checks().empty());
}

TEST_CASE_METHOD(NanRig, "A NaN that came of poison is not reported twice", "[launches]") {
  float* partly = tensor();
  fill(site(1), partly, kRow / 2);
  fetch_sum(3, map(2, "scale", partly, [](float x) { return 2 * x; }));
  program_ends();
  CHECK(checks() == Checks{"uninit-read"});
}

TEST_CASE_METHOD(NanRig, "A gradient that spoils the weights is named with its forward line", "[launches]") {
  const bool is_scaled = GENERATE(false, true);
  float* weights = uploaded(ones_with(1));
  for (int step = 1; step <= 12; ++step) {
    const float* x = uploaded(ones_with(step == 6 ? 0 : 1));
    const float* distance = combine(1, "sqrt", x, weights, [](float a, float w) { return a * std::sqrt(w * w); });
    float* gradient = nullptr;
    backward([&] { gradient = combine(2, "DivFunctor", distance, distance, std::divides{}); });
    if (is_scaled) combine(3, "_amp_foreach_non_finite_check_and_unscale", gradient, x, std::multiplies{}, gradient);
    if (is_scaled) fetch_sum(4, gradient);
    if (!is_scaled || step != 6)
      combine(
          7, "sgd", weights, gradient, [](float w, float g) { return w + g; }, weights);
  }
  program_ends();
  if (is_scaled) {
    CHECK(checks().empty());
    return;
  }
  const Finding& found = only("non-finite");
  CHECK(std::pair(found.stack, found.noticed_at) == std::pair(site(2), site(7)));
  CHECK(found.sites.at(0).second == site(1));
  CHECK(found.notes.at(0) == "It left NaN in 1 of 16 elements, in the backward pass of step 6.");
  CHECK(mentions(found.fix, "a gradient divides by 0"));
}

TEST_CASE_METHOD(NanRig, "A NaN of unknown cause is put down to divergence after an overflow in its step",
                 "[launches]") {
  const int overflows_at = GENERATE(5, 6);
  float* weights = uploaded(ones_with(1));
  for (int step = 1; step <= 7; ++step) {
    map(1, "square", uploaded(ones_with(step == overflows_at ? 1e30F : 1)), [](float x) { return x * x; });
    const float* x = uploaded(ones_with(step == 6 ? 0 : 1));
    float* gradient = nullptr;
    backward([&] { gradient = combine(2, "fused_backward", x, x, std::divides{}); });
    combine(3, "sgd", weights, gradient, std::plus{}, weights);
  }
  const Finding& found = at_end();
  CHECK(found.stack == site(2));
  CHECK(mentions(found.fix, "diverged") == (overflows_at == 6));
  CHECK((found.sites.at(0).second == site(1)) == (overflows_at == 6));
}

TEST_CASE("Late in a run, the finding gives the option that names the operation, or the one odd batch", "[launches]") {
  const auto train = [](NanRig& rig, float odd, int bad_steps) {
    for (int step = 0; step < 30; ++step) {
      if (step == 3) rig.stop_sampling();
      const bool is_bad = step >= 20 && step < 20 + bad_steps;
      rig.fetch_sum(
          2, rig.map(1, "sqrt", rig.uploaded(ones_with(is_bad ? odd : 1), 7), [](float x) { return std::sqrt(x); }));
    }
    rig.program_ends();
  };
  NanRig rig;
  SECTION("arithmetic") {
    train(rig, -1, 10);
    CHECK(rig.only("non-finite").notes.at(0) == "It was last seen finite at launch 40, and was NaN at launch 42.");
    CHECK(mentions(rig.only("non-finite").fix, "--non-finite-from=38 "));
    NanRig again("--non-finite-from=38");
    train(again, -1, 10);
    CHECK(again.only("non-finite").stack == again.site(1));
    CHECK(again.count(Counter::operations_examined) == 6 + 23);
  }
  SECTION("an upload") {
    train(rig, NAN, 10);
    CHECK(rig.only("non-finite").stack == rig.site(7));
  }
  SECTION("a result that recovers") {
    train(rig, -1, 1);
    CHECK(rig.checks().empty());
  }
}

TEST_CASE("With --non-finite=off nothing is examined, and with all it never stops", "[launches]") {
  const bool is_all = GENERATE(false, true);
  NanRig rig(is_all ? "--non-finite=all" : "--non-finite=off");
  if (is_all) rig.stop_sampling();
  rig.fetch_sum(2, rig.map(1, "log", rig.uploaded(ones_with(-1)), logarithm));
  rig.program_ends();
  CHECK(rig.checks() == (is_all ? Checks{"non-finite"} : Checks{}));
  CHECK((rig.device.submitted(Job::Kind::examine) != 0) == is_all);
}
