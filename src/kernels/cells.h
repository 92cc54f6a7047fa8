#pragma once

#include "kernels/isa.h"

// The element-wise halves of recurrent cells, for `rows` dense rows of a batch. Gates are in ONNX's order.
namespace brink::kernels {

/// `gates` holds the sums for i, o, f and c. Updates `cell` in place, and writes the new hidden state.
void lstm_cell(Isa isa, const float* gates, float* cell, float* hidden, int64_t rows, int64_t size);

struct GruStep {
  /// The input's terms for z, r and h.
  const float* from_input = nullptr;
  /// The hidden state's terms for z, r and h.
  const float* from_hidden = nullptr;
  const float* hidden = nullptr;
  float* output = nullptr;
  int64_t rows = 0;
  int64_t size = 0;
};

/// output = r * hidden, for a cell that resets before its recurrent product.
void gru_reset(Isa isa, const GruStep& step);
/// output = the next hidden state. `reset_after` says that r has yet to be applied to the hidden state's term for h.
void gru_cell(Isa isa, const GruStep& step, bool reset_after);

}  // namespace brink::kernels
