#include <algorithm>
#include <cmath>
#include <limits>

#include "base/text.h"
#include "formats/common/tf_ops/tf_ops.h"
#include "formats/ir/element_types.h"
#include "formats/ir/read/quantization.h"
#include "formats/ir/read/translator.h"
#include "formats/ir/spellings.h"
#include "ops/core/elements.h"

namespace brink::formats::ir {
namespace {

using namespace ops;
using U = Unary::Function;
using B = Binary::Function;

float parameter(const NodeReader& n, size_t index, std::string_view what) {
  return static_cast<float>(known_real(n.b, n[index], what));
}

ValueId plain_binary(NodeReader& n) {
  B function = function_of(n.layer, kBinaryLayers);
  if (n.b.element(n[0]) == ElementType::boolean) {
    if (function == B::bitwise_and) function = B::logical_and;
    if (function == B::bitwise_or) function = B::logical_or;
    if (function == B::bitwise_xor) function = B::logical_xor;
  }
  return binary(n.b, function, n[0], n[1]);
}

ValueId divide(NodeReader& n) {
  Builder& b = n.b;
  if (is_float(b.element(n[0])) || !n.data.flag("m_pythondiv", true)) return div(b, n[0], n[1]);
  // Integers round down. Sizes are never negative, and stay symbolic as a plain quotient.
  const auto is_size = [&](ValueId x) {
    const auto dims = b.fact(x).dims();
    return dims && std::all_of(dims->begin(), dims->end(), [](const Dim& dim) { return provably_at_most(0, dim); });
  };
  if (is_size(n[0]) && is_size(n[1])) return div(b, n[0], n[1]);
  // The two kinds of remainder differ exactly where the two kinds of quotient do.
  const ValueId agree = binary(b, B::equal, binary(b, B::mod, n[0], n[1]), binary(b, B::fmod, n[0], n[1]));
  return sub(b, div(b, n[0], n[1]), cast(b, unary(b, U::logical_not, agree), b.element(n[0])));
}

ValueId squared_difference(NodeReader& n) {
  const ValueId difference = sub(n.b, n[0], n[1]);
  return mul(n.b, difference, difference);
}

ValueId prelu(NodeReader& n) {
  Builder& b = n.b;
  ValueId slope = n[1];
  if (const auto number = single_number(b, slope)) return unary(b, U::leaky_relu, n[0], static_cast<float>(*number));
  // A list as long as the channels lies along them. Any other slope broadcasts as usual.
  const Shape& shape = b.shape(n[0]);
  if (b.rank(slope) == 1 && shape.rank() > 2 && !provably_different(b.shape(slope)[0], shape[1])) {
    Ints along_channels(shape.rank() - 1, 1);
    along_channels[0] = -1;
    ValueId sizes = integers(b, along_channels);
    if (b.shape(slope)[0] != shape[1] && !provably_different(b.shape(slope)[0], shape.dims().back())) {
      const ValueId fits_channels = binary(b, B::equal, shape_of(b, slope), size_of_axis(b, n[0], 1));
      sizes = where(b, fits_channels, sizes, integers(b, Ints(along_channels.rbegin(), along_channels.rend())));
    }
    slope = reshape(b, slope, sizes);
  }
  return binary(b, B::prelu, n[0], slope);
}

ValueId gelu(NodeReader& n) {
  constexpr Spelling<U> kModes[] = {{"erf", U::gelu}, {"tanh", U::gelu_tanh}};
  return unary(n.b, n.data.choice("approximation_mode", kModes, "erf"), n[0]);
}

ValueId clamp(NodeReader& n) {
  const float low = n.data.real("min");
  const float high = n.data.real("max");
  if (is_float(n.b.element(n[0]))) return unary(n.b, U::clip, n[0], low, high);
  // An f32 cannot hold every bound of an integer.
  const ElementType type = n.b.element(n[0]);
  const double least = std::ceil(parse_real(n.data.text("min")).value());
  const double most = std::floor(parse_real(n.data.text("max")).value());
  if (static_cast<float>(least) == least && static_cast<float>(most) == most)
    return unary(n.b, U::clip, n[0], static_cast<float>(least), static_cast<float>(most));
  const auto bound = [&](double value) {
    return scalar(n.b, type, std::clamp(value, real_at(lowest_value(type), 0), real_at(highest_value(type), 0)));
  };
  return binary(n.b, B::min, binary(n.b, B::max, n[0], bound(least)), bound(most));
}

ValueId round_to_integer(NodeReader& n) {
  constexpr Spelling<bool> kToEven[] = {{"half_to_even", true}, {"half_away_from_zero", false}};
  if (!is_float(n.b.element(n[0]))) return n[0];
  return n.data.choice("mode", kToEven, "half_to_even") ? unary(n.b, U::round, n[0])
                                                        : tf_ops::round_half_away(n.b, n[0]);
}

ValueId plain_unary(NodeReader& n) {
  Builder& b = n.b;
  const U function = function_of(n.layer, kUnaryLayers);
  const ElementType type = b.element(n[0]);
  if (type == ElementType::boolean && function == U::bitwise_not) return unary(b, U::logical_not, n[0]);
  if (is_float(type) || !rounds_integers(function)) return unary(b, function, n[0]);
  return cast(b, tf_ops::round_half_away(b, unary(b, function, cast(b, n[0], ElementType::f64))), type);
}

/// On x86, a float that no i32 can hold becomes the lowest i32, and narrower types take the low bits of that.
ValueId converted_to(Builder& b, ValueId x, ElementType to) {
  constexpr float kBeyond = 0x1p31F;
  const Node* source = b.graph().producer(x);
  const auto* before = source != nullptr ? source->op.as<Unary>() : nullptr;
  const bool is_bounded =
      before != nullptr && before->function == U::clip && before->alpha >= -kBeyond && before->beta < kBeyond;
  const bool goes_through_i32 =
      to == ElementType::i32 || (!is_float(to) && to != ElementType::boolean && size_of(to) < sizeof(std::int32_t));
  if (is_float(b.element(x)) && goes_through_i32 && !is_bounded && b.constant_value(x) == nullptr) {
    x = where(b, binary(b, B::less, unary(b, U::abs, x), scalar_like(b, x, kBeyond)), x, scalar_like(b, x, -kBeyond));
  }
  return cast(b, x, to);
}

ValueId is_inf(NodeReader& n) {
  const bool negative = n.data.flag("detect_negative", true);
  const bool positive = n.data.flag("detect_positive", true);
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (negative && positive) return unary(n.b, U::is_inf, n[0]);
  // Nothing is less than minus infinity.
  return binary(n.b, negative || positive ? B::equal : B::less, n[0],
                scalar_like(n.b, n[0], positive ? kInfinity : -kInfinity));
}

ValueId is_finite(NodeReader& n) {
  return binary(n.b, B::less, unary(n.b, U::abs, n[0]),
                scalar_like(n.b, n[0], std::numeric_limits<double>::infinity()));
}

ValueId convert(NodeReader& n) {
  ValueId x = n[0];
  const auto asked = parse_type(n.data.text("destination_type"));
  // Narrowing to 16 bits still rounds, except where a whole version 10 model is labelled f16.
  const bool rounds = asked && is_half(*asked) && n.network.document().version > 10 && size_of(n.b.element(x)) > 1;
  if (rounds) x = cast(n.b, x, *asked);
  if (const ValueId integers = integers_behind(n.b, x, n.element("destination_type"))) return integers;
  return converted_to(n.b, x, n.element("destination_type"));
}

ValueId multiply(NodeReader& n) {
  const ValueId dequantized = as_dequantization(n);
  return dequantized ? dequantized : mul(n.b, n[0], n[1]);
}

}  // namespace

Translations elementwise_translations() {
  Translations readers = {
      {"Clamp", clamp},
      {"Convert", convert},
      {"ConvertLike", [](NodeReader& n) { return converted_to(n.b, n[0], n.b.element(n[1])); }},
      {"Divide", divide},
      {"Elu", [](NodeReader& n) { return unary(n.b, U::elu, n[0], n.data.real("alpha")); }},
      {"FakeQuantize", fake_quantize},
      {"Gelu", gelu},
      {"HardSigmoid",
       [](NodeReader& n) {
         return unary(n.b, U::hard_sigmoid, n[0], parameter(n, 1, "alpha"), parameter(n, 2, "beta"));
       }},
      {"HSigmoid", [](NodeReader& n) { return unary(n.b, U::hard_sigmoid, n[0], 1.0F / 6, 0.5F); }},
      {"Identity", [](NodeReader& n) { return n[0]; }},
      {"IsFinite", is_finite},
      {"IsInf", is_inf},
      {"NotEqual", [](NodeReader& n) { return unary(n.b, U::logical_not, binary(n.b, B::equal, n[0], n[1])); }},
      {"Multiply", multiply},
      {"PReLU", prelu},
      {"Round", round_to_integer},
      {"Select", [](NodeReader& n) { return where(n.b, n[0], n[1], n[2]); }},
      {"Selu",
       [](NodeReader& n) { return unary(n.b, U::selu, n[0], parameter(n, 1, "alpha"), parameter(n, 2, "lambda")); }},
      {"SquaredDifference", squared_difference},
      {"Swish", [](NodeReader& n) { return unary(n.b, U::swish, n[0], n.has(1) ? parameter(n, 1, "beta") : 1); }},
  };
  for (const auto& layer : kUnaryLayers) readers.emplace_back(layer.type, plain_unary);
  for (const auto& layer : kBinaryLayers) readers.emplace_back(layer.type, plain_binary);
  return readers;
}

}  // namespace brink::formats::ir
