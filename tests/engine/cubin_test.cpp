// What the engine reads from machine code.
#include "engine/base/cubin.hpp"

#include <fstream>
#include <iterator>

#include "catch.hpp"

namespace {

std::vector<char> read_test_cubin(const std::string& name) {
  std::ifstream file(CUBIN_DIR "/" + name + ".cubin", std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace

TEST_CASE("Kernels whose blocks may wait for each other are known on every architecture", "[core]") {
  const std::string variant = GENERATE("75", "80", "90", "100", "120", "debug");
  const std::vector<char> image = read_test_cubin("waits_" + variant);
  const gpucheck::cubin::Flows flows(image);
  int kernels = 0;
  for (const std::string& name : gpucheck::cubin::function_names(image)) {
    const bool waits = name.starts_with("waiting_"), loops = name.starts_with("looping_");
    if (!waits && !loops && !name.starts_with("straight_")) continue;
    ++kernels;
    CAPTURE(variant, name);
    // Under -G even an atomic is a call, to a function that may be any of the module's.
    const bool is_exact = variant != "debug" || name == "straight_scale";
    if (waits || is_exact) CHECK(flows.of(name).may_wait == waits);
    if (!waits && is_exact) CHECK(flows.of(name).has_loop == loops);
    const bool signals = name.starts_with("straight_tells_host");
    if (signals || (!waits && is_exact)) CHECK(flows.of(name).may_signal_host == signals);
    const gpucheck::cubin::Flow flow = flows.of(name);
    if (name.starts_with("straight_acquires")) CHECK((flow.may_acquire || flow.may_wait));
    if (name == "straight_scale" || name == "looping_sum") CHECK_FALSE(flow.may_acquire);
  }
  CHECK(kernels >= 18);
  CHECK(flows.of("absent").may_wait);
  CHECK(gpucheck::cubin::Flows(std::span(image).first(image.size() / 2)).of("straight_scale").may_wait);
}

TEST_CASE("Exchanges whose old value is thrown away are found on every architecture", "[core]") {
  const std::string architecture = GENERATE("75", "80", "90", "100", "120");
  CAPTURE(architecture);
  const std::vector<char> image = read_test_cubin("atomics_" + architecture);
  std::vector<std::string> functions;
  for (const auto& [function, offset] : gpucheck::cubin::blind_exchanges(image)) functions.push_back(function);
  CHECK(functions == std::vector<std::string>{"blind", "blind_generic", "blind_wide"});
  CHECK(gpucheck::cubin::marks_unused_lanes(image));
  CHECK(gpucheck::cubin::blind_exchanges(std::span(image).first(image.size() / 2)).empty());
}

TEST_CASE("A kernel that launches another is not one whose blocks can run apart", "[core]") {
  CHECK(gpucheck::cubin::Flows(read_test_cubin("children_90")).of("parent").may_wait);
  CHECK_FALSE(gpucheck::cubin::Flows(read_test_cubin("children_90")).of("_Z5childPf").may_wait);
}

TEST_CASE("What goes on inside a kernel's blocks is known on every architecture", "[core]") {
  using gpucheck::cubin::Use;
  const std::string architecture = GENERATE("75", "80", "90a", "100a", "120");
  const std::vector<char> image = read_test_cubin("insides_" + architecture);
  const gpucheck::cubin::Insides insides(image, gpucheck::cubin::Flows(image));
  int kernels = 0;
  for (const std::string& name : gpucheck::cubin::function_names(image)) {
    const std::string kind = name.substr(0, name.find('_'));
    if (kind.empty() || kind.starts_with('$')) continue;
    ++kernels;
    CAPTURE(architecture, name);
    CHECK(insides.of(name).is_modelled == (kind != "unmodelled"));
    if (kind != "unmodelled") CHECK(insides.of(name).may_signal == (kind == "signals"));
    CHECK(insides.of(name).arrives == (name == "plain_arrival"));
    std::set<Use> idle_uses;
    for (uint64_t offset = 0; offset < 4096; offset += 16) {
      const gpucheck::cubin::Uses uses = insides.uses_of_load(name, offset);
      if (uses != gpucheck::cubin::kAllComputed) idle_uses.insert(uses.begin(), uses.end());
    }
    if (kind == "computed") CHECK(idle_uses.empty());
    if (kind == "moved") CHECK(idle_uses == std::set{Use::moved});
    if (kind == "optional") CHECK(idle_uses == std::set{Use::stored_if});
    if (kind == "selected") CHECK(idle_uses == std::set{Use::selected});
  }
  CHECK(kernels >= 12);
  const gpucheck::cubin::Inside aligned = insides.of("plain_aligned");
  CHECK(aligned.end - aligned.begin == 256);
  CHECK_FALSE(insides.of("absent").is_modelled);
}

TEST_CASE("A kernel is known to run code that lies apart from its own", "[core]") {
  CHECK(gpucheck::cubin::Insides(read_test_cubin("stacks_debug"), {}).of("recurses").has_callees);
  CHECK_FALSE(gpucheck::cubin::Insides(read_test_cubin("stacks_debug"), {}).of("plain").has_callees);
  CHECK_FALSE(gpucheck::cubin::Insides(read_test_cubin("stacks_90"), {}).of("recurses").has_callees);
}

TEST_CASE("A debug build gives the places of shared arrays", "[core]") {
  const std::vector<char> image = read_test_cubin(GENERATE("arrays_80", "arrays_90"));
  const gpucheck::cubin::Inside code = gpucheck::cubin::Insides(image, {}).of("two_arrays");
  REQUIRE(code.arrays.size() == 2);
  CHECK(std::tuple(code.arrays[0].name, code.arrays[0].begin) == std::tuple("values", code.begin));
  CHECK(code.arrays[0].end == code.arrays[1].begin);
  CHECK(std::tuple(code.arrays[1].name, code.arrays[1].end) == std::tuple("weights", code.begin + 4 * 164));
}

TEST_CASE("The blocks of a kernel that launches another are not watched", "[core]") {
  const std::vector<char> image = read_test_cubin("children_90");
  CHECK_FALSE(gpucheck::cubin::Insides(image, {}).of("parent").is_modelled);
  CHECK(gpucheck::cubin::Insides(image, {}).of("_Z5childPf").is_modelled);
}

TEST_CASE("What a kernel does with its stack is known on every architecture", "[core]") {
  using gpucheck::cubin::MemoryUse;
  const std::string architecture = GENERATE("75", "80", "90", "100", "120");
  CAPTURE(architecture);
  const gpucheck::cubin::MemoryUses uses(read_test_cubin("stacks_" + architecture));
  CHECK(uses.of("plain").stack == MemoryUse::Stack::none);
  CHECK(uses.of("spills").stack == MemoryUse::Stack::spills);
  for (const std::string name : {"indexes_uniformly", "indexes_by_thread", "grows", "recurses"}) {
    CAPTURE(name);
    CHECK(uses.of(name).stack == MemoryUse::Stack::indexes);
    CHECK(uses.of(name).frame.value_or(0) == (name.starts_with("indexes") ? 256 : 0));
  }
}

TEST_CASE("The kernels that may call malloc or free are known on every architecture", "[core]") {
  using Heap = gpucheck::cubin::MemoryUse::Heap;
  const std::string variant = GENERATE("75", "80", "90", "100", "120", "debug");
  const gpucheck::cubin::MemoryUses uses(read_test_cubin("stacks_" + variant));
  for (const std::string name : {"allocates", "allocates_in_callee", "allocates_by_pointer", "allocates_aligned",
                                 "frees", "absent", "plain", "prints", "recurses"}) {
    CAPTURE(variant, name);
    const bool is_apart = name == "plain" || name == "prints" || name == "recurses";
    CHECK(uses.of(name).heap == (is_apart ? Heap::none : Heap::calls));
  }
  CHECK_FALSE(gpucheck::cubin::MemoryUses(read_test_cubin("waits_" + variant)).has_heap_calls());
}

TEST_CASE("An image with accesses through generic pointers is known on every architecture", "[core]") {
  CHECK_FALSE(gpucheck::cubin::MemoryUses(read_test_cubin("insides_75")).has_generic_accesses());
  const std::string architecture = GENERATE("75", "80", "90", "100", "120");
  CHECK(gpucheck::cubin::MemoryUses(read_test_cubin("stacks_" + architecture)).has_generic_accesses());
}
