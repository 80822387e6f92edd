// The saved form of an encoding. It lives in checkpoints, so every version must stay readable.
#include <fmt/core.h>

#include "io/encoding.hpp"
#include "io/json.hpp"
#include "io/text.hpp"

namespace gpucheck::nn {
namespace {

using nlohmann::json;

constexpr int kEncodingVersion = 1;

json saved(const detail::ColumnCode& code) {
  if (!code.labels.empty()) return {{"name", code.name}, {"labels", code.labels}};
  return {{"name", code.name}, {"mean", code.mean}, {"deviation", code.deviation}};
}

detail::ColumnCode loaded(const json& column) {
  detail::ColumnCode code{column.at("name"), column.value("labels", std::vector<std::string>{})};
  if (!code.labels.empty()) return code;
  code.mean = column.at("mean");
  code.deviation = column.at("deviation");
  if (code.deviation <= 0) throw Error("a deviation is not positive");
  return code;
}

}  // namespace

std::string TableEncoder::to_json() const {
  json inputs = json::array();
  for (const detail::ColumnCode& code : encoding_->inputs) inputs.push_back(saved(code));
  return json{{"version", kEncodingVersion}, {"inputs", inputs}, {"target", saved(encoding_->target)}}.dump();
}

TableEncoder TableEncoder::from_json(const std::string& text) {
  try {
    const json whole = detail::parse_shallow_json(text);
    if (whole.at("version") != kEncodingVersion) throw Error("it is of a later version; upgrade gpucheck");
    auto encoding = std::make_shared<detail::Encoding>();
    for (const json& column : whole.at("inputs")) encoding->inputs.push_back(loaded(column));
    encoding->target = loaded(whole.at("target"));
    return TableEncoder(encoding);
  } catch (const std::exception& error) {
    throw Error(fmt::format("the saved table encoding cannot be read: {}.", detail::in_quotes(error.what(), 200)));
  }
}

}  // namespace gpucheck::nn
