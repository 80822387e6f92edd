#include "base/json_value.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <limits>
#include <nlohmann/json.hpp>

namespace gpucheck::report {
namespace {

struct Rejection : std::runtime_error {
  Rejection(const Json* where, const std::string& reason) : std::runtime_error(reason), value(where) {}

  const Json* value;
};

size_t line_at(std::string_view text, size_t offset) {
  return 1 + static_cast<size_t>(std::ranges::count(text.substr(0, offset), '\n'));
}

// The offset of the quote that ends the string which starts at `offset`.
size_t closing_quote(std::string_view text, size_t offset) {
  const char* const bytes = text.data();
  for (++offset; offset < text.size() && bytes[offset] != '"'; ++offset) {
    if (bytes[offset] == '\\') ++offset;
  }
  return offset;
}

// Before parsing, since the parser looks each key up among all the earlier ones, and copies recurse.
void check_limits(std::string_view text, size_t max_depth) {
  std::vector<size_t> keys_by_depth = {0};
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text.data()[i];
    if (c == '"') {
      i = closing_quote(text, i);
    } else if (c == '[' || c == '{') {
      if (keys_by_depth.size() > max_depth) {
        throw BadJson(fmt::format("nested deeper than {}", max_depth), line_at(text, i));
      }
      keys_by_depth.push_back(0);
    } else if ((c == ']' || c == '}') && keys_by_depth.size() > 1) {
      keys_by_depth.pop_back();
    } else if (c == ':' && ++keys_by_depth.back() > kMaxJsonKeys) {
      throw BadJson(fmt::format("an object has more than {} keys", kMaxJsonKeys), line_at(text, i));
    }
  }
}

// The parser keeps no positions. So a value is found by how many keys and values come before it in the text.
bool find_value(const Json& json, const Json* wanted, size_t& tokens_before, std::string& path) {
  if (&json == wanted) return true;
  ++tokens_before;
  if (!json.is_structured()) return false;
  size_t index = 0;
  for (auto item = json.begin(); item != json.end(); ++item, ++index) {
    if (json.is_object()) ++tokens_before;
    if (!find_value(*item, wanted, tokens_before, path)) continue;
    path.insert(0, json.is_object() ? '.' + item.key() : fmt::format("[{}]", index));
    return true;
  }
  return false;
}

size_t token_offset(std::string_view text, size_t tokens_before) {
  constexpr std::string_view kBetweenTokens = " \t\r\n,:]}";
  size_t offset = text.find_first_not_of(kBetweenTokens);
  for (; tokens_before > 0 && offset < text.size(); --tokens_before) {
    if (text[offset] == '"') {
      offset = closing_quote(text, offset) + 1;
    } else {
      offset = text[offset] == '[' || text[offset] == '{' ? offset + 1 : text.find_first_of(kBetweenTokens, offset);
    }
    offset = text.find_first_not_of(kBetweenTokens, offset);
  }
  return offset;
}

Json parse_json(std::string_view text) {
  try {
    return Json::parse(text);
  } catch (const Json::parse_error& error) {
    if (error.byte > text.size()) {
      throw BadJson("not JSON: it ends too early, as if it was cut short",
                    line_at(text, text.find_last_not_of(" \t\r\n")));
    }
    const size_t offset = error.byte - 1;
    const std::string_view rest = text.substr(offset, 20);
    throw BadJson(fmt::format("not JSON at '{}'", rest.substr(0, rest.find_first_of("\r\n"))), line_at(text, offset));
  } catch (const Json::exception& error) {
    throw BadJson(error.what(), 1);
  }
}

}  // namespace

bool JsonValue::is_object() const { return json_ && json_->is_object(); }

JsonValue JsonValue::operator[](std::string_view key) const {
  if (!json_) return *this;
  expect(json_->is_object(), "an object");
  for (const auto& [name, value] : json_->get_ref<const Json::object_t&>()) {
    if (name == key) return JsonValue(value.is_null() ? nullptr : &value);
  }
  return JsonValue(nullptr);
}

JsonValue JsonValue::required(std::string_view key) const {
  const JsonValue value = (*this)[key];
  if (!value) reject(fmt::format("'{}' is missing", key));
  return value;
}

std::vector<JsonValue> JsonValue::items() const {
  std::vector<JsonValue> items;
  if (!json_) return items;
  expect(json_->is_array(), "a list");
  for (const Json& item : json_->get_ref<const Json::array_t&>()) items.emplace_back(&item);
  return items;
}

std::vector<std::string> JsonValue::keys() const {
  std::vector<std::string> keys;
  if (!json_) return keys;
  expect(json_->is_object(), "an object");
  for (const auto& member : json_->get_ref<const Json::object_t&>()) keys.push_back(member.first);
  return keys;
}

std::string JsonValue::text() const {
  if (!json_) return "";
  expect(json_->is_string(), "text");
  return json_->get_ref<const std::string&>();
}

std::vector<std::string> JsonValue::texts() const {
  std::vector<std::string> texts;
  for (const JsonValue item : items()) texts.push_back(item.text());
  return texts;
}

bool JsonValue::flag() const {
  if (!json_) return false;
  expect(json_->is_boolean(), "true or false");
  return json_->get<bool>();
}

uint64_t JsonValue::whole() const {
  if (!json_) return 0;
  expect(json_->is_number_unsigned(), "a whole number that is not negative");
  return json_->get<uint64_t>();
}

uint64_t JsonValue::address() const {
  if (!json_ || !json_->is_string()) return whole();
  const auto& digits = json_->get_ref<const std::string&>();
  const char* const end = digits.data() + digits.size();
  uint64_t value = 0;
  const auto [stop, error] = std::from_chars(digits.starts_with("0x") ? digits.data() + 2 : end, end, value, 16);
  expect(error == std::errc{} && stop == end, "an address such as \"0x1f40\"");
  return value;
}

int64_t JsonValue::integer() const {
  if (!json_) return 0;
  expect(json_->is_number_integer(), "a whole number");
  return json_->get<int64_t>();
}

int JsonValue::small_integer() const {
  const int64_t value = integer();
  expect(value == static_cast<int>(value), "a number that fits in 32 bits");
  return static_cast<int>(value);
}

double JsonValue::amount() const {
  if (!json_) return 0;
  expect(json_->is_number() && json_->get<double>() >= 0 && json_->get<double>() <= 1e18, "a number from 0 to 1e18");
  return json_->get<double>();
}

void JsonValue::reject(const std::string& reason) const { throw Rejection(json_, reason); }

void JsonValue::expect(bool holds, std::string_view wanted) const {
  if (holds) return;
  const std::string found = json_->is_array() ? "a list" : json_->is_object() ? "an object" : json_text(*json_);
  reject(fmt::format("expected {}, not {}", wanted, std::string_view(found).substr(0, 60)));
}

void read_json(std::string_view text, size_t max_depth, const std::function<void(JsonValue)>& read) {
  check_limits(text, max_depth);
  const Json root = parse_json(text);
  try {
    read(JsonValue(&root));
  } catch (const Rejection& rejection) {
    size_t tokens_before = 0;
    std::string path;
    find_value(root, rejection.value, tokens_before, path);
    throw BadJson(rejection.what(), line_at(text, token_offset(text, tokens_before)),
                  path.substr(path.starts_with('.') ? 1 : 0));
  }
}

std::string json_text(const Json& json, int indent) {
  return json.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace gpucheck::report
