#pragma once

#include "execute/cpu/products.h"

// Weights that stay in their 16 or 8 bits after they are loaded.
namespace brink::cpu {

/// Adds the matrices to `prepared` in their own encoding. Returns false, and adds nothing, unless they have one that
/// kernels::narrow_gemm() takes.
bool add_narrow_matrices(Preparer& preparer, const Matrices& matrices, PreparedWeights& prepared);

/// What a kernel's name ends with, such as "_f16_weights".
inline constexpr const char* kNibbleSuffix = "_4bit_weights";
const char* narrow_suffix(ElementType stored);
const char* narrow_suffix(const std::optional<kernels::NarrowMatrix>& matrix);

/// The values of `count` elements from `first` on.
void decode_elements(kernels::Isa isa, const EncodedTensor& weights, int64_t first, int64_t count, float* output);

}  // namespace brink::cpu
