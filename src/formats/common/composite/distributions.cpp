#include "formats/common/composite/distributions.h"

#include <cmath>
#include <numbers>

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/common/composite/helpers.h"
#include "formats/common/composite/size_lists.h"
#include "ops/indexing/top_k.h"

namespace brink::formats {
namespace {

using ops::RandomFill;

/// The type in which numbers for `type` are drawn.
ElementType drawn_type(ElementType type) {
  if (!is_float(type)) throw InvalidModel("its random numbers must be floats, not {}", type);
  return type == ElementType::f64 ? type : ElementType::f32;
}

ValueId draw_uniform(Builder& b, const ops::RandomSource& source, ValueId sizes, ElementType type) {
  return b.emit(RandomFill{RandomFill::Distribution::uniform, drawn_type(type), source}, {as_list(b, sizes)});
}

bool is_known_to_be(const Builder& b, ValueId x, double number) {
  const Tensor* tensor = b.constant_value(x);
  return tensor != nullptr && tensor->size() == 1 && real_at(*tensor, 0) == number;
}

}  // namespace

ops::RandomSource source_with_seeds(const Builder& b, std::uint64_t first, std::uint64_t second) {
  ops::RandomSource source{b.origins().empty() ? "" : b.origins().front().name};
  if (first != 0 || second != 0) source.seed = {first, second};
  return source;
}

ValueId random_fractions(Builder& b, const ops::RandomSource& source, ValueId sizes, ElementType type) {
  const ValueId drawn = draw_uniform(b, source, sizes, type);
  if (b.element(drawn) == type) return drawn;
  // Rounding to the nearest would give some ones.
  const double steps = type == ElementType::f16 ? 0x1p11 : 0x1p8;
  return ops::cast(b, scaled(b, ops::unary(b, ops::Unary::Function::floor, scaled(b, drawn, steps)), 1 / steps), type);
}

ValueId random_uniform(Builder& b, const ops::RandomSource& source, ValueId sizes, ValueId low, ValueId high) {
  using namespace ops;
  const ElementType type = b.element(low);
  if (is_float(type)) {
    const ValueId fractions = random_fractions(b, source, sizes, type);
    if (is_known_to_be(b, low, 0) && is_known_to_be(b, high, 1)) return fractions;
    return add(b, mul(b, fractions, sub(b, high, low)), low);
  }
  const ValueId start = cast(b, low, ElementType::f64);
  const ValueId range = sub(b, cast(b, high, ElementType::f64), start);
  const ValueId steps =
      unary(b, Unary::Function::floor, mul(b, draw_uniform(b, source, sizes, ElementType::f64), range));
  // The ends of a range of i64 may have been rounded outwards.
  const ValueId drawn = binary(b, Binary::Function::max, cast(b, add(b, start, steps), type), low);
  return binary(b, Binary::Function::min, drawn, sub(b, high, scalar(b, type, 1)));
}

ValueId random_normal(Builder& b, const ops::RandomSource& source, ValueId sizes, ElementType type, double mean,
                      double deviation) {
  ValueId y = b.emit(RandomFill{RandomFill::Distribution::normal, drawn_type(type), source}, {as_list(b, sizes)});
  if (deviation != 1) y = scaled(b, y, deviation);
  if (mean != 0) y = ops::add(b, y, ops::scalar_like(b, y, mean));
  return ops::cast(b, y, type);
}

ValueId truncated_normal(Builder& b, const ops::RandomSource& source, ValueId sizes, ElementType type) {
  using namespace ops;
  using std::numbers::sqrt2;
  // Newton's method solves erf(x) = target. From 0 it never overshoots, and at the ends it takes this many steps.
  constexpr int kSteps = 6;
  constexpr double kInverseSlope = 0.5 / std::numbers::inv_sqrtpi;
  const ValueId fractions = draw_uniform(b, source, sizes, type);
  const ValueId target = scaled(b, sub(b, fractions, scalar_like(b, fractions, 0.5)), 2 * std::erf(sqrt2));
  ValueId x = scaled(b, target, kInverseSlope);
  for (int step = 1; step < kSteps; ++step) {
    const ValueId miss = sub(b, target, unary(b, Unary::Function::erf, x));
    x = add(b, x, mul(b, scaled(b, miss, kInverseSlope), unary(b, Unary::Function::exp, mul(b, x, x))));
  }
  return cast(b, unary(b, Unary::Function::clip, scaled(b, x, sqrt2), -2, 2), type);
}

ValueId bernoulli(Builder& b, const ops::RandomSource& source, ValueId sizes, ValueId probabilities) {
  const ValueId fractions = draw_uniform(b, source, sizes, b.element(probabilities));
  return ops::binary(b, ops::Binary::Function::less, fractions, ops::cast(b, probabilities, b.element(fractions)));
}

ValueId classes_without_replacement(Builder& b, const ops::RandomSource& source, ValueId logits, ValueId count) {
  using namespace ops;
  // The classes race, each with an exponential time at the rate of its probability.
  const ValueId fractions = draw_uniform(b, source, shape_of(b, logits), b.element(logits));
  const ValueId times =
      scaled(b, unary(b, Unary::Function::log, unary(b, Unary::Function::clip, fractions, 0x1p-25F, 1)), -1);
  const ValueId lead = sub(b, cast(b, logits, b.element(times)), unary(b, Unary::Function::log, times));
  return b.emit_all(TopK{}, {lead, as_list(b, count)})[1];
}

}  // namespace brink::formats
