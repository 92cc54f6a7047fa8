#pragma once

#include "brink/tensor.h"
#include "ie_blob.h"
#include "openvino/core/layout.hpp"
#include "openvino/core/shape.hpp"
#include "openvino/core/type/element_type.hpp"

namespace brink::compat {

namespace ie = InferenceEngine;

ie::Precision precision_of(const ov::element::Type& type);
/// Throws for a precision that brink has no tensors of.
ov::element::Type type_of(const ie::Precision& precision);

/// For each axis in memory, its position among the sizes as a TensorDesc lists them.
std::vector<std::int64_t> memory_order(const ie::TensorDesc& desc);
/// The same as a layout, with N, C, H and W where the rank has them.
ov::Layout memory_layout(const ie::TensorDesc& desc);
/// The sizes in the order in memory.
ov::Shape memory_shape(const ie::TensorDesc& desc);

/// Zeros, or a copy of `elements`.
ie::Blob::Ptr make_blob(const ie::TensorDesc& desc, const Tensor& elements = {});
/// A copy of its elements. Empty for no blob.
std::string bytes_of(const ie::Blob::CPtr& blob);

}  // namespace brink::compat
