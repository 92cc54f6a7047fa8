#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// How a channel index divides: ONNX's DCR, which is also TensorFlow's order, and CRD, which is PyTorch's.
enum class BlockOrder : std::uint8_t { blocks_first, depth_first };

/// [N, C * block², H, W] to [N, C, H * block, W * block].
struct DepthToSpace {
  static constexpr std::string_view kName = "DepthToSpace";
  int64_t block = 1;
  BlockOrder order = BlockOrder::blocks_first;

  Shapes shapes(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  static QuantizationRole quantization_role() { return {QuantizationRole::Kind::selection}; }
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const DepthToSpace&) const = default;
};

/// The inverse of DepthToSpace.
struct SpaceToDepth {
  static constexpr std::string_view kName = "SpaceToDepth";
  int64_t block = 1;
  BlockOrder order = BlockOrder::blocks_first;

  Shapes shapes(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  static QuantizationRole quantization_role() { return {QuantizationRole::Kind::selection}; }
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const SpaceToDepth&) const = default;
};

}  // namespace brink::ops
