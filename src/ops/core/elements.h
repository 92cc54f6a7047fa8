#pragma once

#include <algorithm>
#include <array>

#include "base/numbers.h"

// What reference evaluations share to walk, move and convert elements of any type. `Wide` is double for floats, and
// int64_t or uint64_t, whose arithmetic wraps, for integers.
namespace brink::ops {

/// A tensor seen as [outer, length, inner] around one axis: outer * inner lines, whose elements lie `inner` apart.
struct Lines {
  Lines(const Ints& shape, size_t axis);

  int64_t count() const { return outer * inner; }
  /// Where element `position` of a line is in the tensor.
  int64_t at(int64_t line, int64_t position) const { return (line / inner * length + position) * inner + line % inner; }

  int64_t outer;
  int64_t length;
  int64_t inner;
};

/// An index that counts from the end when negative, as one from the front. Throws InvalidModel if it is out of range.
int64_t checked_index(int64_t index, int64_t size);
/// The strides that read a tensor of `shape` as if it were broadcast to `target`.
Ints broadcast_strides(const Ints& shape, const Ints& target);
int64_t offset_of(std::span<const int64_t> index, std::span<const int64_t> strides);

/// Reads a strided view of a tensor in row-major order, a part at a time. The view must lie inside the tensor.
class ElementReader {
 public:
  ElementReader(Tensor source, const Ints& shape, const Ints& strides, int64_t offset = 0);
  /// `source`, broadcast to `shape`.
  ElementReader(const Tensor& source, const Ints& shape);

  /// Copies the next `count` elements as they are.
  void copy(std::byte* target, int64_t count);
  /// Converts the next elements.
  template <class Wide>
  void read(Wide* target, int64_t count) {
    convert(element_type_of<Wide>(), reinterpret_cast<std::byte*>(target), count);
  }

 private:
  void convert(ElementType type, std::byte* target, int64_t count);
  void next_row();

  Tensor source_;
  Ints shape_;
  Ints strides_;
  Ints index_;
  int64_t row_offset_;
};

/// A dense copy of a strided view.
Tensor strided_copy(const Tensor& x, const Ints& shape, const Ints& strides, int64_t offset = 0);
Tensor broadcast_to(const Tensor& x, const Ints& shape);
Tensor transposed(const Tensor& x, const Ints& permutation);
/// The slices of x at `indices` along an axis. An index of -1 takes `filler`, a single value of x's type, or zero.
Tensor take_along(const Tensor& x, size_t axis, const Ints& indices, const Tensor& filler = {});
/// Between tensors of one type.
void copy_elements(const Tensor& source, int64_t from, Tensor& target, int64_t to, int64_t count = 1);

/// Converts `count` elements, from element `first` on.
template <class Wide>
void load(const Tensor& tensor, int64_t first, Wide* values, int64_t count) {
  convert_elements(tensor.type(), tensor.data() + first * size_of(tensor.type()), element_type_of<Wide>(), values,
                   count);
}
template <class Wide>
void store(Tensor& tensor, int64_t first, const Wide* values, int64_t count) {
  convert_elements(element_type_of<Wide>(), values, tensor.type(), tensor.data() + first * size_of(tensor.type()),
                   count);
}

/// Elements at a time, so that no large tensor is ever widened whole.
inline constexpr int64_t kBlockElements = 512;

/// y = function(x), element by element.
template <class Wide, class Function>
void map_elements(const Tensor& x, Tensor& y, Function function) {
  std::array<Wide, kBlockElements> block;
  for (int64_t first = 0; first < y.size(); first += kBlockElements) {
    const int64_t count = std::min(kBlockElements, y.size() - first);
    load(x, first, block.data(), count);
    for (int64_t i = 0; i < count; ++i) block[i] = function(block[i]);
    store(y, first, block.data(), count);
  }
}

/// y = function(a, b), with both broadcast to y's shape.
template <class Wide, class Function>
void map_elements(const Tensor& a, const Tensor& b, Tensor& y, Function function) {
  ElementReader left_reader(a, y.shape());
  ElementReader right_reader(b, y.shape());
  std::array<Wide, kBlockElements> left;
  std::array<Wide, kBlockElements> right;
  for (int64_t first = 0; first < y.size(); first += kBlockElements) {
    const int64_t count = std::min(kBlockElements, y.size() - first);
    left_reader.read(left.data(), count);
    right_reader.read(right.data(), count);
    for (int64_t i = 0; i < count; ++i) left[i] = function(left[i], right[i]);
    store(y, first, left.data(), count);
  }
}

/// Lets `change` rewrite each line along an axis.
template <class Wide, class Change>
void map_lines(const Tensor& x, size_t axis, Tensor& y, Change change) {
  std::vector<Wide> all(x.size());
  load(x, 0, all.data(), x.size());
  const Lines lines(x.shape(), axis);
  std::vector<Wide> values(lines.length);
  for (int64_t line = 0; line < lines.count(); ++line) {
    Wide* first = &all[lines.at(line, 0)];
    for (int64_t i = 0; i < lines.length; ++i) values[i] = first[i * lines.inner];
    change(values);
    for (int64_t i = 0; i < lines.length; ++i) first[i * lines.inner] = values[i];
  }
  store(y, 0, all.data(), y.size());
}

template <class Wide>
void add_scaled(Wide factor, const Wide* x, int64_t x_step, Wide* y, int64_t y_step, int64_t count) {
  for (int64_t i = 0; i < count; ++i) y[i * y_step] += factor * x[i * x_step];
}

bool is_unsigned(ElementType type);
/// The ends of a type's range as scalars; infinite for floats.
Tensor lowest_value(ElementType type);
Tensor highest_value(ElementType type);
/// Integers that compare as the elements do, exactly for every type. NaN is the largest.
Ints order_keys(const Tensor& tensor);

}  // namespace brink::ops
