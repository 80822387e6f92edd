// An array that knows its shape, its element type and where it is: on the host or on a device.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "gpucheck/buffer.hpp"

namespace gpucheck::nn {

// Row-major. An empty shape is one number.
using Shape = std::vector<size_t>;

size_t element_count(const Shape& shape);
std::string to_string(const Shape& shape);  // "[64, 784]"

enum class ElementType { float32, float64, int32, int64 };

std::string to_string(ElementType type);
size_t element_bytes(ElementType type);

template <class T>
constexpr ElementType element_type_of() {
  if constexpr (std::is_same_v<T, float>) {
    return ElementType::float32;
  } else if constexpr (std::is_same_v<T, double>) {
    return ElementType::float64;
  } else if constexpr (std::is_same_v<T, int32_t>) {
    return ElementType::int32;
  } else {
    static_assert(std::is_same_v<T, int64_t>, "a tensor holds float, double, int32_t or int64_t");
    return ElementType::int64;
  }
}

class Tensor;
namespace detail {
// Empty unless the tensor is on the host.
std::span<const std::byte> host_bytes(const Tensor& tensor);
}  // namespace detail

// Move-only, so that every copy is spelled out.
class Tensor {
 public:
  static Tensor on_host(Shape shape, ElementType type, std::span<const std::byte> bytes,
                        Location where = Location::here());
  template <class T>
  static Tensor on_host(Shape shape, const std::vector<T>& values, Location where = Location::here()) {
    return on_host(std::move(shape), element_type_of<T>(), std::as_bytes(std::span(values)), where);
  }
  static Tensor uninitialized(Shape shape, ElementType type, const Stream& stream, Location where = Location::here());
  static Tensor zeros(Shape shape, ElementType type, const Stream& stream, Location where = Location::here());

  Tensor() = default;

  const Shape& shape() const { return shape_; }
  ElementType type() const { return type_; }
  size_t size() const { return element_count(shape_); }
  // The stream that orders this tensor's copies; empty on the host.
  const std::optional<Stream>& stream() const { return stream_; }
  std::optional<Device> device() const { return stream_ ? std::optional(stream_->device()) : std::nullopt; }
  std::string place() const;  // "cuda:0" or "the host"

  // Findings call the tensor by this name.
  void set_name(const std::string& name) { on_device_.set_name(name); }
  // The same elements, in a shape with as many.
  void reshape(Shape shape, Location where = Location::here());

  // A copy on the stream's device, complete when the call returns.
  Tensor to(const Stream& stream, Location where = Location::here()) const;

  // Copies the elements to the host, from wherever they are.
  void read(std::span<std::byte> to, Location where = Location::here()) const;
  template <class T>
  std::vector<T> values(Location where = Location::here()) const {
    require_type(element_type_of<T>(), where);
    std::vector<T> all(size());
    read(std::as_writable_bytes(std::span(all)), where);
    return all;
  }

  // These throw unless the tensor is on a device and holds T. A row is one index of the first dimension.
  View<std::byte> bytes(Location where = Location::here());
  View<const std::byte> bytes(Location where = Location::here()) const;
  template <class T>
  View<T> view(Location where = Location::here()) {
    return typed<T>(bytes(where), where);
  }
  template <class T>
  View<const T> view(Location where = Location::here()) const {
    return typed<const T>(bytes(where), where);
  }
  template <class T>
  View<T> rows(size_t first, size_t count, Location where = Location::here()) {
    return view<T>(where).subview(first * row_size(), count * row_size(), where);
  }
  template <class T>
  View<const T> rows(size_t first, size_t count, Location where = Location::here()) const {
    return view<T>(where).subview(first * row_size(), count * row_size(), where);
  }

 private:
  friend std::span<const std::byte> detail::host_bytes(const Tensor& tensor);

  void require_type(ElementType wanted, Location where) const;
  size_t row_size() const;
  template <class T, class Byte>
  View<T> typed(View<Byte> raw, Location where) const {
    require_type(element_type_of<std::remove_const_t<T>>(), where);
    return {raw.device(), reinterpret_cast<T*>(raw.data()), raw.size() / sizeof(T)};
  }

  Shape shape_ = Shape(1, 0);
  ElementType type_ = ElementType::float32;
  std::optional<Stream> stream_;
  Buffer<std::byte> on_device_;
  std::vector<std::byte> on_host_;
};

}  // namespace gpucheck::nn
