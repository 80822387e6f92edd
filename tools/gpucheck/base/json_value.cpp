#include "base/json_value.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <istream>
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

// Text that tells how far it has been read.
class TextBuffer : public std::streambuf {
 public:
  explicit TextBuffer(std::string_view text) {
    char* const start = const_cast<char*>(text.data());  // It is only read.
    setg(start, start, start + text.size());
  }

  size_t offset() const { return static_cast<size_t>(gptr() - eback()); }
};

// Builds a document within the limits, which nlohmann's own builder lacks: an object looks each key up among all the
// earlier ones, and copies recurse.
class Builder final : public nlohmann::json_sax<Json> {
 public:
  // It stops early, once `max_values` values have begun.
  Builder(std::string_view text, size_t max_depth, size_t max_values = SIZE_MAX)
      : text_(text), buffer_(text), max_depth_(max_depth), values_left_(max_values) {
    std::istream stream(&buffer_);
    Json::sax_parse(stream, this);
  }

  const Json& root() const { return open_.front().values.front(); }
  size_t line() const { return line_at(text_, buffer_.offset() - 1); }  // of the last byte that was read

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string& /*text*/) override { return add(value); }
  bool string(std::string& value) override { return add(value); }
  bool binary(binary_t& /*value*/) override { return false; }  // Text has none.
  bool start_object(size_t /*size*/) override { return open(); }
  bool start_array(size_t /*size*/) override { return open(); }
  bool end_array() override { return close(std::move(open_.back().values)); }

  bool key(std::string& name) override {
    open_.back().keys.push_back(name);
    if (open_.back().keys.size() <= kMaxJsonKeys) return true;
    throw BadJson(fmt::format("an object has more than {} keys", kMaxJsonKeys), line());
  }

  bool end_object() override {
    auto& [keys, values] = open_.back();
    Json::object_t object;
    object.reserve(keys.size());
    for (size_t i = 0; i < keys.size(); ++i) object[keys[i]] = std::move(values[i]);
    return close(std::move(object));
  }

  bool parse_error(size_t bytes_read, const std::string& /*token*/, const Json::exception& error) override {
    if (!dynamic_cast<const Json::parse_error*>(&error)) throw BadJson(error.what(), line());
    if (bytes_read > text_.size()) {
      throw BadJson("not JSON: it ends too early, as if it was cut short",
                    line_at(text_, text_.find_last_not_of(" \t\r\n")));
    }
    const std::string_view rest = text_.substr(bytes_read - 1, 20);
    throw BadJson(fmt::format("not JSON at '{}'", rest.substr(0, rest.find_first_of("\r\n"))),
                  line_at(text_, bytes_read - 1));
  }

 private:
  struct Container {
    std::vector<std::string> keys;
    Json::array_t values;
  };

  bool add(Json value) {
    open_.back().values.push_back(std::move(value));
    return --values_left_ > 0;
  }

  bool open() {
    if (open_.size() > max_depth_) throw BadJson(fmt::format("nested deeper than {}", max_depth_), line());
    open_.emplace_back();
    return --values_left_ > 0;
  }

  bool close(Json whole) {
    open_.pop_back();
    open_.back().values.push_back(std::move(whole));
    return true;
  }

  std::string_view text_;
  TextBuffer buffer_;
  size_t max_depth_;
  size_t values_left_;
  std::vector<Container> open_ = std::vector<Container>(1);  // The first holds the root.
};

// A document keeps no positions. So a value is found by how many come before it in the text.
bool find_value(const Json& json, const Json* wanted, size_t& values_before, std::string& path) {
  if (&json == wanted) return true;
  ++values_before;
  if (!json.is_structured()) return false;
  size_t index = 0;
  for (auto item = json.begin(); item != json.end(); ++item, ++index) {
    if (!find_value(*item, wanted, values_before, path)) continue;
    path.insert(0, json.is_object() ? '.' + item.key() : fmt::format("[{}]", index));
    return true;
  }
  return false;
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
  const Builder document(text, max_depth);
  const Json& root = document.root();
  try {
    read(JsonValue(&root));
  } catch (const Rejection& rejection) {
    size_t values_before = 0;
    std::string path;
    find_value(root, rejection.value, values_before, path);
    throw BadJson(rejection.what(), Builder(text, max_depth, values_before + 1).line(),
                  path.substr(path.starts_with('.') ? 1 : 0));
  }
}

std::string json_text(const Json& json, int indent) {
  return json.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace gpucheck::report
