#pragma once

#include "kernels/rows.h"

// softmax(scale * Q Kᵀ + bias) V, as ops::Attention defines it, for the heads that share one K and one V. Both are read
// where they lie, and once for all those heads. Many queries lie in the lanes of vectors and meet the keys a block at a
// time (attention.cpp); a few take dot products with each key (attention_few.cpp).
namespace brink::kernels {

/// A matrix for each head. Steps are in elements, and may be 0 or negative.
template <class Element>
struct HeadMatrices {
  Element* data = nullptr;
  int64_t head_step = 0;
  int64_t row_step = 0;
  int64_t column_step = 0;

  /// Null if there is no data.
  Element* row(int64_t head, int64_t index) const {
    return data == nullptr ? nullptr : data + head * head_step + index * row_step;
  }
};

struct Attention {
  HeadMatrices<const float> queries = {};
  HeadMatrices<const float> keys = {};
  HeadMatrices<const float> values = {};
  /// Its columns are contiguous.
  HeadMatrices<float> output = {};
  // These four may have no data.
  HeadMatrices<const float> bias = {};
  HeadMatrices<const std::uint8_t> keep = {};
  HeadMatrices<const int64_t> first = {};
  HeadMatrices<const int64_t> last = {};
  /// Of the first key. The others count up from there, or else all have that one.
  int64_t position = 0;
  bool counts_positions = true;

  int64_t heads = 1;
  int64_t key_count = 0;
  int64_t key_size = 0;
  int64_t value_size = 0;

  /// What each product is multiplied by. With a softcap, softcap * tanh() of that follows.
  float factor = 1;
  float softcap = 0;
  float fill = 0;
  bool adds_product = false;
  bool adds_bias = false;
  bool zeroes_masked_rows = false;
  bool zeroes_nan_rows = false;
};

/// So many rows make full use of the registers.
int64_t attention_tile_rows(Isa isa);
/// The scratch memory that attend() needs for at most that many rows.
int64_t attention_scratch_floats(Isa isa, const Attention& problem, int64_t rows);
/// Row r is query r / heads of head r % heads.
void attend(Isa isa, const Attention& problem, Range rows, float* scratch);

}  // namespace brink::kernels
