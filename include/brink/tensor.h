#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "brink/element_type.h"

namespace brink {

/// A dense row-major array. Copies share their elements; clone() copies them.
class Tensor {
 public:
  /// No tensor at all: converts to false.
  Tensor() = default;
  /// A new tensor of zeros.
  Tensor(ElementType type, std::vector<std::int64_t> shape);

  /// Wraps memory without copying it. It must be aligned for `type`, and live as long as `owner` or, without an
  /// owner, as long as the tensor is used. brink never writes to an input.
  static Tensor wrap(ElementType type, std::vector<std::int64_t> shape, const void* data,
                     std::shared_ptr<const void> owner = {});
  /// A new tensor holding a copy of `bytes`, whose size must fit the shape.
  static Tensor copy_of(ElementType type, std::vector<std::int64_t> shape, std::span<const std::byte> bytes);
  template <class T>
  static Tensor of(std::vector<std::int64_t> shape, const std::vector<T>& values) {
    return copy_of(element_type_of<T>(), std::move(shape), std::as_bytes(std::span(values)));
  }

  explicit operator bool() const { return data_ != nullptr; }
  ElementType type() const { return type_; }
  const std::vector<std::int64_t>& shape() const { return shape_; }
  std::size_t rank() const { return shape_.size(); }
  /// The number of elements.
  std::int64_t size() const { return size_; }
  std::size_t size_bytes() const { return static_cast<std::size_t>(size_) * size_of(type_); }

  std::byte* data() { return data_; }
  const std::byte* data() const { return data_; }
  /// The elements. Throws unless T is the tensor's element type.
  template <class T>
  std::span<T> values() {
    require_type(element_type_of<T>());
    return {reinterpret_cast<T*>(data_), static_cast<std::size_t>(size_)};
  }
  template <class T>
  std::span<const T> values() const {
    require_type(element_type_of<T>());
    return {reinterpret_cast<const T*>(data_), static_cast<std::size_t>(size_)};
  }
  /// What keeps the elements alive; null for memory wrapped without an owner.
  const std::shared_ptr<const void>& owner() const { return owner_; }

  /// The same elements under another shape of the same size.
  Tensor reshaped(std::vector<std::int64_t> shape) const;
  Tensor clone() const;

 private:
  void require_type(ElementType type) const;

  ElementType type_ = ElementType::f32;
  std::vector<std::int64_t> shape_;
  std::int64_t size_ = 0;
  std::byte* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

/// The type and shape, as in "f32[1,3,224,224]".
std::string to_string(const Tensor& tensor);

}  // namespace brink
