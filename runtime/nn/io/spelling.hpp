// Which spellings people take for the same label or name.
#pragma once

#include <string>
#include <string_view>

namespace gpucheck::nn::detail {

// A saved encoding names its rules by these numbers, and its model depends on them: add new ones, and change none.
enum class Matching {
  latin1 = 1,   // folds ASCII and Latin-1's accented letters; "$5" is text
  unicode = 2,  // folds every script, and typographic punctuation; "$5" is a number
};

// With full-width forms, the typographic minus and unusual spaces as their ordinary counterparts.
std::string with_plain_forms(std::string_view text, Matching matching);

// The same for two spellings of one label: see docs/data.md.
std::string comparable(std::string_view text, Matching matching);

}  // namespace gpucheck::nn::detail
