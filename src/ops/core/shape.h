#pragma once

#include <initializer_list>

#include "ops/core/dim.h"

namespace brink {

/// The sizes of a tensor's axes. Even their number may be unknown until the model's inputs are.
class Shape {
 public:
  /// A scalar's shape.
  Shape() = default;
  Shape(const Dims& dims) : dims_(dims) {}                 // NOLINT(google-explicit-constructor)
  Shape(Dims&& dims) : dims_(std::move(dims)) {}           // NOLINT(google-explicit-constructor)
  Shape(std::initializer_list<Dim> dims) : dims_(dims) {}  // NOLINT(google-explicit-constructor)
  // NOLINTNEXTLINE(google-explicit-constructor)
  Shape(const std::vector<int64_t>& sizes) : dims_(sizes.begin(), sizes.end()) {}
  Shape(const Ints& sizes) : dims_(sizes.begin(), sizes.end()) {}  // NOLINT(google-explicit-constructor)
  static Shape unranked();
  /// `rank` new unknown sizes.
  static Shape unknown(size_t rank);

  bool is_ranked() const { return ranked_; }
  /// Ranked, with every size known.
  bool is_static() const;

  // These throw Unsupported for an unranked shape, and operator[] throws InvalidModel past the rank.
  const Dims& dims() const {
    if (!ranked_) refuse_unranked();
    return dims_;
  }
  size_t rank() const { return dims().size(); }
  const Dim& operator[](size_t axis) const {
    if (axis >= rank()) refuse_axis(axis);
    return dims_[axis];
  }
  Dim element_count() const;
  /// Throws Unsupported unless the shape is static.
  Ints sizes() const;

  /// Whether the two are provably equal.
  friend bool operator==(const Shape& a, const Shape& b) { return a.ranked_ && b.ranked_ && a.dims_ == b.dims_; }

 private:
  [[noreturn]] static void refuse_unranked();
  [[noreturn]] void refuse_axis(size_t axis) const;

  Dims dims_;
  bool ranked_ = true;
};

/// "[1,3,H,W]", or "[...]" if unranked.
std::string to_string(const Shape& shape);
/// Whether some tensor could have both shapes.
bool compatible(const Shape& a, const Shape& b);
/// NumPy's broadcasting. Throws InvalidModel if the shapes cannot fit.
Shape broadcast(const Shape& a, const Shape& b);

/// An axis as a model names it. A negative one counts from the end, so it can be read only against a rank.
class Axis {
 public:
  Axis(int64_t index = 0) : index_(index) {}  // NOLINT(google-explicit-constructor)

  /// Throws InvalidModel if there is no such axis.
  size_t in(size_t rank) const;
  /// As the model gave it, for writing it back.
  int64_t as_written() const { return index_; }
  bool operator==(const Axis&) const = default;

 private:
  int64_t index_;
};

}  // namespace brink
