#pragma once

#include <cstdint>
#include <span>

#include "base/small_vector.h"

namespace brink {

using std::int64_t;
using std::size_t;

/// Concrete sizes, strides, axes or coordinates.
using Ints = SmallVector<int64_t, 6>;
/// One for each axis.
using AxisFlags = SmallVector<bool, 8>;

/// Throw InvalidModel on overflow: sizes come from files.
int64_t checked_add(int64_t a, int64_t b);
int64_t checked_multiply(int64_t a, int64_t b);
int64_t product(std::span<const int64_t> sizes);

/// Strides in elements of a dense row-major array.
Ints row_major_strides(std::span<const int64_t> shape);
/// Moves `index` to the next position in row-major order; false once it wraps around to the first.
bool advance(std::span<int64_t> index, std::span<const int64_t> shape);

bool is_permutation(std::span<const int64_t> order);
bool is_identity_permutation(std::span<const int64_t> order);
Ints inverse_permutation(std::span<const int64_t> order);
/// 0, 1, ..., count - 1.
Ints first_integers(size_t count);

/// result[i] = items[order[i]], as Transpose moves axes.
template <class List>
List permuted(const List& items, std::span<const int64_t> order) {
  List result;
  result.reserve(order.size());
  for (const int64_t from : order) result.push_back(items[static_cast<size_t>(from)]);
  return result;
}

constexpr int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); }
constexpr int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0 && (a < 0) == (b < 0) ? 1 : 0); }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

}  // namespace brink
