#include <algorithm>
#include <cstring>

#include "compat/engine/errors.h"
#include "compat/engine/values.h"

namespace ov {

struct Tensor::Impl {
  Impl(const brink::Tensor& elements, bool borrows)
      : type(brink::compat::ov_type(elements.type())),
        shape(elements.shape().begin(), elements.shape().end()),
        memory(elements),
        view(elements),
        is_borrowed(borrows) {}

  void set_shape(const std::vector<int64_t>& sizes) {
    if (sizes == view.shape()) return;
    if (brink::product(sizes) > memory.size()) {
      if (is_borrowed) {
        throw brink::InvalidArgument("a tensor on {} elements of your memory cannot grow to {}", memory.size(), sizes);
      }
      memory = brink::Tensor(memory.type(), sizes);
    }
    view = brink::Tensor::wrap(memory.type(), sizes, memory.data(), memory.owner());
    shape.assign(sizes.begin(), sizes.end());
  }

  element::Type type;
  Shape shape;
  /// All the elements that there is room for, whatever the shape is now.
  brink::Tensor memory;
  brink::Tensor view;
  bool is_borrowed;
};

Tensor::Tensor(const element::Type& type, const Shape& shape) {
  brink::compat::in_new_api([&] {
    impl_ =
        std::make_shared<Impl>(brink::Tensor(brink::compat::element_type(type), {shape.begin(), shape.end()}), false);
  });
}

Tensor::Tensor(const element::Type& type, const Shape& shape, const void* memory) {
  borrow(type, shape, {std::shared_ptr<void>(), const_cast<void*>(memory)});
}

void Tensor::borrow(const element::Type& type, const Shape& shape, const std::shared_ptr<void>& memory) {
  brink::compat::in_new_api([&] {
    impl_ = std::make_shared<Impl>(
        brink::Tensor::wrap(brink::compat::element_type(type), {shape.begin(), shape.end()}, memory.get(), memory),
        true);
  });
}

Tensor::Impl& Tensor::impl() const { return brink::compat::required(impl_, "tensor"); }
const element::Type& Tensor::get_element_type() const { return impl().type; }
const Shape& Tensor::get_shape() const { return impl().shape; }

void Tensor::set_shape(const Shape& shape) {
  brink::compat::in_new_api([&] { impl().set_shape({shape.begin(), shape.end()}); });
}

void Tensor::copy_to(Tensor target) const {
  brink::compat::in_new_api([&] { brink::compat::TensorAccess::assign(target, impl().view); });
}

void* Tensor::data(const element::Type& type) const {
  const element::Type& own = get_element_type();
  if (type.is_static() && (type.size() != own.size() || type.is_real() != own.is_real())) {
    throw Exception(brink::format("a tensor of {} was read as {}", impl().view, type.get_type_name()));
  }
  return impl().memory.data();
}

}  // namespace ov

namespace brink::compat {

const Tensor& TensorAccess::view(const ov::Tensor& tensor) { return tensor.impl().view; }

ov::Tensor TensorAccess::adopt(Tensor tensor) {
  ov::Tensor result;
  result.impl_ = std::make_shared<ov::Tensor::Impl>(tensor, false);
  return result;
}

void TensorAccess::assign(const ov::Tensor& target, const Tensor& source) {
  ov::Tensor::Impl& impl = target.impl();
  if (impl.view.type() != source.type()) throw InvalidArgument("{} cannot be copied into {}", source, impl.view);
  impl.set_shape(source.shape());
  std::memmove(impl.view.data(), source.data(), source.size_bytes());
}

}  // namespace brink::compat
