#include "../fuzz/targets.hpp"
#include "support.hpp"

TEST_CASE("The fuzzer's seeds break no promise", "[seeds]") {
  for (const auto& seed : std::filesystem::recursive_directory_iterator(PROJECT_DIR "/tests/fuzz/seeds")) {
    if (!seed.is_regular_file()) continue;
    INFO(seed.path().string());
    const auto target =
        std::ranges::find(fuzzing::targets(), seed.path().parent_path().filename().string(), &fuzzing::Target::name);
    REQUIRE(target != fuzzing::targets().end());
    CHECK_NOTHROW(target->feed(command_tests::read_file(seed.path())));
  }
}
