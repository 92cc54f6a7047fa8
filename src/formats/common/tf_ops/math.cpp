#include <cmath>
#include <numbers>

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/common/composite/special_functions.h"
#include "formats/common/tf_ops/tf_ops.h"
#include "ops/indexing/top_k.h"
#include "ops/layers/matmul.h"
#include "ops/movement/reshape.h"
#include "ops/reduction/cumsum.h"
#include "ops/reduction/softmax.h"

namespace brink::formats::tf_ops {
namespace {

using namespace ops;
using U = Unary::Function;
using B = Binary::Function;
using R = Reduce::Function;

/// The transform is a product with a matrix of this many rows and columns at most.
constexpr int64_t kLongestTransform = 8192;

template <U kFunction>
ValueIds apply(Call& n) {
  return {unary(n.b, kFunction, n[0])};
}

template <B kFunction>
ValueIds combine(Call& n) {
  return {binary(n.b, kFunction, n[0], n[1])};
}

ValueId reduced(Call& n, R function, ValueId x) {
  ValueId axes = as_list(n.b, n[1]);
  if (const Tensor* given = n.b.constant_value(axes); given != nullptr && n.b.shape(x).is_ranked()) {
    // TFLite lets an axis be named twice.
    std::vector<bool> is_reduced(n.b.rank(x));
    for (const int64_t axis : to_integers(*given)) is_reduced[Axis(axis).in(is_reduced.size())] = true;
    Ints distinct;
    for (size_t axis = 0; axis < is_reduced.size(); ++axis) {
      if (is_reduced[axis]) distinct.push_back(static_cast<int64_t>(axis));
    }
    axes = integers(n.b, distinct);
  }
  return n.b.emit(Reduce{function, n.flag("keep_dims")}, {x, axes});
}

template <R kFunction>
ValueIds reduction(Call& n) {
  return {reduced(n, kFunction, n[0])};
}

ValueId any_of(Call& n, ValueId x) {
  return cast(n.b, reduced(n, R::sum, cast(n.b, x, ElementType::i32)), ElementType::boolean);
}

ValueId negated(Builder& b, ValueId x) { return unary(b, U::logical_not, x); }
ValueId squared(Builder& b, ValueId x) { return mul(b, x, x); }
ValueId compared_to_zero(Builder& b, B comparison, ValueId x) { return binary(b, comparison, x, scalar_like(b, x, 0)); }

ValueId zero_where_zero(Builder& b, ValueId guard, ValueId x) {
  return where(b, compared_to_zero(b, B::equal, guard), scalar_like(b, x, 0), x);
}

ValueIds floor_divide(Call& n) {
  if (is_float(n.b.element(n[0]))) return {unary(n.b, U::floor, div(n.b, n[0], n[1]))};
  const ValueId rest = binary(n.b, B::mod, n[0], n[1]);
  // This form keeps sizes symbolic, but would wrap around near the ends of the type.
  if (n.b.fact(n[0]).symbolic) return {div(n.b, sub(n.b, n[0], rest), n[1])};
  const ValueId quotient = div(n.b, n[0], n[1]);
  const ValueId is_floor = binary(n.b, B::equal, rest, sub(n.b, n[0], mul(n.b, quotient, n[1])));
  return {sub(n.b, quotient, cast(n.b, negated(n.b, is_floor), n.b.element(quotient)))};
}

ValueIds truncating_divide(Call& n) {
  Builder& b = n.b;
  const ValueId quotient = div(b, n[0], n[1]);
  if (!is_float(b.element(quotient))) return {quotient};
  const ValueId up = unary(b, U::ceil, quotient);
  const ValueId down = unary(b, U::floor, quotient);
  return {where(b, compared_to_zero(b, B::less, quotient), up, down)};
}

/// A distance outside the type's width counts as the nearest one inside it.
template <B kDirection>
ValueIds shift_bits(Call& n) {
  const auto most = static_cast<double>(8 * size_of(n.b.element(n[0])) - 1);
  return {binary(n.b, kDirection, n[0], clamp(n.b, n[1], scalar_like(n.b, n[1], 0), scalar_like(n.b, n[1], most)))};
}

ValueIds scaled_elu(Call& n) {
  constexpr double kAlpha = 1.6732632423543772;
  constexpr double kScale = 1.0507009873554805;
  Builder& b = n.b;
  if (b.element(n[0]) != ElementType::f64) return {unary(b, U::selu, n[0], float{kAlpha}, float{kScale})};
  // The parameters of Unary are only f32.
  const ValueId factor =
      where(b, compared_to_zero(b, B::less, n[0]), scalar_like(b, n[0], kScale * kAlpha), scalar_like(b, n[0], kScale));
  return {mul(b, unary(b, U::elu, n[0], 1), factor)};
}

ValueIds add_all(Call& n) {
  ValueId sum = n[0];
  for (size_t i = 1; i < n.inputs.size(); ++i) sum = add(n.b, sum, n[i]);
  return {sum};
}

ValueIds arg_reduce(Call& n, bool largest) {
  const ArgReduce op{.largest = largest, .axis = known_integer(n.b, n[1], "axis"), .keep_dims = false};
  return {cast(n.b, n.b.emit(op, {n[0]}), n.output_type("output_type", ElementType::i64))};
}

ValueIds top_k(Call& n) {
  const ValueId k = n.optional(1) ? as_list(n.b, n[1]) : integers(n.b, {n.integer("k", 1)});
  const ValueIds best = n.b.emit_all(TopK{}, {n[0], k});
  return {best[0], cast(n.b, best[1], n.output_type("index_type", ElementType::i32))};
}

ValueIds matrix_product(Call& n) {
  const ValueId a = n.flag("transpose_a") ? transpose(n.b, n[0], {1, 0}) : n[0];
  return {n.b.emit(MatMul{.transpose_b = n.flag("transpose_b")}, {a, n[1]})};
}

ValueIds batched_matrix_product(Call& n) {
  const ElementType type = n.output_type("Tout", n.b.element(n[0]));
  const ValueId a = n.flag("adj_x") ? transpose_matrices(n.b, n[0]) : n[0];
  return {n.b.emit(MatMul{.transpose_b = n.flag("adj_y")}, {cast(n.b, a, type), cast(n.b, n[1], type)})};
}

ValueIds bucketize(Call& n) {
  const std::vector<float> bounds = n.reals("boundaries");
  const ElementType type = n.b.element(n[0]) == ElementType::f64 ? ElementType::f64 : ElementType::f32;
  const ValueId x = unsqueeze(n.b, cast(n.b, n[0], type), {-1});
  // NaN is below no bound.
  const ValueId limits = cast(n.b, n.b.constant(Tensor::of({std::ssize(bounds)}, bounds)), type);
  const ValueId passed = negated(n.b, binary(n.b, B::less, x, limits));
  return {reduce(n.b, R::sum, cast(n.b, passed, ElementType::i32), {-1}, false)};
}

ValueId complex_part(Builder& b, ValueId x, int64_t part) { return squeeze(b, slice(b, x, -1, part, part + 1), {-1}); }

ValueIds magnitude(Call& n) {
  const ValueId real = complex_part(n.b, n[0], 0);
  return {hypotenuse(n.b, real, complex_part(n.b, n[0], 1))};
}

/// Row j holds the real and imaginary parts of exp(-2 pi i j k / length) for each k, turned by a quarter if `times_i`.
ValueId fourier_matrix(Builder& b, ElementType type, int64_t length, int64_t bins, bool times_i) {
  std::vector<double> values;
  values.reserve(static_cast<size_t>(length * bins * 2));
  for (int64_t j = 0; j < length; ++j) {
    for (int64_t k = 0; k < bins; ++k) {
      const double angle = 2 * std::numbers::pi * static_cast<double>(j * k % length) / static_cast<double>(length);
      values.push_back(times_i ? std::sin(angle) : std::cos(angle));
      values.push_back(times_i ? std::cos(angle) : -std::sin(angle));
    }
  }
  return b.constant(from_reals(type, {length, bins * 2}, values));
}

ValueId transform_last_axis(Builder& b, ValueId x, int64_t length, int64_t bins, bool times_i = false) {
  const ValueId y = b.emit(MatMul{}, {x, fourier_matrix(b, b.element(x), length, bins, times_i)});
  return reshape(b, y, joined_lists(b, {slice(b, shape_of(b, x), 0, 0, -1), integers(b, {bins, 2})}));
}

constexpr Entry kMathOps[] = {
    {"Abs", apply<U::abs>},
    {"Acos", apply<U::acos>},
    {"Acosh", apply<U::acosh>},
    {"Asin", apply<U::asin>},
    {"Asinh", apply<U::asinh>},
    {"Atan", apply<U::atan>},
    {"Atanh", apply<U::atanh>},
    {"Ceil", apply<U::ceil>},
    {"Cos", apply<U::cos>},
    {"Cosh", apply<U::cosh>},
    {"Erf", apply<U::erf>},
    {"Exp", apply<U::exp>},
    {"Floor", apply<U::floor>},
    {"Invert", apply<U::bitwise_not>},
    {"IsInf", apply<U::is_inf>},
    {"IsNan", apply<U::is_nan>},
    {"Log", apply<U::log>},
    {"LogicalNot", apply<U::logical_not>},
    {"Neg", apply<U::neg>},
    {"Reciprocal Inv", apply<U::reciprocal>},
    {"Relu", apply<U::relu>},
    {"Round Rint", apply<U::round>},
    {"Sigmoid", apply<U::sigmoid>},
    {"Sign", apply<U::sign>},
    {"Sin", apply<U::sin>},
    {"Sinh", apply<U::sinh>},
    {"Softplus", apply<U::softplus>},
    {"Softsign", apply<U::softsign>},
    {"Sqrt", apply<U::sqrt>},
    {"Tan", apply<U::tan>},
    {"Tanh", apply<U::tanh>},
    {"Elu", [](Call& n) { return ValueIds{unary(n.b, U::elu, n[0], 1)}; }},
    {"Selu", scaled_elu},
    {"Relu6", [](Call& n) { return ValueIds{unary(n.b, U::clip, n[0], 0, 6)}; }},
    {"LeakyRelu", [](Call& n) { return ValueIds{unary(n.b, U::leaky_relu, n[0], n.real("alpha", 0.2F))}; }},
    {"Rsqrt", [](Call& n) { return ValueIds{unary(n.b, U::reciprocal, unary(n.b, U::sqrt, n[0]))}; }},
    {"Square", [](Call& n) { return ValueIds{squared(n.b, n[0])}; }},
    {"Expm1", [](Call& n) { return ValueIds{exp_minus_one(n.b, n[0])}; }},
    {"Log1p", [](Call& n) { return ValueIds{log_one_plus(n.b, n[0])}; }},
    {"Erfc", [](Call& n) { return ValueIds{complementary_error(n.b, n[0])}; }},
    {"IsFinite",
     [](Call& n) {
       return ValueIds{binary(n.b, B::less, unary(n.b, U::abs, n[0]), scalar_like(n.b, n[0], HUGE_VAL))};
     }},
    {"Cast", [](Call& n) { return ValueIds{cast(n.b, n[0], n.output_type("DstT", ElementType::f32))}; }},

    {"Add AddV2", combine<B::add>},
    {"Sub", combine<B::sub>},
    {"Mul", combine<B::mul>},
    {"Div RealDiv", combine<B::div>},
    {"TruncateDiv", truncating_divide},
    {"Pow", combine<B::pow>},
    {"Minimum", combine<B::min>},
    {"Maximum", combine<B::max>},
    {"FloorMod", combine<B::mod>},
    {"Mod TruncateMod", combine<B::fmod>},
    {"Equal", combine<B::equal>},
    {"Less", combine<B::less>},
    {"LessEqual", combine<B::less_or_equal>},
    {"Greater", combine<B::greater>},
    {"GreaterEqual", combine<B::greater_or_equal>},
    {"LogicalAnd", combine<B::logical_and>},
    {"LogicalOr", combine<B::logical_or>},
    {"BitwiseAnd", combine<B::bitwise_and>},
    {"BitwiseOr", combine<B::bitwise_or>},
    {"BitwiseXor", combine<B::bitwise_xor>},
    {"LeftShift", shift_bits<B::shift_left>},
    {"RightShift", shift_bits<B::shift_right>},
    {"NotEqual", [](Call& n) { return ValueIds{negated(n.b, binary(n.b, B::equal, n[0], n[1]))}; }},
    {"SquaredDifference", [](Call& n) { return ValueIds{squared(n.b, sub(n.b, n[0], n[1]))}; }},
    {"DivNoNan", [](Call& n) { return ValueIds{zero_where_zero(n.b, n[1], div(n.b, n[0], n[1]))}; }},
    {"MulNoNan", [](Call& n) { return ValueIds{zero_where_zero(n.b, n[1], mul(n.b, n[0], n[1]))}; }},
    {"Xdivy", [](Call& n) { return ValueIds{zero_where_zero(n.b, n[0], div(n.b, n[0], n[1]))}; }},
    {"Xlogy", [](Call& n) { return ValueIds{zero_where_zero(n.b, n[0], mul(n.b, n[0], unary(n.b, U::log, n[1])))}; }},
    {"ClipByValue", [](Call& n) { return ValueIds{clamp(n.b, n[0], n[1], n[2])}; }},
    {"FloorDiv", floor_divide},
    {"Atan2", [](Call& n) { return ValueIds{arc_tangent(n.b, n[0], n[1])}; }},
    {"AddN AccumulateNV2", add_all},
    {"Bucketize", bucketize},

    {"Sum", reduction<R::sum>},
    {"Mean", reduction<R::mean>},
    {"Max", reduction<R::max>},
    {"Min", reduction<R::min>},
    {"Prod", reduction<R::prod>},
    {"EuclideanNorm", reduction<R::l2>},
    {"Any", [](Call& n) { return ValueIds{any_of(n, n[0])}; }},
    {"All", [](Call& n) { return ValueIds{negated(n.b, any_of(n, negated(n.b, n[0])))}; }},
    {"L2Loss",
     [](Call& n) {
       return ValueIds{mul(n.b, n.b.emit(Reduce{R::sum_square, false}, {n[0]}), scalar_like(n.b, n[0], 0.5))};
     }},
    {"ArgMax", [](Call& n) { return arg_reduce(n, true); }},
    {"ArgMin", [](Call& n) { return arg_reduce(n, false); }},
    {"TopK TopKV2", top_k},
    {"Cumsum", [](Call& n) { return n.b.emit_all(CumSum{n.flag("exclusive"), n.flag("reverse")}, {n[0], n[1]}); }},
    {"Softmax", [](Call& n) { return n.b.emit_all(Softmax{}, {n[0]}); }},
    {"LogSoftmax", [](Call& n) { return n.b.emit_all(Softmax{.log = true}, {n[0]}); }},
    {"MatMul", matrix_product},
    {"BatchMatMul BatchMatMulV2 BatchMatMulV3", batched_matrix_product},

    {"FakeQuantWithMinMaxArgs",
     [](Call& n) {
       return ValueIds{fake_quantize(n.b, n[0], scalar_like(n.b, n[0], n.real("min", -6)),
                                     scalar_like(n.b, n[0], n.real("max", 6)), n.integer("num_bits", 8),
                                     n.flag("narrow_range"))};
     }},

    {"RFFT RFFT2D",
     [](Call& n) { return ValueIds{real_fourier_transform(n.b, n[0], known_integers(n.b, n[1], "length"))}; }},
    {"Real", [](Call& n) { return ValueIds{complex_part(n.b, n[0], 0)}; }},
    {"Imag", [](Call& n) { return ValueIds{complex_part(n.b, n[0], 1)}; }},
    {"ComplexAbs", magnitude},
};

}  // namespace

Table math_ops() { return kMathOps; }

ValueId clamp(Builder& b, ValueId x, ValueId low, ValueId high) {
  return binary(b, B::max, binary(b, B::min, x, high), low);
}

ValueId round_half_away(Builder& b, ValueId x) {
  // Adding a half would round the largest number below it up to 1, and change odd numbers that have no fraction.
  const ValueId size = unary(b, U::abs, x);
  const ValueId below = unary(b, U::floor, size);
  const ValueId goes_up = binary(b, B::greater_or_equal, sub(b, size, below), scalar_like(b, x, 0.5));
  return mul(b, unary(b, U::sign, x), add(b, below, cast(b, goes_up, b.element(x))));
}

ValueId real_fourier_transform(Builder& b, ValueId x, const Ints& lengths) {
  if (lengths.empty() || lengths.size() > 2) throw InvalidModel("it cannot transform to the lengths {}", lengths);
  for (int64_t i = 0; i < std::ssize(lengths); ++i) {
    if (lengths[i] < 1 || lengths[i] > kLongestTransform) {
      throw Unsupported("its length of {} is outside the limits of 1 to {}", lengths[i], kLongestTransform);
    }
    x = fitted(b, x, i - std::ssize(lengths), lengths[i]);
  }
  const ValueId y = transform_last_axis(b, x, lengths.back(), lengths.back() / 2 + 1);
  if (lengths.size() == 1 || lengths[0] == 1) return y;

  const size_t rank = b.rank(x);
  const auto columns = [&](int64_t part) {
    return transform_last_axis(b, transpose_matrices(b, complex_part(b, y, part)), lengths[0], lengths[0], part == 1);
  };
  Ints order = first_integers(rank + 1);
  std::swap(order[rank - 1], order[rank - 2]);
  return transpose(b, add(b, columns(0), columns(1)), order);
}

}  // namespace brink::formats::tf_ops
