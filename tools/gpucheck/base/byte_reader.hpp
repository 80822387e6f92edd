#pragma once

#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string_view>

namespace gpucheck::report {

struct MalformedData : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Reads little-endian binary data from the front. Reading past the end throws MalformedData.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  bool at_end() const { return rest_.empty(); }
  std::string_view rest() const { return rest_; }

  std::string_view take(uint64_t count) {
    if (count > rest_.size()) throw MalformedData("the data ends too early");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  // A reader for what lies `offset` bytes ahead.
  ByteReader from(uint64_t offset) const {
    ByteReader reader = *this;
    reader.take(offset);
    return reader;
  }

  template <typename Value>
  Value read() {
    Value value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

 private:
  std::string_view rest_;
};

}  // namespace gpucheck::report
