// Turns values into the JSON of a row of record_table.hpp. Slow to compile: include it only where records are written.
#pragma once

#include <nlohmann/json.hpp>

#include "protocol/record_table.hpp"

namespace gpucheck::records {

using nlohmann::json;

inline json json_of(Check check) { return info(check).name; }
inline json json_of(Severity severity) { return name_of(severity); }
inline json json_of(auto value) { return value; }
template <class Value>
json json_of(std::optional<Value> value) {
  return value ? json_of(*value) : nullptr;
}

template <class Value, class Tag>
void put(json& object, const Field<Value, Tag>& field, Value value) {
  if (field.presence == if_set && value == Value{}) return;
  json written = json_of(std::move(value));
  if (field.key.empty()) return object.get_ref<json::object_t&>().merge(written.get_ref<json::object_t&>());
  if (!written.is_null()) object[std::string(field.key)] = std::move(written);
}

// Adds a part to `object`, which may be `{}`.
template <class... Fields>
json with(json object, const std::tuple<Fields...>& part, typename Fields::Value... values) {
  std::apply([&](const Fields&... fields) { (put(object, fields, std::move(values)), ...); }, part);
  return object;
}

template <class... Fields>
std::string line(const Record<Fields...>& record, typename Fields::Value... values) {
  json object = with(json::object(), record.fields, std::move(values)...);
  put(object, kType, record.type);
  return object.dump(-1, ' ', false, json::error_handler_t::replace) + '\n';
}

}  // namespace gpucheck::records
