#pragma once

#include <span>

#include "kernels/activation.h"
#include "kernels/rows.h"

namespace brink::kernels {

/// `rows` rows of `length` floats, each `step` after the last. The output may be the input.
void activate(Isa isa, const Activation& activation, const float* input, int64_t input_step, float* output,
              int64_t output_step, int64_t rows, int64_t length);
/// In place, on the same columns of each row.
void activate_rows(Isa isa, const Activation& activation, std::span<float* const> rows, Range columns);

/// For the pixels of a picture.
void bytes_to_floats(Isa isa, const std::uint8_t* input, float* output, int64_t count);

enum class Arithmetic : std::uint8_t { add, sub, mul, div, min, max, prelu };

/// output = activation(a op b), over `rows` rows of `length` floats.
struct BinaryRows {
  struct Operand {
    const float* data = nullptr;
    int64_t row_step = 0;
    /// One value stands for the whole row.
    bool repeated = false;
  };

  Arithmetic arithmetic = Arithmetic::add;
  Operand a;
  Operand b;
  float* output = nullptr;
  int64_t output_step = 0;
  int64_t rows = 1;
  int64_t length = 0;
  Activation activation = {};
};

void binary(Isa isa, const BinaryRows& problem);

}  // namespace brink::kernels
