#pragma once

#include "base/integers.h"
#include "brink/tensor.h"

namespace brink {

/// The elements of one state. They lie row-major, but as if one axis had capacity() positions, so that more can be
/// appended along it without moving any. They are either in a tensor that is shared, and never written, or in a block
/// of the state's own.
class StateValue {
 public:
  StateValue(const Tensor& value, size_t axis) : axis_(axis) { share(value); }

  /// Always the same object, with the value's type and shape. Its elements are right only if there is no spare room.
  const Tensor& tensor() const { return value_; }
  int64_t length() const { return value_.rank() == 0 ? 1 : value_.shape()[axis_]; }
  int64_t capacity() const { return capacity_; }
  std::byte* data() { return shared_ ? shared_.data() : block_.data(); }

  /// A dense copy.
  Tensor copy() const;
  /// tensor(), once it is dense and will never be written. The own block is given up.
  const Tensor& dense();

  void share(const Tensor& value);
  /// `other` has the same type and axis.
  void assign(const StateValue& other);
  /// Takes a shape whose length is 0.
  void clear(const Ints& shape);
  void truncate(int64_t length);
  /// For as long as a device holds the state.
  void drop();

  /// Gets ready for a next value of `shape` to be made in place, and returns the tensor that stands for it. If the
  /// elements have to move, the block that they get has spare room for up to `most` positions in all.
  const Tensor& make_room(const Ints& shape, int64_t most);
  /// Moves on to what make_room() returned, to tensor() itself, or to a dense tensor, which is then shared.
  void advance(const Tensor& next);

 private:
  const Tensor& memory() const { return shared_ ? shared_ : block_; }
  /// The elements at one position along the axis.
  int64_t position_size() const;
  void copy_to(std::byte* target, int64_t capacity) const;
  /// Makes `block`, which is not the memory of `source`, the own one, holding the elements of `source`.
  void move_into(Tensor block, const StateValue& source);

  size_t axis_;
  Tensor value_;
  Tensor next_;
  Tensor shared_;
  /// A list. It is kept while a tensor is shared, for the next append.
  Tensor block_;
  int64_t capacity_ = 0;
};

}  // namespace brink
