#pragma once

#include "base/integers.h"
#include "brink/tensor.h"
#include "brink/tensor_info.h"
#include "openvino/runtime/tensor.hpp"

// Between OpenVINO's types, shapes, layouts and tensors, and brink's.
namespace brink::compat {

/// Throws for `dynamic`.
ElementType element_type(const ov::element::Type& type);
ov::element::Type ov_type(ElementType type);

/// -1 for an open size. Throws if the rank is unknown.
std::vector<int64_t> sizes_of(const ov::PartialShape& shape);
ov::PartialShape ov_shape(const TensorInfo& info);

/// Throws unless the layout fits the rank and has the axis.
size_t axis_in(const ov::Layout& layout, const std::string& name, size_t rank);
/// The source's axis for each of the target's. Those that only one of the two names keep their order.
Ints permutation(const ov::Layout& source, const ov::Layout& target, size_t rank);

struct TensorAccess {
  /// The same elements.
  static const Tensor& view(const ov::Tensor& tensor);
  /// Takes over a tensor that nobody else holds.
  static ov::Tensor adopt(Tensor tensor);
  /// Copies the shape and the elements. The types are the same.
  static void assign(const ov::Tensor& target, const Tensor& source);
};

}  // namespace brink::compat
