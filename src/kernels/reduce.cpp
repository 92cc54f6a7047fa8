#include "kernels/reduce.h"

#include <algorithm>
#include <cmath>
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/reduce.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brink::kernels::HWY_NAMESPACE {
namespace {

using Kind = Reduction::Kind;

template <Kind kKind>
HWY_INLINE Vec identity() {
  return splat(kKind == Kind::max ? -kInfinity : kKind == Kind::min ? kInfinity : kKind == Kind::product ? 1.0F : 0.0F);
}

template <Kind kKind>
HWY_INLINE Vec merge(Vec a, Vec b) {
  return kKind == Kind::max       ? larger(a, b)
         : kKind == Kind::min     ? smaller(a, b)
         : kKind == Kind::product ? a * b
                                  : a + b;
}

template <Kind kKind>
HWY_INLINE Vec include(Vec total, Vec x) {
  return kKind == Kind::sum_of_squares ? fma(x, x, total)
                                       : merge<kKind>(total, kKind == Kind::sum_of_magnitudes ? hn::Abs(x) : x);
}

/// Long sums are taken in runs of this many terms, so that their rounding error does not grow with the length.
constexpr int64_t kRun = 256;

/// Reduces term(index, count) along a row.
template <Kind kKind, class Term>
HWY_INLINE float reduce_row(int64_t length, const Term& term) {
  Vec total = identity<kKind>();
  int64_t i = 0;
  while (i + 2 * kLanes <= length) {
    Vec even = identity<kKind>();
    Vec odd = even;
    for (const int64_t end = std::min(length, i + 2 * kRun * kLanes); i + 2 * kLanes <= end; i += 2 * kLanes) {
      even = include<kKind>(even, term(i, kLanes));
      odd = include<kKind>(odd, term(i + kLanes, kLanes));
    }
    total = merge<kKind>(total, merge<kKind>(even, odd));
  }
  for (; i < length; i += kLanes)
    total = include<kKind>(total, first_lanes(term(i, length - i), length - i, identity<kKind>()));
  if (kKind <= Kind::sum_of_magnitudes) return sum_of_lanes(total);
  float lanes[kLanes];
  store(total, lanes);
  for (int64_t lane = 1; lane < std::min(length, kLanes); ++lane) total = merge<kKind>(total, splat(lanes[lane]));
  return hn::GetLane(total);
}

/// Reduces term(row, column, count) down kVectors vectors of columns, for one run of rows.
template <Kind kKind, int kVectors, class Term>
HWY_INLINE void reduce_run(Range rows, int64_t column, int64_t count, const Term& term, float* totals) {
  Vec results[kVectors];
  BRINK_UNROLL
  for (Vec& result : results) result = identity<kKind>();
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    BRINK_UNROLL
    for (int v = 0; v < kVectors; ++v) results[v] = include<kKind>(results[v], term(row, column + v * kLanes, count));
  }
  BRINK_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    float* total = totals + column + v * kLanes;
    store(rows.begin == 0 ? results[v] : merge<kKind>(results[v], load(total, count)), total, count);
  }
}

template <Kind kKind, class Term>
HWY_INLINE void reduce_columns(int64_t rows, Range columns, const Term& term, float* totals) {
  // A run's rows stay in cache while its columns are visited.
  const int64_t run = std::clamp<int64_t>(8192 / columns.size(), 32, kRun);
  for (int64_t first = 0; first < rows; first += run) {
    const Range part{first, std::min(rows, first + run)};
    int64_t column = columns.begin;
    for (; column + 4 * kLanes <= columns.end; column += 4 * kLanes)
      reduce_run<kKind, 4>(part, column, kLanes, term, totals);
    for (; column < columns.end; column += kLanes)
      reduce_run<kKind, 1>(part, column, columns.end - column, term, totals);
  }
}

template <Kind kKind>
void reduce_as(const Reduction& problem, Range outer, Range columns) {
  const int64_t inner = problem.inner;
  for (int64_t index = outer.begin; index < outer.end; ++index) {
    const float* input = problem.input + index * problem.size * inner;
    float* output = problem.output + index * inner;
    if (inner == 1) {
      *output = reduce_row<kKind>(problem.size,
                                  [&](int64_t i, int64_t count) BRINK_INLINE_LAMBDA { return load(input + i, count); });
    } else {
      const auto term = [&](int64_t row, int64_t column, int64_t count)
                            BRINK_INLINE_LAMBDA { return load(input + row * inner + column, count); };
      reduce_columns<kKind>(problem.size, columns, term, output);
    }
    if (problem.divisor == 1) continue;
    float* sums = output + columns.begin;
    for_vectors(columns.size(), [&](int64_t i, int64_t count) BRINK_INLINE_LAMBDA {
      store(load(sums + i, count) / splat(problem.divisor), sums + i, count);
    });
  }
}

