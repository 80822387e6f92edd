// The doctor's decisions, for machines that the stand-in driver cannot imitate, and its reader of fat binaries.
#include "diagnosis.hpp"

#include <cstring>
#include <random>

#include "catch.hpp"

namespace {

using namespace gpucheck::doctor;

Facts healthy_machine() {
  Facts facts;
  facts.pci_gpus = 1;
  facts.driver = {.path = "libcuda.so.1", .version = {12, 4}, .gpus = {{"G86", 86}}};
  facts.engine = {"libgpucheck.so", {{{false, 80}}}};
  facts.tracer = "libsanitizer-public.so";
  return facts;
}

std::string causes(const Facts& facts) {
  std::string names;
  for (const Result& result : diagnose(facts)) {
    if (result.cause != nullptr) names += (names.empty() ? "" : " ") + std::string(result.cause->name);
  }
  return names;
}

std::string fat_binary(uint16_t kind, uint16_t major, uint16_t minor, uint32_t capability) {
  std::string bytes(16 + 64 + 8, '\0');
  const auto put = [&](size_t offset, auto value) { std::memcpy(&bytes[offset], &value, sizeof value); };
  put(0, uint64_t{0x0010'0001'BA55ED50});
  put(8, uint64_t{64 + 8});
  put(16, kind);
  put(20, uint32_t{64});
  put(24, uint64_t{8});
  put(40, minor);
  put(42, major);
  put(44, capability);
  return bytes;
}

}  // namespace

TEST_CASE("The PCI bus tells a missing GPU from a missing driver") {
  Facts facts = healthy_machine();
  CHECK(causes(facts).empty());
  const auto [driver, with_gpu, without_gpu, without_bus] =
      GENERATE(table<Driver, std::string, std::string, std::string>({
          {{.error = "not found"}, "no-driver", "no-gpu", "no-driver"},
          {{.path = "libcuda.so.1", .error = "no device", .status = 100}, "no-driver", "no-gpu", "no-gpu"},
          {{.path = "stubs/libcuda.so", .error = "a stub", .status = 34}, "no-driver", "no-gpu no-driver", "no-driver"},
      }));
  facts.driver = driver;
  CHECK(causes(facts) == with_gpu);
  facts.pci_gpus = 0;
  CHECK(causes(facts) == without_gpu);
  facts.pci_gpus.reset();
  CHECK(causes(facts) == without_bus);
}

TEST_CASE("A cubin runs within its generation, and PTX on every later GPU") {
  const auto [code, suited] = GENERATE(table<Architecture, std::vector<int>>({
      {{false, 80}, {80, 86}},
      {{false, 86}, {86}},
      {{true, 86}, {86, 90, 100, 103, 120}},
      {{true, 90, 'a'}, {90}},
      {{false, 100, 'a'}, {100}},
      {{true, 100, 'f'}, {100, 103}},
  }));
  std::vector<int> gpus{75, 80, 86, 90, 100, 103, 120};
  std::erase_if(gpus, [&, code = code](int gpu) { return !code.suits(gpu); });
  CHECK(gpus == suited);
}

TEST_CASE("A newer minor release runs on an older driver, unless only its PTX suits the GPU") {
  Facts facts = healthy_machine();
  DeviceCode& code = facts.program.emplace(Program{"app", false, {{"app"}}}).binaries.front().code;
  code.scan(fat_binary(1, 8, 7, 75));
  CHECK(code.architectures.begin()->needs == CudaVersion{12, 8});
  CHECK(causes(facts) == "old-driver");
  code.scan(fat_binary(2, 1, 7, 80));
  CHECK(causes(facts).empty());
  facts.driver.gpus.push_back({"G70", 70});
  CHECK(causes(facts) == "no-code limited-engine");
}

TEST_CASE("Copies of one runtime are not two versions") {
  Facts facts = healthy_machine();
  facts.runtimes = {{"a/libcudart.so.12.4.127", 12, 4}, {"b/libcudart.so.12.4.99", 12, 4}, {"c/libcudart.so.12", 12}};
  CHECK(causes(facts).empty());
  facts.runtimes.push_back({"d/libcudart.so.12.1.105", 12, 1});
  CHECK(causes(facts) == "several-runtimes");
}

TEST_CASE("Damage to one fat binary hides none before it") {
  std::mt19937 random(7);
  for (int round = 0; round < 5000; ++round) {
    std::string damaged = fat_binary(2, 1, 8, 100) + fat_binary(1, 9, 0, 120);
    for (int change = 0; change < 4; ++change) damaged[random() % damaged.size()] = static_cast<char>(random());
    damaged.resize(random() % (damaged.size() + 1));
    DeviceCode code;
    code.scan("padding" + fat_binary(2, 1, 7, 80) + damaged);
    REQUIRE(code.architectures.contains({false, 80}));
    REQUIRE(code.architectures.size() <= 3);
  }
}
