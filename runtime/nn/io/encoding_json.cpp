// The saved form of an encoding. It lives in checkpoints, so every version must stay readable.
#include <fmt/core.h>

#include "io/encoding.hpp"
#include "io/json.hpp"
#include "io/text.hpp"

namespace gpucheck::nn {
namespace {

using nlohmann::json;

json saved(const detail::ColumnCode& code) {
  json column =
      code.labels.empty() ? json{{"mean", code.mean}, {"deviation", code.deviation}} : json{{"labels", code.labels}};
  column["name"] = code.name;
  if (!code.unit.empty()) column["unit"] = code.unit;
  return column;
}

detail::ColumnCode loaded(const json& column) {
  detail::ColumnCode code{column.at("name"), column.value("labels", std::vector<std::string>{})};
  code.unit = column.value("unit", "");
  if (!code.labels.empty()) return code;
  code.mean = column.at("mean");
  code.deviation = column.at("deviation");
  if (code.deviation <= 0) throw Error("a deviation is not positive");
  return code;
}

// The versions differ in how labels are matched.
detail::Matching matching_of(const json& version) {
  for (const detail::Matching matching : {detail::Matching::latin1, detail::Matching::unicode}) {
    if (version == static_cast<int>(matching)) return matching;
  }
  throw Error("it is of a later version; upgrade gpucheck");
}

}  // namespace

std::string TableEncoder::to_json() const {
  json inputs = json::array();
  for (const detail::ColumnCode& code : encoding_->inputs) inputs.push_back(saved(code));
  const auto version = static_cast<int>(encoding_->matching);
  return json{{"version", version}, {"inputs", inputs}, {"target", saved(encoding_->target)}}.dump();
}

TableEncoder TableEncoder::from_json(const std::string& text) {
  try {
    const json whole = detail::parse_shallow_json(text);
    auto encoding = std::make_shared<detail::Encoding>();
    encoding->matching = matching_of(whole.at("version"));
    for (const json& column : whole.at("inputs")) encoding->inputs.push_back(loaded(column));
    encoding->target = loaded(whole.at("target"));
    return TableEncoder(encoding);
  } catch (const std::exception& error) {
    throw Error(fmt::format("the saved table encoding cannot be read: {}.", detail::in_quotes(error.what(), 200)));
  }
}

}  // namespace gpucheck::nn
