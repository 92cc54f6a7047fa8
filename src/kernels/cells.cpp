#include "kernels/cells.h"

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cells.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brink::kernels::HWY_NAMESPACE {
namespace {

void lstm_cell(const float* gates, float* cell, float* hidden, int64_t rows, int64_t size) {
  for (; rows > 0; --rows, gates += 4 * size, cell += size, hidden += size) {
    for_vectors(size, [&](int64_t i, int64_t count) BRINK_INLINE_LAMBDA {
      const auto gate = [&](int64_t index) BRINK_INLINE_LAMBDA { return load(gates + index * size + i, count); };
      const Vec next = fma(sigmoid(gate(2)), load(cell + i, count), sigmoid(gate(0)) * tanh(gate(3)));
      store(next, cell + i, count);
      store(sigmoid(gate(1)) * tanh(next), hidden + i, count);
    });
  }
}

HWY_INLINE Vec gru_gate(const GruStep& step, int64_t at, int64_t count) {
  return sigmoid(load(step.from_input + at, count) + load(step.from_hidden + at, count));
}

void gru_reset(const GruStep& step) {
  for (int64_t row = 0; row < step.rows; ++row) {
    for_vectors(step.size, [&](int64_t i, int64_t count) BRINK_INLINE_LAMBDA {
      const int64_t at = row * step.size + i;
      store(gru_gate(step, (3 * row + 1) * step.size + i, count) * load(step.hidden + at, count), step.output + at,
            count);
    });
  }
}

void gru_cell(const GruStep& step, bool reset_after) {
  for (int64_t row = 0; row < step.rows; ++row) {
    for_vectors(step.size, [&](int64_t i, int64_t count) BRINK_INLINE_LAMBDA {
      const int64_t z = 3 * row * step.size + i;
      const int64_t h = z + 2 * step.size;
      Vec recurrent = load(step.from_hidden + h, count);
      if (reset_after) recurrent = recurrent * gru_gate(step, z + step.size, count);
      const Vec candidate = tanh(load(step.from_input + h, count) + recurrent);
      const int64_t at = row * step.size + i;
      store(fma(gru_gate(step, z, count), load(step.hidden + at, count) - candidate, candidate), step.output + at,
            count);
    });
  }
}

}  // namespace
}  // namespace brink::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brink::kernels {

void lstm_cell(Isa isa, const float* gates, float* cell, float* hidden, int64_t rows, int64_t size) {
  BRINK_DISPATCH(isa, lstm_cell)(gates, cell, hidden, rows, size);
}

void gru_reset(Isa isa, const GruStep& step) { BRINK_DISPATCH(isa, gru_reset)(step); }
void gru_cell(Isa isa, const GruStep& step, bool reset_after) { BRINK_DISPATCH(isa, gru_cell)(step, reset_after); }

}  // namespace brink::kernels
#endif
