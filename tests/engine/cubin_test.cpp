// What the engine reads from machine code.
#include "engine/base/cubin.hpp"

#include <fstream>
#include <iterator>

#include "catch.hpp"

TEST_CASE("Exchanges whose old value is thrown away are found on every architecture", "[core]") {
  const std::string architecture = GENERATE("75", "80", "90", "100", "120");
  CAPTURE(architecture);
  std::ifstream file(CUBIN_DIR "/atomics_" + architecture + ".cubin", std::ios::binary);
  const std::vector<char> image{std::istreambuf_iterator<char>(file), {}};
  std::vector<std::string> functions;
  for (const auto& [function, offset] : gpucheck::cubin::blind_exchanges(image)) functions.push_back(function);
  CHECK(functions == std::vector<std::string>{"blind", "blind_generic", "blind_wide"});
  CHECK(gpucheck::cubin::marks_unused_lanes(image));
  CHECK(gpucheck::cubin::blind_exchanges(std::span(image).first(image.size() / 2)).empty());
}
