#pragma once

#include "execute/cpu/binder.h"
#include "ops/layers/matmul.h"

// Products with a matrix of 4-bit weights, and those of 8-bit weights whose input may be rounded to bytes.
namespace brink::cpu {

/// Nothing unless kernels::block_gemm() takes the step's weights, which are constant.
PreparedWeights prepare_block_product(Preparer& preparer, const Step& step, const ops::MatMul& op);
void bind_block_product(CpuBinder& binder, const Step& step, const PreparedWeights& prepared);

/// What a kernel's name ends with.
const char* block_suffix(const kernels::BlockMatrix& matrix);

}  // namespace brink::cpu
