#pragma once

#include "program/fact_table.h"

// Which quantised operators the integer kernels take. With open sizes the answer is yes unless no size could suit.
namespace brink::cpu {

/// Whether the node is an ops::Quantized that one of them runs.
bool has_integer_kernel(FactTable facts, const Node& node);
/// The same, for a convolution or a matrix product.
bool is_integer_product(FactTable facts, const Node& node);
/// Whether the integer kernel for pictures can do this Resize of the node's inputs.
bool resizes_picture(FactTable facts, const Node& node, const Op& resize);

}  // namespace brink::cpu
