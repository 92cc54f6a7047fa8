#include "brink/tensor.h"

#include <algorithm>

#include "base/errors.h"
#include "base/integers.h"
#include "base/limits.h"
#include "base/memory.h"
#include "base/pages.h"

namespace brink {
namespace {

int64_t checked_size(ElementType type, const std::vector<int64_t>& shape) {
  if (shape.size() > limits::kRank) {
    throw Unsupported("a tensor of rank {} is past the limit of {}", shape.size(), limits::kRank);
  }
  for (const int64_t dim : shape) {
    if (dim < 0) throw InvalidArgument("the shape {} has a negative size", shape);
  }
  const int64_t size = product(shape);
  if (size > limits::kTensorBytes / static_cast<int64_t>(size_of(type))) {
    throw Unsupported("a tensor of {}{} is past the limit of {} GiB", type, shape, limits::kTensorBytes >> 30);
  }
  return size;
}

}  // namespace

Tensor::Tensor(ElementType type, std::vector<int64_t> shape)
    : type_(type), shape_(std::move(shape)), size_(checked_size(type, shape_)) {
  auto block = allocate_zeroed(size_bytes());
  data_ = block.get();
  owner_ = std::move(block);
}

Tensor Tensor::wrap(ElementType type, std::vector<int64_t> shape, const void* data, std::shared_ptr<const void> owner) {
  Tensor tensor;
  tensor.size_ = checked_size(type, shape);
  if (tensor.size_ == 0) return {type, std::move(shape)};
  if (data == nullptr || reinterpret_cast<std::uintptr_t>(data) % size_of(type) != 0) {
    throw InvalidArgument("the memory for a tensor of {}{} is null or not aligned for its type", type, shape);
  }
  tensor.type_ = type;
  tensor.shape_ = std::move(shape);
  tensor.data_ = static_cast<std::byte*>(const_cast<void*>(data));
  tensor.owner_ = std::move(owner);
  return tensor;
}

Tensor Tensor::copy_of(ElementType type, std::vector<int64_t> shape, std::span<const std::byte> bytes) {
  const size_t needed = static_cast<size_t>(checked_size(type, shape)) * size_of(type);
  if (bytes.size() != needed) {
    throw InvalidArgument("{}{} takes {} bytes, but there are {}", type, shape, needed, bytes.size());
  }
  Tensor tensor(type, std::move(shape));
  claim_pages(tensor.data(), tensor.size_bytes());
  std::copy(bytes.begin(), bytes.end(), tensor.data_);
  return tensor;
}

Tensor Tensor::reshaped(std::vector<int64_t> shape) const {
  if (checked_size(type_, shape) != size_) throw InvalidArgument("cannot reshape {} to {}", *this, shape);
  Tensor tensor = *this;
  tensor.shape_ = std::move(shape);
  return tensor;
}

Tensor Tensor::clone() const { return *this ? copy_of(type_, shape_, {data_, size_bytes()}) : Tensor(); }

void Tensor::require_type(ElementType type) const {
  if (type != type_) throw InvalidArgument("a tensor of {} was read as {}", *this, type);
}

std::string to_string(const Tensor& tensor) {
  return tensor ? format("{}{}", tensor.type(), tensor.shape()) : "no tensor";
}

}  // namespace brink
