#pragma once

#include <string>
#include <string_view>

#include "brink/tensor.h"

namespace brink::cli {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// Reads NumPy's format in any version, order and byte order. Throws InvalidArgument for anything but plain numbers.
Tensor read_npy(std::string_view bytes);
/// What comes before the tensor's own bytes in its .npy file.
std::string npy_header(const Tensor& tensor);

}  // namespace brink::cli
