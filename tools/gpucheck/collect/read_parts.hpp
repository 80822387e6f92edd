// Reads the fields and parts of protocol/record_table.hpp, which a journal and a saved report spell alike.
#pragma once

#include "base/json_value.hpp"
#include "base/report.hpp"
#include "protocol/record_table.hpp"

namespace gpucheck::report {

inline std::string read_value(JsonValue json, records::Text) { return json.text(); }
inline std::vector<std::string> read_value(JsonValue json, records::Texts) { return json.texts(); }
inline uint64_t read_value(JsonValue json, records::Whole) { return json.whole(); }
inline uint64_t read_value(JsonValue json, records::Pointer) { return json.address(); }
inline bool read_value(JsonValue json, records::Field<bool>) { return json.flag(); }
inline int read_value(JsonValue json, records::Field<int>) { return json.small_integer(); }
inline int64_t read_value(JsonValue json, records::Field<int64_t>) { return json.integer(); }
inline double read_value(JsonValue json, records::Field<double>) { return json.amount(); }
inline JsonValue read_value(JsonValue json, records::Nested) { return json; }
Check read_value(JsonValue json, records::Field<Check>);
Severity read_value(JsonValue json, records::Field<Severity>);
std::vector<uint64_t> read_value(JsonValue json, records::Series);
std::optional<Index3> read_value(JsonValue json, records::Index);
Stack read_value(JsonValue json, records::Frames);

template <class Value>
auto read_value(JsonValue json, records::Maybe<Value>) {
  return json ? std::optional(read_value(json, records::Field<Value>{})) : std::nullopt;
}

template <class Value, class Tag>
auto read_field(JsonValue object, const records::Field<Value, Tag>& field) {
  if (field.presence == records::required) return read_value(object.required(field.key), field);
  const JsonValue json = field.key.empty() ? object : object[field.key];
  if constexpr (std::is_arithmetic_v<Value>) {
    if (!json) return static_cast<Value>(field.fallback);
  }
  return read_value(json, field);
}

// Braces evaluate from left to right, so the first bad field is the one that is named.
template <class... Fields>
auto read_fields(JsonValue object, const std::tuple<Fields...>& part) {
  return std::apply([&](const Fields&... fields) { return std::tuple{read_field(object, fields)...}; }, part);
}

Frame read_frame(JsonValue json);
Process read_process(JsonValue json);
Work read_work(JsonValue json);
History read_history(JsonValue json);
Finding read_finding(JsonValue json);

}  // namespace gpucheck::report
