#include "plan/output_buffer.h"

#include <algorithm>

namespace brink {
namespace {

bool is_free(const Tensor& tensor, ElementType type, const Ints& shape) {
  // use_count() alone orders nothing. Dropping a copy does: it puts our writes after the reads of the last holder.
  const std::shared_ptr<const void> copy = tensor.owner();  // NOLINT(performance-unnecessary-copy-initialization)
  return copy.use_count() == 2 && tensor.type() == type && tensor.shape() == shape;
}

}  // namespace

Tensor& OutputBuffer::acquire(ElementType type, const Ints& shape) {
  if (is_free(current_, type, shape)) return current_;
  if (!is_free(spare_, type, shape)) spare_ = Tensor(type, shape);
  std::swap(current_, spare_);
  return current_;
}

Tensor& OutputBuffer::copy_of(const Tensor& source) {
  Tensor& target = acquire(source.type(), source.shape());
  std::copy_n(source.data(), source.size_bytes(), target.data());
  return target;
}

void release(Tensor& tensor) {
  const Tensor none;
  tensor = none;
}

}  // namespace brink