void reduce(const Reduction& problem, Range outer, Range inner) {
  switch (problem.kind) {
    case Kind::sum:
      return reduce_as<Kind::sum>(problem, outer, inner);
    case Kind::sum_of_squares:
      return reduce_as<Kind::sum_of_squares>(problem, outer, inner);
    case Kind::sum_of_magnitudes:
      return reduce_as<Kind::sum_of_magnitudes>(problem, outer, inner);
    case Kind::product:
      return reduce_as<Kind::product>(problem, outer, inner);
    case Kind::max:
      return reduce_as<Kind::max>(problem, outer, inner);
    case Kind::min:
      return reduce_as<Kind::min>(problem, outer, inner);
  }
}

// LogSoftmax sums the terms that are 1 apart from the rest. A confident row's result would else round to 0.
HWY_INLINE Vec one_if_largest(Vec shifted) { return hn::IfThenElseZero(hn::Eq(shifted, zero()), splat(1)); }
HWY_INLINE Vec power_unless_largest(Vec shifted) {
  return hn::IfThenZeroElse(hn::Eq(shifted, zero()), exp_of_negative(shifted));
}

void softmax(const float* input, float* output, int64_t rows, int64_t length, bool log) {
  for (; rows > 0; --rows, input += length, output += length) {
    const auto element = [&](int64_t i, int64_t count) BRINK_INLINE_LAMBDA { return load(input + i, count); };
    const Vec largest = splat(reduce_row<Kind::max>(length, element));
    const float total = reduce_row<Kind::sum>(length, [&](int64_t i, int64_t count) BRINK_INLINE_LAMBDA {
      const Vec shifted = element(i, count) - largest;
      const Vec power = log ? power_unless_largest(shifted) : exp_of_negative(shifted);
      store(power, output + i, count);
      return power;
    });
    const auto tie = [&](int64_t i, int64_t count)
                         BRINK_INLINE_LAMBDA { return one_if_largest(element(i, count) - largest); };
    const Vec correction = splat(log ? std::log1p(reduce_row<Kind::sum>(length, tie) - 1 + total) : 1 / total);
    for_vectors(length, [&](int64_t i, int64_t count) BRINK_INLINE_LAMBDA {
      store(log ? element(i, count) - largest - correction : load(output + i, count) * correction, output + i, count);
    });
  }
}

void softmax_columns(const float* input, float* output, int64_t rows, int64_t length, bool log) {
  for_vectors(length, [&](int64_t column, int64_t count) BRINK_INLINE_LAMBDA {
    const int64_t end = rows * length;
    Vec largest = splat(-kInfinity);
    for (int64_t at = column; at < end; at += length) largest = larger(largest, load(input + at, count));
    Vec total = zero();
    Vec ties = zero();
    for (int64_t at = column; at < end; at += length) {
      const Vec shifted = load(input + at, count) - largest;
      const Vec power = log ? power_unless_largest(shifted) : exp_of_negative(shifted);
      store(power, output + at, count);
      total = total + power;
      if (log) ties = ties + one_if_largest(shifted);
    }
    float logs[kLanes];
    store(ties - splat(1) + total, logs);
    for (int64_t lane = 0; log && lane < count; ++lane) logs[lane] = std::log1p(logs[lane]);
    const Vec correction = log ? load(logs) : splat(1) / total;
    for (int64_t at = column; at < end; at += length) {
      store(log ? load(input + at, count) - largest - correction : load(output + at, count) * correction, output + at,
            count);
    }
  });
}

void layer_norm(const Normalization& problem, Range rows) {
  const Normalization p = problem;
  const auto size = static_cast<float>(p.length);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const float* input = p.input + row * p.length;
    float* output = p.output + row * p.length;
    const auto element = [&](int64_t i, int64_t count) BRINK_INLINE_LAMBDA { return load(input + i, count); };
    // Measured from the first element, a constant row is exactly zero, and no rounding error is there to be scaled up.
    const Vec first = splat(*input);
    const auto offset = [&](int64_t i, int64_t count) BRINK_INLINE_LAMBDA { return element(i, count) - first; };
    const Vec mean = splat(reduce_row<Kind::sum>(p.length, offset) / size);
    const auto centered = [&](int64_t i, int64_t count) BRINK_INLINE_LAMBDA { return offset(i, count) - mean; };
    const Vec factor = splat(1 / std::sqrt(reduce_row<Kind::sum_of_squares>(p.length, centered) / size + p.epsilon));
    for_vectors(p.length, [&](int64_t i, int64_t count) BRINK_INLINE_LAMBDA {
      store(fma(centered(i, count) * factor, load(p.scale + i, count), load(p.bias + i, count)), output + i, count);
    });
  }
}

