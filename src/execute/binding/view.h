#pragma once

#include <optional>

#include "base/integers.h"
#include "brink/element_type.h"

namespace brink {

/// A place in one of a binding's buffers, whose addresses are known only when it runs.
struct Address {
  std::int32_t buffer = -1;
  int64_t bytes = 0;

  explicit operator bool() const { return buffer >= 0; }
  bool operator==(const Address&) const = default;
};

/// The axes of a tensor from the outermost in memory to the innermost.
using Order = Ints;

inline Order row_major(size_t rank) { return first_integers(rank); }
/// For [N, C, spatial...]: N, spatial..., C.
Order channels_last(size_t rank);
Order with_innermost(Order order, size_t axis);
Order with_outermost(Order order, size_t axis);

/// Moves the items that pass the test to the front, and returns the first of the rest. std::stable_partition allocates.
template <class List, class Test>
auto* move_to_front(List& items, const Test& test) {
  auto* rest = items.begin();
  for (auto* item = items.begin(); item != items.end(); ++item) {
    if (test(*item)) std::rotate(rest++, item, item + 1);
  }
  return rest;
}

/// What a kernel needs of a tensor's place.
enum class Packing : std::uint8_t {
  any,
  /// The innermost axis of the order has a stride of 1.
  rows,
  dense,
};

/// Where a tensor's elements lie. Transposing, slicing and broadcasting change only the view, and move nothing.
struct View {
  Address address;
  ElementType type = ElementType::f32;
  Ints shape;
  /// In elements. They may be zero or negative.
  Ints strides;

  static View dense(Address address, ElementType type, Ints shape, const Order& order);

  size_t rank() const { return shape.size(); }
  int64_t size() const { return product(shape); }
  /// By falling stride, with axes of one element outermost and repeated axes next.
  Order order() const;
  bool is_dense(const Order& order) const;
  bool has_unit_stride(size_t axis) const { return shape[axis] == 1 || strides[axis] == 1; }
  /// Whether the two put every element in the same place.
  bool coincides_with(const View& other) const;

  /// The address `elements` further on.
  Address at(int64_t elements) const {
    return {address.buffer, address.bytes + elements * static_cast<int64_t>(size_of(type))};
  }
  View transposed(const Ints& permutation) const;
  View sliced(size_t axis, int64_t start, int64_t count, int64_t step = 1) const;
  View broadcast_to(const Ints& target) const;
  /// Nothing if the elements would have to move.
  std::optional<View> reshaped(const Ints& target) const;
  /// An order for a copy in the shape `target` that keeps as much as it can of this view's order.
  Order order_after_reshape(const Ints& target) const;
};

}  // namespace brink
