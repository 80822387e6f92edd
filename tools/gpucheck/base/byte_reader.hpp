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

  // Up to a zero byte, which is passed over.
  std::string_view read_text() {
    const std::string_view text = take(rest_.find('\0'));
    take(1);
    return text;
  }

  uint64_t read_uleb128() { return read_leb128(/*is_signed=*/false); }
  int64_t read_sleb128() { return static_cast<int64_t>(read_leb128(/*is_signed=*/true)); }

 private:
  uint64_t read_leb128(bool is_signed) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const auto byte = read<uint8_t>();
      value |= uint64_t{byte & 0x7FU} << shift;
      if (byte & 0x80) continue;
      if (is_signed && (byte & 0x40) && shift + 7 < 64) value |= ~uint64_t{0} << (shift + 7);
      return value;
    }
    throw MalformedData("a number has more than 64 bits");
  }

  std::string_view rest_;
};

}  // namespace gpucheck::report