void rms_norm(const Normalization& problem, Range rows) {
  const Normalization p = problem;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const float* input = p.input + row * p.length;
    const auto element = [&](int64_t i, int64_t count) BRINK_INLINE_LAMBDA { return load(input + i, count); };
    const float squares = reduce_row<Kind::sum_of_squares>(p.length, element);
    const Vec factor = splat(1 / std::sqrt(squares / static_cast<float>(p.length) + p.epsilon));
    for_vectors(p.length, [&](int64_t i, int64_t count) BRINK_INLINE_LAMBDA {
      store(element(i, count) * factor * load(p.scale + i, count), p.output + row * p.length + i, count);
    });
  }
}

void group_norm_planes(const Normalization& problem, int64_t channels) {
  const Normalization p = problem;
  const int64_t size = channels * p.length;
  // From the first element, as in layer_norm().
  const Vec first = splat(*p.input);
  const auto offset = [&](int64_t i, int64_t count) BRINK_INLINE_LAMBDA { return load(p.input + i, count) - first; };
  const Vec mean = splat(reduce_row<Kind::sum>(size, offset) / static_cast<float>(size));
  const auto centered = [&](int64_t i, int64_t count) BRINK_INLINE_LAMBDA { return offset(i, count) - mean; };
  const float deviation =
      std::sqrt(reduce_row<Kind::sum_of_squares>(size, centered) / static_cast<float>(size) + p.epsilon);
  for (int64_t channel = 0; channel < channels; ++channel) {
    const Vec factor = splat(p.scale[channel] / deviation);
    const Vec bias = splat(p.bias[channel]);
    const int64_t plane = channel * p.length;
    for_vectors(p.length, [&](int64_t i, int64_t count) BRINK_INLINE_LAMBDA {
      store(fma(centered(plane + i, count), factor, bias), p.output + plane + i, count);
    });
  }
}

/// Replaces each column's total by the mean of its group.
void average_groups(float* totals, int64_t length, int64_t groups, int64_t rows) {
  const int64_t size = length / groups;
  for (float* group = totals; group != totals + length; group += size) {
    double sum = 0;
    for (int64_t i = 0; i < size; ++i) sum += group[i];
    std::fill_n(group, size, static_cast<float>(sum / static_cast<double>(size * rows)));
  }
}

void group_norm(const Normalization& problem, int64_t rows, int64_t groups, float* scratch) {
  const Normalization p = problem;
  float* means = scratch;
  float* factors = scratch + p.length;
  const auto element = [&](int64_t row, int64_t i, int64_t count)
                           BRINK_INLINE_LAMBDA { return load(p.input + row * p.length + i, count); };
  const auto centered = [&](int64_t row, int64_t i, int64_t count)
                            BRINK_INLINE_LAMBDA { return element(row, i, count) - load(means + i, count); };
  // From each group's first element, as in layer_norm().
  const int64_t group_size = p.length / groups;
  for (int64_t i = 0; i < p.length; i += group_size) std::fill_n(means + i, group_size, p.input[i]);
  reduce_columns<Kind::sum>(rows, {0, p.length}, centered, factors);
  average_groups(factors, p.length, groups, rows);
  for (int64_t i = 0; i < p.length; ++i) means[i] += factors[i];
  reduce_columns<Kind::sum_of_squares>(rows, {0, p.length}, centered, factors);
  average_groups(factors, p.length, groups, rows);
  for (int64_t i = 0; i < p.length; ++i) factors[i] = p.scale[i] / std::sqrt(factors[i] + p.epsilon);
  for (int64_t row = 0; row < rows; ++row) {
    for_vectors(p.length, [&](int64_t i, int64_t count) BRINK_INLINE_LAMBDA {
      store(fma(centered(row, i, count), load(factors + i, count), load(p.bias + i, count)),
            p.output + row * p.length + i, count);
    });
  }
}

}  // namespace
}  // namespace brink::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brink::kernels {

void reduce(Isa isa, const Reduction& problem, Range outer, Range inner) {
  BRINK_DISPATCH(isa, reduce)(problem, outer, inner);
}

void softmax(Isa isa, const float* input, float* output, int64_t rows, int64_t length, bool log) {
  BRINK_DISPATCH(isa, softmax)(input, output, rows, length, log);
}

void softmax_columns(Isa isa, const float* input, float* output, int64_t rows, int64_t length, bool log) {
  BRINK_DISPATCH(isa, softmax_columns)(input, output, rows, length, log);
}

void layer_norm(Isa isa, const Normalization& problem, Range rows) { BRINK_DISPATCH(isa, layer_norm)(problem, rows); }

void rms_norm(Isa isa, const Normalization& problem, Range rows) { BRINK_DISPATCH(isa, rms_norm)(problem, rows); }

void group_norm(Isa isa, const Normalization& problem, int64_t rows, int64_t groups, float* scratch) {
  BRINK_DISPATCH(isa, group_norm)(problem, rows, groups, scratch);
}

void group_norm_planes(Isa isa, const Normalization& problem, int64_t channels) {
  BRINK_DISPATCH(isa, group_norm_planes)(problem, channels);
}

}  // namespace brink::kernels
#endif
