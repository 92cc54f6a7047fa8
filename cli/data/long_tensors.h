#pragma once

#include <functional>
#include <optional>

#include "base/integers.h"
#include "brink/tensor.h"

// Tensors that may be too long for memory, and are read a part at a time.
namespace brink::cli {

/// A part has about this many bytes.
inline constexpr int64_t kPartBytes = 1 << 20;

/// A copy of the frames from `first` on, as many of `count` as there are.
Tensor frames_of(const Tensor& tensor, size_t axis, int64_t first, int64_t count);

struct LongInput {
  ElementType type = ElementType::f32;
  Ints shape;
  std::function<Tensor()> whole;
  /// The frames must all be there.
  std::function<Tensor(size_t axis, int64_t first, int64_t count)> frames;

  static LongInput of(const Tensor& tensor);
  explicit operator bool() const { return whole != nullptr; }
};

struct LongOutput {
  ElementType type = ElementType::f32;
  Ints shape;
  /// A run of the elements in row-major order, as a list.
  std::function<Tensor(int64_t first, int64_t count)> elements;
  /// Where time runs, if that is known.
  std::optional<size_t> time_axis = {};
  /// Whether axis 0 counts the steps of a model with state.
  bool has_steps = false;

  static LongOutput of(const Tensor& tensor);
  static std::vector<LongOutput> of(std::span<const Tensor> tensors);
  Tensor whole() const { return elements(0, product(shape)).reshaped(shape); }
  /// The elements from `first` on, as many as make a part.
  Tensor part_from(int64_t first) const;
  /// Hands over all the elements, in order.
  void for_each_part(const std::function<void(const Tensor&)>& take) const;
};

/// As in "f32[1,3]".
std::string type_text(ElementType type, const Ints& shape);

}  // namespace brink::cli
