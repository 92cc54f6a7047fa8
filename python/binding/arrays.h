#pragma once

#include "brink/tensor.h"
#include "gil.h"

// Tensors as NumPy arrays, and back.
namespace brink::python {

void import_numpy();

nb::object dtype_of(ElementType type);

/// Shares the elements if they are dense, aligned and in this machine's byte order, and copies them if not. Takes
/// arrays, DLPack and buffers as they are typed, and makes Python's own numbers and lists `wanted` if they can be.
/// `role` and `name` are for messages, as in: input 'image'.
Tensor to_tensor(nb::handle value, std::string_view role, std::string_view name,
                 std::optional<ElementType> wanted = {});

/// Shares the elements, and keeps them alive. None for no tensor.
nb::object to_array(const Tensor& tensor);
nb::object to_read_only_array(const Tensor& tensor);

}  // namespace brink::python
