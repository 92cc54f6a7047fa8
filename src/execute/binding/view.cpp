#include "execute/binding/view.h"

#include <algorithm>
#include <cstdlib>

namespace brink {
namespace {

Ints long_axes(const Ints& shape) {
  Ints axes = first_integers(shape.size());
  erase_if(axes, [&](int64_t axis) { return shape[axis] == 1; });
  return axes;
}

/// Axes of two shapes of one size that hold the same elements. Axes of one element are in no group.
struct Group {
  Ints from;
  Ints to;
};

SmallVector<Group, 4> matching_axes(const Ints& from, const Ints& to) {
  const Ints from_axes = long_axes(from);
  const Ints to_axes = long_axes(to);
  SmallVector<Group, 4> groups;
  int64_t from_size = 1;
  int64_t to_size = 1;
  for (size_t f = 0, t = 0; f < from_axes.size() || t < to_axes.size();) {
    if (from_size == to_size) groups.emplace_back();
    if (from_size <= to_size) {
      groups.back().from.push_back(from_axes.at(f));
      from_size *= from[from_axes[f++]];
    } else {
      groups.back().to.push_back(to_axes.at(t));
      to_size *= to[to_axes[t++]];
    }
  }
  return groups;
}

Order by_falling_key(const Ints& keys) {
  // By insertion: there are few, mostly in order, and equal keys must stay so.
  Order order(keys.size());
  for (size_t axis = 0; axis < keys.size(); ++axis) {
    size_t place = axis;
    for (; place > 0 && keys[order[place - 1]] < keys[axis]; --place) order[place] = order[place - 1];
    order[place] = static_cast<int64_t>(axis);
  }
  return order;
}

}  // namespace

Order channels_last(size_t rank) { return rank < 3 ? row_major(rank) : with_innermost(row_major(rank), 1); }

Order with_innermost(Order order, size_t axis) {
  erase(order, static_cast<int64_t>(axis));
  order.push_back(static_cast<int64_t>(axis));
  return order;
}

Order with_outermost(Order order, size_t axis) {
  erase(order, static_cast<int64_t>(axis));
  order.insert(order.begin(), static_cast<int64_t>(axis));
  return order;
}

View View::dense(Address address, ElementType type, Ints shape, const Order& order) {
  View view{address, type, std::move(shape), Ints(order.size())};
  int64_t stride = 1;
  for (size_t i = order.size(); i-- > 0;) {
    view.strides[order[i]] = stride;
    if (i > 0) stride = checked_multiply(stride, view.shape[order[i]]);
  }
  return view;
}

Order View::order() const {
  Ints keys(rank());
  for (size_t axis = 0; axis < rank(); ++axis)
    keys[axis] = shape[axis] == 1 ? INT64_MAX : strides[axis] == 0 ? INT64_MAX - 1 : std::abs(strides[axis]);
  return by_falling_key(keys);
}

bool View::is_dense(const Order& order) const {
  int64_t stride = 1;
  for (size_t i = order.size(); i-- > 0; stride *= shape[order[i]]) {
    if (shape[order[i]] != 1 && strides[order[i]] != stride) return false;
  }
  return true;
}

bool View::coincides_with(const View& other) const {
  if (address != other.address || shape != other.shape) return false;
  for (size_t axis = 0; axis < rank(); ++axis) {
    if (shape[axis] != 1 && strides[axis] != other.strides[axis]) return false;
  }
  return true;
}

View View::transposed(const Ints& permutation) const {
  return {address, type, permuted(shape, permutation), permuted(strides, permutation)};
}

View View::sliced(size_t axis, int64_t start, int64_t count, int64_t step) const {
  View view = *this;
  view.address = at(start * strides[axis]);
  view.shape[axis] = count;
  if (count > 1) view.strides[axis] *= step;
  return view;
}

View View::broadcast_to(const Ints& target) const {
  View view{address, type, target, Ints(target.size())};
  for (size_t axis = 0; axis < rank(); ++axis)
    view.strides[target.size() - rank() + axis] = shape[axis] == 1 ? 0 : strides[axis];
  return view;
}

std::optional<View> View::reshaped(const Ints& target) const {
  View view{address, type, target, Ints(target.size())};
  if (size() == 0) return view;
  for (const Group& group : matching_axes(shape, target)) {
    for (size_t i = 1; i < group.from.size(); ++i) {
      if (strides[group.from[i - 1]] != strides[group.from[i]] * shape[group.from[i]]) return std::nullopt;
    }
    int64_t stride = strides[group.from.back()];
    for (size_t i = group.to.size(); i-- > 0;) {
      view.strides[group.to[i]] = stride;
      stride *= target[group.to[i]];
    }
  }
  return view;
}

Order View::order_after_reshape(const Ints& target) const {
  Ints keys(target.size(), INT64_MAX);
  for (const Group& group : matching_axes(shape, target)) {
    int64_t smallest = INT64_MAX;
    for (const int64_t axis : group.from)
      smallest = strides[axis] == 0 ? smallest : std::min(smallest, std::abs(strides[axis]));
    for (const int64_t axis : group.to) keys[axis] = smallest;
  }
  return by_falling_key(keys);
}

}  // namespace brink
