// Copies, and operations whose operands are declared.

#include "engine/probes/unwritten.hpp"
#include "rig.hpp"

using namespace engine_tests;

TEST_CASE_METHOD(Rig, "A download counts the bytes that nothing wrote, also after a copy on the device", "[copies]") {
  float *half = allocate(), *copied = ones();
  fill(here(), half, 600);
  copy(copied, Claim::device, half, Claim::device, 4000);
  download(copied, 600);
  CHECK(checks().empty());
  download(copied);
  const Finding& finding = only("uninit-download");
  CHECK(finding.severity == Severity::warning);
  CHECK(bytes_at_fault(finding) == Span{2400, 4000});
}

TEST_CASE_METHOD(Rig, "Host poison is found in an upload, and again when it is used", "[copies]") {
  const size_t count = GENERATE(as<size_t>{}, kCount, 100 * kCount);  // scanned by the CPU, and on the device
  std::vector<float> host(count, 1);
  std::fill(host.end() - 100, host.end(), std::bit_cast<float>(tags.host));
  float* data = allocate(count);
  upload(data, host);
  CHECK(checks() == Checks{"uninit-upload"});
  add_one(here(), data, data + count - 1, 1);
  CHECK(checks() == Checks{"uninit-upload", "uninit-read"});
}

TEST_CASE_METHOD(Rig, "Usual NaNs, and the poison of another run, are data", "[copies]") {
  const uint32_t word = GENERATE(0x7FC00000U, 0x7FFFFFFFU, 0xFFFFFFFFU, tags_for_seed(100).fresh);
  auto* data = allocate<uint32_t>();
  upload(data, std::vector(kCount, word));
  download(data);
  CHECK(checks().empty());
}

TEST_CASE_METHOD(Rig, "The engine refuses an overrun that only its red zone would let through", "[copies]") {
  std::vector<float> host(2 * kCount);
  CHECK_FALSE(copy(ones(), Claim::device, host.data(), Claim::host, 4000).faulty);
  CHECK(copy(ones(), Claim::device, host.data(), Claim::host, 4001).refused);
  CHECK(bytes_at_fault(only("bad-copy")) == Span{4000, 4001});
}

TEST_CASE_METHOD(Rig, "Bad copies", "[copies]") {
  float* data = ones();
  std::vector<float> host(kCount);
  SECTION("a negative size") { copy(host.data(), Claim::host, data, Claim::device, SIZE_MAX - 3); }
  SECTION("the wrong direction") { copy(data, Claim::host, host.data(), Claim::device, 4); }
  SECTION("a host pointer as a device's") { copy(data, Claim::device, host.data(), Claim::device, 4); }
  SECTION("an overlap") { copy(data + 1, Claim::device, data, Claim::device, 8); }
  CHECK(checks() == Checks{"bad-copy"});
}

TEST_CASE_METHOD(Rig, "A copy from the quarantine is refused, but an empty one is no copy", "[copies]") {
  float* data = ones();
  float host = 0;
  free(data);
  CHECK_FALSE(copy(&host, Claim::host, data, Claim::device, 0).faulty);
  CHECK(copy(&host, Claim::host, data, Claim::device, 4).refused);
  CHECK(checks() == Checks{"use-after-free"});
}

TEST_CASE_METHOD(Rig, "Pitched copies overlap only if their rows do", "[copies]") {
  const Address base = address_of(ones());
  const auto is_faulty = [&](uint64_t shift) {
    const Copy copy{{{base + shift, 40, 5, 100}, Claim::device}, {{base, 40, 5, 100}, Claim::device}};
    return engine.plan_copy(copy, here()).faulty;
  };
  for (const uint64_t shift : {40, 60, 150, 440}) CHECK_FALSE(is_faulty(shift));
  for (const uint64_t shift : {39, 61, 100, 439}) CHECK(is_faulty(shift));
}

