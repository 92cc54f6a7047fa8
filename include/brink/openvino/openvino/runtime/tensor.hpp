#pragma once

#include "openvino/core/node.hpp"

namespace brink::compat {
struct TensorAccess;
}

namespace ov {

/// A dense row-major array. Copies are the same tensor.
class Tensor {
 public:
  Tensor() = default;
  /// Zeros.
  Tensor(const element::Type& type, const Shape& shape);
  explicit Tensor(const Output<const Node>& port) : Tensor(port.get_element_type(), port.get_shape()) {}
  /// On the caller's memory, which must outlive its use.
  Tensor(const element::Type& type, const Shape& shape, const void* memory);
  Tensor(const Output<const Node>& port, const void* memory)
      : Tensor(port.get_element_type(), port.get_shape(), memory) {}
  /// On memory from the allocator, which is asked just once.
  template <class Allocator, class = decltype(std::declval<Allocator&>().allocate(0, 0))>
  Tensor(const element::Type& type, const Shape& shape, Allocator allocator) {
    constexpr std::size_t kAlignment = alignof(std::max_align_t);
    const std::size_t bytes = shape_size(shape) * type.size();
    const auto kept = std::make_shared<Allocator>(std::move(allocator));
    borrow(type, shape,
           {kept->allocate(bytes, kAlignment), [=](void* memory) { kept->deallocate(memory, bytes, kAlignment); }});
  }

  explicit operator bool() const { return impl_ != nullptr; }
  const element::Type& get_element_type() const;
  const Shape& get_shape() const;
  std::size_t get_size() const { return shape_size(get_shape()); }
  std::size_t get_byte_size() const { return get_size() * get_element_type().size(); }
  /// Keeps the memory if it has room. The caller's memory cannot grow.
  void set_shape(const Shape& shape);
  /// `target` has the same type, and takes this shape.
  void copy_to(Tensor target) const;

  /// Throws unless `type` has the size of the elements, and is real just if they are.
  void* data(const element::Type& type = {}) const;
  template <class T>
  T* data() const {
    return static_cast<T*>(data(element::from<std::remove_cv_t<T>>()));
  }

 private:
  friend struct ::brink::compat::TensorAccess;
  struct Impl;
  Impl& impl() const;
  void borrow(const element::Type& type, const Shape& shape, const std::shared_ptr<void>& memory);

  std::shared_ptr<Impl> impl_;
};

using TensorVector = std::vector<Tensor>;

}  // namespace ov
