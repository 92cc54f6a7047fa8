#include "kernels/gemv.h"

#include <array>

#include "kernels/elementwise.h"
#include "kernels/pack.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemv.cpp"
#include <hwy/foreach_target.h>

#include "kernels/halves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brink::kernels::HWY_NAMESPACE {
namespace {

constexpr int kStreams = 4;
/// The usual panel.
constexpr int kVectors = kHas32Registers ? 4 : 2;
constexpr int64_t kWidth = kVectors * kLanes;

template <FloatWeights kType>
HWY_INLINE Vec load_weights(const std::byte* from) {
  if constexpr (kType == FloatWeights::f16) return load_f16(from);
  if constexpr (kType == FloatWeights::bf16) return load_bf16(from);
  return load(reinterpret_cast<const float*>(from));
}

struct Row {
  const float* input;
  float* output;
  /// Null if there is nothing to add.
  const float* residual;
};

/// The panels at `column`, and at each `quarter` columns further on.
template <FloatWeights kType>
HWY_NOINLINE void multiply_panels(const Gemm& problem, const Row& row, int64_t column_floats, int64_t column,
                                  int64_t quarter) {
  constexpr int64_t kVectorBytes = kLanes * (kType == FloatWeights::f32 ? 4 : 2);
  const std::byte* weights[kStreams];
  Vec sums[kStreams * kVectors];
  BRINK_UNROLL
  for (int stream = 0; stream < kStreams; ++stream) {
    const float* biases = problem.weights + (column + stream * quarter) * column_floats;
    weights[stream] = reinterpret_cast<const std::byte*>(biases + kWidth);
    BRINK_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[stream * kVectors + v] = load(biases + v * kLanes);
  }
  for (int64_t k = 0; k < problem.depth; ++k) {
    const Vec value = splat(row.input[problem.offsets[k]]);
    BRINK_UNROLL
    for (int i = 0; i < kStreams * kVectors; ++i)
      sums[i] = fma(value, load_weights<kType>(weights[i / kVectors] + (k * kVectors + i % kVectors) * kVectorBytes),
                    sums[i]);
  }
  const auto column_of = [&](int i)
                             BRINK_INLINE_LAMBDA { return column + i / kVectors * quarter + i % kVectors * kLanes; };
  if (row.residual != nullptr) {
    BRINK_UNROLL
    for (int i = 0; i < kStreams * kVectors; ++i) sums[i] = sums[i] + load(row.residual + column_of(i));
  }
  activate_if_cheap(problem.activation, sums);
  BRINK_UNROLL
  for (int i = 0; i < kStreams * kVectors; ++i) store(sums[i], row.output + column_of(i));
}

Range gemv(Isa isa, const Gemm& problem, FloatWeights type, int64_t column_floats, int64_t index, Range some) {
  // Panels of another width are at the ends, and only the last can be short of columns.
  const Panels panels(kLanes, kHas32Registers, problem.columns);
  const auto is_usual = [&](int64_t panel) {
    return panels.vectors(panel) == kVectors && panels.first_column(panel) + kWidth <= problem.columns;
  };
  while (some.size() > 0 && !is_usual(some.begin)) ++some.begin;
  while (some.size() > 0 && !is_usual(some.end - 1)) --some.end;
  some.end -= some.size() % kStreams;

  const int64_t line = index / problem.width;
  const int64_t at = index % problem.width;
  const Row row{problem.input.at(line, at), problem.output.at(line, at),
                problem.residual.data != nullptr ? problem.residual.at(line, at) : nullptr};
  static constexpr std::array kByType{multiply_panels<FloatWeights::f32>, multiply_panels<FloatWeights::f16>,
                                      multiply_panels<FloatWeights::bf16>};
  const int64_t first = panels.first_column(some.begin);
  const int64_t quarter = some.size() / kStreams * kWidth;
  for (int64_t column = first; column < first + quarter; column += kWidth)
    kByType[static_cast<size_t>(type)](problem, row, column_floats, column, quarter);
  if (quarter > 0 && !problem.activation.is_cheap())
    activate_rows(isa, problem.activation, {&row.output, 1}, {first, first + kStreams * quarter});
  return some;
}

}  // namespace
}  // namespace brink::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brink::kernels {

Range gemv(Isa isa, const Gemm& problem, FloatWeights type, int64_t column_floats, int64_t row, Range panels) {
  return BRINK_DISPATCH(isa, gemv)(isa, problem, type, column_floats, row, panels);
}

}  // namespace brink::kernels
#endif