TEST_CASE("Gaps are padding only where a compiler would put them", "[copies]") {
  // One character a word, with `.` for one that nothing wrote.
  const auto [layout, repeats, is_padding] = GENERATE(table<std::string, int, bool>({
      {"x.xx", 1, true},
      {"x.xx", 500, true},
      {"xxx.", 500, true},
      {"x...xxxx", 500, true},
      {"xxxxx.xxxxxx", 3, true},
      {"x.", 500, false},
      {".xxx", 500, false},
      {"xxxx....", 500, false},
      {std::string(31, 'x') + ".", 32, false},
      {std::string(999, 'x') + ".", 1, false},
  }));
  CAPTURE(layout, repeats);
  const Tags tags = tags_for_seed(1);
  std::vector<uint32_t> words;
  for (int i = 0; i < repeats; ++i) {
    for (const char word : layout) words.push_back(word == '.' ? tags.host : 1);
  }
  const Extent extent{address_of(words.data()), 4 * words.size()};
  const ScanResult scan = run_on_cpu({Job::Kind::scan, 0, extent}, tags);
  CHECK(holds_poison(scan, extent));
  CHECK(is_struct_padding(scan, extent) == is_padding);
}

TEST_CASE_METHOD(Rig, "Copying a fixed field or the rounding of a size along is only advice", "[copies]") {
  // One character a word, with `.` for one that nothing wrote.
  const auto record = [](size_t written, size_t unwritten) {
    return std::string(written, 'x') + std::string(unwritten, '.');
  };
  const auto [layout, repeats, rest, severity] = GENERATE_COPY(table<std::string, int, std::string, Severity>({
      {record(12, 8), 500, "", Severity::advice},
      {".xx", 500, "", Severity::advice},
      {record(40, 20) + record(40, 0), 50, "", Severity::advice},
      {record(1000, 24), 1, "", Severity::advice},
      {record(100000, 96), 1, "", Severity::advice},
      {record(12, 8), 500, record(0, 20), Severity::warning},  // and a whole record
      {record(96, 4), 100, "", Severity::warning},             // the edge of a matrix
      {record(1023, 1), 1, "", Severity::warning},
      {record(768, 232), 1, "", Severity::warning},
      {record(768, 256), 1, "", Severity::warning},
      {record(48, 16), 1, "", Severity::warning},
      {record(500, 24), 1, record(500, 0), Severity::warning},
  }));
  std::string words;
  for (int i = 0; i < repeats; ++i) words += layout;
  words += rest;
  CAPTURE(layout.size(), repeats, rest.size());
  float* data = allocate(words.size());
  for (size_t i = 0; i < words.size(); ++i) {
    if (words[i] == 'x') data[i] = 1;
  }
  download(data, words.size());
  CHECK(only("uninit-download").severity == severity);
  add_one(here(), ones(1), data + words.find('.'), 1);
  CHECK(checks().back() == "uninit-read");
}

TEST_CASE_METHOD(Rig, "A declared operand is scanned only where it is read", "[copies]") {
  float* matrix = allocate();
  for (size_t column = 0; column < 10; ++column) std::fill_n(matrix + 100 * column, 60, 1.0F);
  const auto multiply = [&](uint64_t rows, uint64_t columns) {
    const Operand factor{{address_of(matrix), 4 * rows, columns, 400}, true, false, "A"};
    return engine.tell(Operation{"gemm", {&factor, 1}, queue, here(), true}).outcome;
  };
  CHECK(multiply(60, 10) == Operation::Outcome::scanned);
  CHECK(checks().empty());
  SECTION("one row too many") {
    multiply(61, 10);
    CHECK(only("uninit-read").message.find("40 of 2440 bytes") != std::string::npos);
  }
  SECTION("one column too many") {
    CHECK(multiply(60, 11) == Operation::Outcome::faulty);
    CHECK(checks() == Checks{"out-of-bounds"});
  }
}
