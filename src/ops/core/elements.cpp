#include "ops/core/elements.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "base/errors.h"

namespace brink::ops {
namespace {

template <size_t kBytes>
void copy_spaced(const std::byte* source, int64_t stride, std::byte* target, int64_t count) {
  constexpr auto kStep = static_cast<int64_t>(kBytes);
  for (int64_t i = 0; i < count; ++i) std::memcpy(target + i * kStep, source + i * stride * kStep, kBytes);
}

void copy_spaced(size_t bytes, const std::byte* source, int64_t stride, std::byte* target, int64_t count) {
  if (stride == 1) {
    std::memcpy(target, source, count * bytes);
  } else if (bytes == 1) {
    copy_spaced<1>(source, stride, target, count);
  } else if (bytes == 2) {
    copy_spaced<2>(source, stride, target, count);
  } else if (bytes == 4) {
    copy_spaced<4>(source, stride, target, count);
  } else {
    copy_spaced<8>(source, stride, target, count);
  }
}

int64_t largest_signed(ElementType type) { return INT64_MAX >> (64 - 8 * size_of(type)); }

}  // namespace

Lines::Lines(const Ints& shape, size_t axis)
    : outer(product(std::span(shape).first(axis))),
      length(shape.at(axis)),
      inner(product(std::span(shape).subspan(axis + 1))) {}

int64_t checked_index(int64_t index, int64_t size) {
  if (index < -size || index >= size) throw InvalidModel("index {} is outside an axis of size {}", index, size);
  return index < 0 ? index + size : index;
}

Ints broadcast_strides(const Ints& shape, const Ints& target) {
  if (shape.size() > target.size()) throw InvalidModel("the shape {} does not broadcast to {}", shape, target);
  const Ints dense = row_major_strides(shape);
  const size_t lead = target.size() - shape.size();
  Ints strides(target.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    if (shape[axis] != target[lead + axis]) throw InvalidModel("the shape {} does not broadcast to {}", shape, target);
    strides[lead + axis] = dense[axis];
  }
  return strides;
}

int64_t offset_of(std::span<const int64_t> index, std::span<const int64_t> strides) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
  return offset;
}

// Merges the axes that can be walked as one, which makes rows long.
ElementReader::ElementReader(Tensor source, const Ints& shape, const Ints& strides, int64_t offset)
    : source_(std::move(source)), shape_{1}, strides_{0}, row_offset_(offset) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    if (shape_.back() == 1 || strides_.back() == checked_multiply(strides[axis], shape[axis])) {
      shape_.back() = checked_multiply(shape_.back(), shape[axis]);
      strides_.back() = strides[axis];
    } else {
      shape_.push_back(shape[axis]);
      strides_.push_back(strides[axis]);
    }
  }
  index_.resize(shape_.size());
}

ElementReader::ElementReader(const Tensor& source, const Ints& shape)
    : ElementReader(source, shape, broadcast_strides(source.shape(), shape)) {}

void ElementReader::copy(std::byte* target, int64_t count) {
  const auto bytes = static_cast<int64_t>(size_of(source_.type()));
  int64_t& column = index_.back();
  while (count > 0) {
    const int64_t run = std::min(count, shape_.back() - column);
    copy_spaced(bytes, source_.data() + (row_offset_ + column * strides_.back()) * bytes, strides_.back(), target, run);
    target += run * bytes;
    count -= run;
    column += run;
    if (column == shape_.back()) next_row();
  }
}

void ElementReader::next_row() {
  index_.back() = 0;
  for (size_t axis = shape_.size() - 1; axis-- > 0;) {
    row_offset_ += strides_[axis];
    if (++index_[axis] < shape_[axis]) return;
    row_offset_ -= strides_[axis] * shape_[axis];
    index_[axis] = 0;
  }
}

void ElementReader::convert(ElementType type, std::byte* target, int64_t count) {
  alignas(double) std::array<std::byte, kBlockElements * sizeof(double)> block;
  for (int64_t first = 0; first < count; first += kBlockElements) {
    const int64_t length = std::min(kBlockElements, count - first);
    copy(block.data(), length);
    convert_elements(source_.type(), block.data(), type, target + first * size_of(type), length);
  }
}

Tensor strided_copy(const Tensor& x, const Ints& shape, const Ints& strides, int64_t offset) {
  Tensor y(x.type(), shape);
  ElementReader(x, shape, strides, offset).copy(y.data(), y.size());
  return y;
}

Tensor broadcast_to(const Tensor& x, const Ints& shape) {
  return x.shape() == shape ? x : strided_copy(x, shape, broadcast_strides(x.shape(), shape));
}

Tensor transposed(const Tensor& x, const Ints& permutation) {
  return strided_copy(x, permuted(x.shape(), permutation), permuted(row_major_strides(x.shape()), permutation));
}

Tensor take_along(const Tensor& x, size_t axis, const Ints& indices, const Tensor& filler) {
  Ints shape = x.shape();
  shape[axis] = std::ssize(indices);
  Tensor y(x.type(), std::move(shape));
  if (y.size() == 0) return y;
  const Lines lines(x.shape(), axis);
  const size_t bytes = size_of(x.type());
  const size_t slice_bytes = lines.inner * bytes;
  std::byte* target = y.data();
  for (int64_t outer = 0; outer < lines.outer; ++outer) {
    for (const int64_t index : indices) {
      if (index >= 0) {
        std::memcpy(target, x.data() + (outer * lines.length + index) * slice_bytes, slice_bytes);
      } else if (filler) {
        copy_spaced(bytes, filler.data(), 0, target, lines.inner);
      }
      target += slice_bytes;
    }
  }
  return y;
}

void copy_elements(const Tensor& source, int64_t from, Tensor& target, int64_t to, int64_t count) {
  const size_t bytes = size_of(source.type());
  std::memcpy(target.data() + to * bytes, source.data() + from * bytes, count * bytes);
}

bool is_unsigned(ElementType type) {
  using enum ElementType;
  return type == u8 || type == u16 || type == u32 || type == u64 || type == boolean;
}

Tensor lowest_value(ElementType type) {
  if (is_float(type)) return filled(type, {}, -HUGE_VAL);
  return from_integers(type, {}, Ints{is_unsigned(type) ? 0 : -largest_signed(type) - 1});
}

Tensor highest_value(ElementType type) {
  if (is_float(type)) return filled(type, {}, HUGE_VAL);
  return from_integers(type, {}, Ints{is_unsigned(type) ? -1 : largest_signed(type)});
}

Ints order_keys(const Tensor& tensor) {
  if (!is_float(tensor.type())) {
    Ints keys = to_integers(tensor);
    if (tensor.type() == ElementType::u64) {
      for (int64_t& key : keys) key ^= INT64_MIN;
    }
    return keys;
  }
  Ints keys;
  keys.reserve(tensor.size());
  for (const double value : to_reals(tensor)) {
    const auto magnitude = std::bit_cast<int64_t>(std::abs(value));
    keys.push_back(std::isnan(value) ? INT64_MAX : value < 0 ? -magnitude : magnitude);
  }
  return keys;
}

}  // namespace brink::ops
