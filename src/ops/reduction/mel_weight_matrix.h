#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// ONNX's: (bands, DFT length, sample rate, lowest Hz, highest Hz) gives triangular filters, f32 [length / 2 + 1,
/// bands].
struct MelWeightMatrix {
  static constexpr std::string_view kName = "MelWeightMatrix";

  ElementTypes element_types(const Inputs& in) const;
  static bool is_size_input(size_t) { return true; }
  Shapes shapes(const Inputs& in) const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const MelWeightMatrix&) const = default;
};

}  // namespace brink::ops
