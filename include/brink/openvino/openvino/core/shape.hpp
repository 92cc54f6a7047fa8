#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

#include "openvino/core/namespaces.hpp"

// NOLINTBEGIN(google-explicit-constructor): OpenVINO's conversions are implicit.
namespace ov {

class Shape : public std::vector<std::size_t> {
 public:
  using vector::vector;
  Shape() = default;
  Shape(const std::vector<std::size_t>& sizes) : vector(sizes) {}

  /// A negative axis counts from the end.
  std::size_t& operator[](std::ptrdiff_t axis) { return begin()[axis < 0 ? axis + (end() - begin()) : axis]; }
  const std::size_t& operator[](std::ptrdiff_t axis) const { return const_cast<Shape&>(*this)[axis]; }
  std::string to_string() const;
};

std::size_t shape_size(const std::vector<std::size_t>& shape);

/// From `least` to `most`, with both.
class Interval {
 public:
  Interval(std::int64_t least, std::int64_t most) : least_(least), most_(most) {}
  Interval(std::int64_t value) : Interval(value, value) {}
  bool contains(const Interval& other) const { return least_ <= other.least_ && other.most_ <= most_; }

 private:
  std::int64_t least_;
  std::int64_t most_;
};

/// A size, or an open one. Bounds leave it open, and are not enforced.
class Dimension {
 public:
  using value_type = std::int64_t;

  Dimension(value_type size = -1) : size_(size < 0 ? -1 : size) {}
  Dimension(value_type least, value_type most) : Dimension(least == most ? least : -1) {}
  static Dimension dynamic() { return {}; }

  bool is_static() const { return size_ >= 0; }
  bool is_dynamic() const { return size_ < 0; }
  /// Throws if it is open.
  value_type get_length() const;
  value_type get_min_length() const { return is_static() ? size_ : 0; }
  value_type get_max_length() const { return size_; }
  Interval get_interval() const { return {get_min_length(), is_static() ? size_ : INT64_MAX}; }
  bool compatible(const Dimension& other) const { return is_dynamic() || other.is_dynamic() || *this == other; }
  std::string to_string() const { return is_static() ? std::to_string(size_) : "?"; }

  friend bool operator==(const Dimension& a, const Dimension& b) { return a.size_ == b.size_; }
  friend bool operator!=(const Dimension& a, const Dimension& b) { return a.size_ != b.size_; }

 private:
  value_type size_;
};

using Rank = Dimension;

class PartialShape {
 public:
  PartialShape() = default;
  PartialShape(std::initializer_list<Dimension> sizes) : sizes_(sizes) {}
  PartialShape(std::vector<Dimension> sizes) : sizes_(std::move(sizes)) {}
  PartialShape(const std::vector<Dimension::value_type>& sizes) : sizes_(sizes.begin(), sizes.end()) {}
  PartialShape(const Shape& sizes) : sizes_(sizes.begin(), sizes.end()) {}
  static PartialShape dynamic(Rank rank = {});

  Rank rank() const { return has_rank_ ? Rank(static_cast<Rank::value_type>(size())) : Rank(); }
  bool is_static() const;
  bool is_dynamic() const { return !is_static(); }
  bool compatible(const PartialShape& other) const;
  /// These throw if a size is open.
  Shape to_shape() const;
  Shape get_shape() const { return to_shape(); }
  /// An open size is 0 in the first, and the largest size_t in the second.
  Shape get_min_shape() const;
  Shape get_max_shape() const;
  std::string to_string() const;

  std::size_t size() const { return sizes_.size(); }
  /// A negative axis counts from the end.
  Dimension& operator[](std::ptrdiff_t axis);
  const Dimension& operator[](std::ptrdiff_t axis) const { return const_cast<PartialShape&>(*this)[axis]; }
  auto begin() { return sizes_.begin(); }
  auto end() { return sizes_.end(); }
  auto begin() const { return sizes_.begin(); }
  auto end() const { return sizes_.end(); }
  void push_back(const Dimension& size) {
    sizes_.push_back(size);
    has_rank_ = true;
  }

  bool operator==(const PartialShape& other) const { return has_rank_ == other.has_rank_ && sizes_ == other.sizes_; }
  bool operator!=(const PartialShape& other) const { return !(*this == other); }

 private:
  std::vector<Dimension> sizes_;
  bool has_rank_ = true;
};

std::ostream& operator<<(std::ostream& out, const Shape& shape);
std::ostream& operator<<(std::ostream& out, const Dimension& size);
std::ostream& operator<<(std::ostream& out, const PartialShape& shape);

}  // namespace ov
// NOLINTEND(google-explicit-constructor)
