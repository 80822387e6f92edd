#include "cli/explain.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/failure.hpp"
#include "protocol/check_table.hpp"

namespace gpucheck::command {
namespace {

// A check need not have one.
struct Lesson {
  Check check;
  std::string_view text;
};

// The lesson.txt of each check's folder.
constexpr auto kLessons = std::to_array<Lesson>({
#include "lessons.inc"
});

}  // namespace

std::string explanation_of(std::string_view check_name) {
  const std::optional<Check> check = check_named(check_name);
  if (!check) {
    std::string known;
    for (const CheckInfo& row : kChecks) known += fmt::format("{}{}", known.empty() ? "" : ", ", row.name);
    throw Failure(fmt::format("unknown check '{}'; the checks are {}", check_name, known));
  }
  std::string text = fmt::format("{} ({}): {}\n", check_name, name_of(info(*check).severity), info(*check).meaning);
  const auto lesson = std::ranges::find(kLessons, *check, &Lesson::check);
  return lesson != kLessons.end() ? fmt::format("{}\n{}", text, lesson->text) : text;
}

}  // namespace gpucheck::command
