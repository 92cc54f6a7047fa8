#include "execute/output_buffer.h"

#include <algorithm>
#include <utility>

#include "base/limits.h"
#include "base/pages.h"

namespace brink {
namespace {

/// A block of kMappedBytes takes memory only where it is written, and leaves no hole in the heap when it is outgrown.
int64_t with_room(ElementType type, int64_t count) {
  const auto mapped = static_cast<int64_t>(kMappedBytes / size_of(type));
  return std::max(count + count / 4, count < mapped / 16 ? 0 : mapped);
}

}  // namespace

OutputBuffer::OutputBuffer(ElementType type, const Ints& shape) {
  current_.fit(type, shape);
  spare_.fit(type, shape);
}

bool OutputBuffer::Side::is_free() const {
  // use_count() alone orders nothing. Dropping a copy does: it puts our writes after the reads of the last holder.
  const std::shared_ptr<const void> copy = block.owner();  // NOLINT(performance-unnecessary-copy-initialization)
  return copy.use_count() == (tensor.owner() == copy ? 3 : 2);
}

void OutputBuffer::Side::fit(ElementType type, std::span<const int64_t> shape) {
  const int64_t count = product(shape);
  const bool was_used = static_cast<bool>(block);
  const bool can_reuse = is_free() && block.type() == type;
  if (!can_reuse || count > block.size()) {
    // What has grown once will grow again, as a decoder's cache does at each token.
    const bool has_room = can_reuse && was_used && count < limits::kTensorBytes / 16;
    release(tensor);
    release(block);
    block = Tensor(type, {has_room ? with_room(type, count) : count});
  } else if (tensor && std::ranges::equal(shape, tensor.shape())) {
    return;
  }
  wrap_again(tensor, block, shape);
}

Tensor& OutputBuffer::acquire(ElementType type, std::span<const int64_t> shape) {
  // Both come at once, so that the second inference allocates nothing.
  if (!spare_.block) spare_.fit(type, shape);
  if (current_.block && !current_.is_free()) std::swap(current_, spare_);
  current_.fit(type, shape);
  return current_.tensor;
}

Tensor& OutputBuffer::copy_of(const Tensor& source) {
  Tensor& target = acquire(source.type(), source.shape());
  std::copy_n(source.data(), source.size_bytes(), target.data());
  return target;
}

void wrap_again(Tensor& tensor, const Tensor& block, std::span<const int64_t> shape) {
  release(tensor);
  // The tensor is not const, and is assigned anew at once.
  std::vector<int64_t> sizes = std::move(const_cast<std::vector<int64_t>&>(tensor.shape()));
  sizes.assign(shape.begin(), shape.end());
  tensor = Tensor::wrap(block.type(), std::move(sizes), block.data(), block.owner());
}

void release(Tensor& tensor) {
  const Tensor none;
  tensor = none;
}

}  // namespace brink
