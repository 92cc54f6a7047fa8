#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// (x, length?): the discrete Fourier transform along one axis, as in ONNX. The last axis of x holds a real number, or
/// a real and an imaginary part. The signal is cut or padded with zeros to `length`.
struct Dft {
  static constexpr std::string_view kName = "DFT";
  Axis axis = -2;
  bool inverse = false;
  /// The spectrum has only its first length / 2 + 1 bins, and the signal is real.
  bool one_sided = false;

  ElementTypes element_types(const Inputs& in) const;
  static bool is_size_input(size_t index) { return index > 0; }
  Shapes shapes(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  Dim flops(const Inputs& in, const Shapes& out) const;
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Dft&) const = default;
};

}  // namespace brink::ops
