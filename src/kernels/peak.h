#pragma once

#include "kernels/isa.h"

// Loops that do nothing useful as fast as the processor can, for the counters to measure kernels against.
namespace brink::kernels {

/// Does independent multiply-adds of floats in registers, and returns how many operations that was.
double spin_floats(Isa isa, int64_t rounds);
/// The same for integers of 1 or 2 bytes, with the widest exact dot product that there is for them.
double spin_integers(Isa isa, int64_t bytes, int64_t rounds);
/// Reads the floats, whose count is a multiple of 512, and returns their sum.
float read_through(Isa isa, const float* data, int64_t count);

}  // namespace brink::kernels
