#pragma once

#include "devices/cpu/lowering.h"
#include "kernels/integer/elementwise.h"

namespace brink::cpu {

using RowKernel = std::function<void(const Frame&, const kernels::RowPairs&)>;

/// Runs a kernel from each element of one view to the same element of another. It may also read `table`.
void emit_rows(Lowering& l, std::string_view name, const View& from, const View& to, RowKernel kernel,
               Address table = {});

}  // namespace brink::cpu
