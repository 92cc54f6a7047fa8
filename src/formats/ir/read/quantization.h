#pragma once

#include "formats/ir/read/node_reader.h"

// IR spells quantisation with FakeQuantize, and with arithmetic on converted integers. Where that amounts to
// QuantizeLinear and DequantizeLinear it is read as those, so that devices can compute in integers.
namespace brink::formats::ir {

ValueId fake_quantize(NodeReader& n);
/// For a Convert: the integers of that type which x merely is in float. None if there are no such integers.
ValueId integers_behind(const Builder& b, ValueId x, ElementType type);
/// For a Multiply of a quantised model that is (Convert(integers) - zero points) * scales; none for any other.
ValueId as_dequantization(NodeReader& n);

}  // namespace brink::formats::ir
