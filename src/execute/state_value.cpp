#include "execute/state_value.h"

#include <algorithm>

#include "base/limits.h"
#include "base/pages.h"
#include "execute/output_buffer.h"

namespace brink {
namespace {

int64_t positions_in(const Tensor& block, int64_t position_size) {
  return position_size > 0 ? block.size() / position_size : 0;
}

}  // namespace

int64_t StateValue::position_size() const {
  const std::span<const int64_t> shape = value_.shape();
  return shape.empty() ? 1 : product(shape.first(axis_)) * product(shape.subspan(axis_ + 1));
}

void StateValue::copy_to(std::byte* target, int64_t capacity) const {
  if (value_.size() == 0) return;
  const int64_t rows = product(std::span(value_.shape()).first(axis_));
  const int64_t step = position_size() / rows * static_cast<int64_t>(size_of(value_.type()));
  for (int64_t row = 0; row < rows; ++row)
    std::copy_n(memory().data() + row * capacity_ * step, length() * step, target + row * capacity * step);
}

Tensor StateValue::copy() const {
  Tensor result(value_.type(), value_.shape());
  copy_to(result.data(), length());
  return result;
}

const Tensor& StateValue::dense() {
  if (!shared_ || capacity_ != length()) share(copy());
  release(next_);
  release(block_);
  return value_;
}

void StateValue::share(const Tensor& value) {
  shared_ = value;
  value_ = value;
  capacity_ = length();
}

void StateValue::move_into(Tensor block, const StateValue& source) {
  const int64_t capacity = positions_in(block, source.position_size());
  source.copy_to(block.data(), capacity);
  value_ = Tensor::wrap(block.type(), source.value_.shape(), block.data(), block.owner());
  capacity_ = capacity;
  block_ = std::move(block);
  release(shared_);
  release(next_);
}

void StateValue::assign(const StateValue& other) {
  if (other.shared_) {
    share(other.value_);
    shared_ = other.shared_;
    capacity_ = other.capacity_;
  } else {
    const bool has_room = block_ && block_.size() >= other.value_.size();
    move_into(has_room ? block_ : Tensor(other.block_.type(), other.block_.shape()), other);
  }
}

void StateValue::clear(const Ints& shape) {
  share(Tensor(value_.type(), shape));
  if (block_) move_into(block_, *this);
}

void StateValue::truncate(int64_t length) {
  Ints shape = value_.shape();
  shape[axis_] = length;
  wrap_again(value_, memory(), shape);
}

void StateValue::drop() {
  release(value_);
  release(shared_);
}

const Tensor& StateValue::make_room(const Ints& shape, int64_t most) {
  const int64_t needed = shape[axis_];
  const int64_t position = position_size();
  if (shared_ && block_ && needed <= positions_in(block_, position)) {
    move_into(block_, *this);
  } else if (shared_ || needed > capacity_) {
    // Doubling keeps all the moves together within the cost of the appends. A block of kMappedBytes or more takes
    // memory only for the pages that are written.
    const int64_t bytes = std::max<int64_t>(position * static_cast<int64_t>(size_of(value_.type())), 1);
    const int64_t wanted = std::max(2 * needed, ceil_div(static_cast<int64_t>(kMappedBytes), bytes));
    const int64_t capacity = std::max(needed, std::min({wanted, most, limits::kTensorBytes / bytes}));
    move_into(Tensor(value_.type(), {checked_multiply(capacity, position)}), *this);
  }
  wrap_again(next_, block_, shape);
  return next_;
}

void StateValue::advance(const Tensor& next) {
  if (&next == &next_) {
    value_ = next_;
  } else if (&next != &value_) {
    share(next);
  }
}

}  // namespace brink
