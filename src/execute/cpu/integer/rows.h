#pragma once

#include "execute/cpu/binder.h"
#include "kernels/integer/elementwise.h"

namespace brink::cpu {

using RowKernel = PooledFunction<void(const Frame&, const kernels::RowPairs&)>;

/// Runs a kernel from each element of one view to the same element of another. It may also read `table`.
void emit_rows(CpuBinder& binder, const Label& name, const View& from, const View& to, RowKernel kernel,
               Address table = {});

}  // namespace brink::cpu
