#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "brink/element_type.h"

namespace brink {

/// The size of one axis, as far as it is known before the model runs.
struct Dimension {
  std::optional<std::int64_t> size = {};
  /// Where there is no size: the model's name for it or a formula, as "batch" or "T/4", or else "?".
  std::string symbol = {};
};

/// What the integers of a quantised tensor stand for: scale * (integer - zero_point).
struct TensorQuantization {
  float scale = 1;
  std::int64_t zero_point = 0;
};

/// An input, output or state of a model.
struct TensorInfo {
  std::string name;
  ElementType type = ElementType::f32;
  /// Nothing if even the rank is unknown.
  std::optional<std::vector<Dimension>> shape = {};
  /// Only for integers that the model gives one scale.
  std::optional<TensorQuantization> quantization = {};

  /// The shape, if every size is known.
  std::optional<std::vector<std::int64_t>> static_shape() const;
};

/// The size, or else the symbol.
std::string to_string(const Dimension& dimension);
/// The type and shape, as in "f32[batch,3,224,224]", or "f32[...]" if the rank is unknown.
std::string to_string(const TensorInfo& info);

}  // namespace brink
