// Parses JSON that came from a file.
#pragma once

#include <nlohmann/json.hpp>

#include "gpucheck/error.hpp"

namespace gpucheck::nn::detail {

// Throws nlohmann::json::exception for bad syntax, and Error for nesting that none of our formats has.
inline nlohmann::json parse_shallow_json(const std::string& text) {
  constexpr int kDeepest = 8;
  return nlohmann::json::parse(text, [](int depth, nlohmann::json::parse_event_t /*event*/, nlohmann::json& /*value*/) {
    if (depth > kDeepest) throw Error("its JSON nests deeper than the limit of 8");
    return true;
  });
}

}  // namespace gpucheck::nn::detail
