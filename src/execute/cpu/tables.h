#pragma once

#include "execute/cpu/prepare.h"

// The tables that a Gather does not read as plain floats: narrow ones, and those that it shares with a product, as a
// language model's embedding is its output head too.
namespace brink::cpu {

/// The values of slice `index` of a table that prepare_gather() has taken, whose slices have `count` elements.
void read_slice(kernels::Isa isa, const PreparedWeights& table, int64_t index, int64_t slices, int64_t count,
                float* output);
/// What a kernel's name ends with.
const char* table_suffix(const PreparedWeights& table);
/// What an element of it takes, on average.
double element_bytes(const PreparedWeights& table, int64_t elements);

}  // namespace brink::cpu
