#include "base/integers.h"

#include <numeric>

#include "base/errors.h"

namespace brink {

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) throw InvalidModel("the size {} + {} overflows 64 bits", a, b);
  return sum;
}

int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) throw InvalidModel("the size {} * {} overflows 64 bits", a, b);
  return result;
}

int64_t product(std::span<const int64_t> sizes) {
  int64_t result = 1;
  for (const int64_t size : sizes) result = checked_multiply(result, size);
  return result;
}

Ints row_major_strides(std::span<const int64_t> shape) {
  Ints strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = checked_multiply(strides[axis], shape[axis]);
  return strides;
}

bool advance(std::span<int64_t> index, std::span<const int64_t> shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

bool is_permutation(std::span<const int64_t> order) {
  AxisFlags seen(order.size());
  for (const int64_t axis : order) {
    if (axis < 0 || axis >= std::ssize(order) || seen[axis]) return false;
    seen[axis] = true;
  }
  return true;
}

bool is_identity_permutation(std::span<const int64_t> order) {
  for (int64_t axis = 0; axis < std::ssize(order); ++axis) {
    if (order[axis] != axis) return false;
  }
  return true;
}

Ints inverse_permutation(std::span<const int64_t> order) {
  Ints inverse(order.size());
  for (int64_t axis = 0; axis < std::ssize(order); ++axis) inverse[order[axis]] = axis;
  return inverse;
}

Ints first_integers(size_t count) {
  Ints integers(count);
  std::iota(integers.begin(), integers.end(), 0);
  return integers;
}

}  // namespace brink
