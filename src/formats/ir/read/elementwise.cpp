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

float parameter(const Site& s, size_t index, std::string_view what) {
  return static_cast<float>(known_real(s.b, s[index], what));
}

ValueId plain_binary(Site& s) { return binary(s.b, function_of(s.layer, kBinaryLayers), s[0], s[1]); }

ValueId divide(Site& s) {
  Builder& b = s.b;
  if (is_float(b.element(s[0])) || !s.data.flag("m_pythondiv", true)) return div(b, s[0], s[1]);
  // Integers round down. Sizes are never negative, and stay symbolic as a plain quotient.
  const auto is_size = [&](ValueId x) {
    const auto dims = b.fact(x).dims();
    return dims && std::all_of(dims->begin(), dims->end(), [](const Dim& dim) { return provably_at_most(0, dim); });
  };
  if (is_size(s[0]) && is_size(s[1])) return div(b, s[0], s[1]);
  // The two kinds of remainder differ exactly where the two kinds of quotient do.
  const ValueId agree = binary(b, B::equal, binary(b, B::mod, s[0], s[1]), binary(b, B::fmod, s[0], s[1]));
  return sub(b, div(b, s[0], s[1]), cast(b, unary(b, U::logical_not, agree), b.element(s[0])));
}

ValueId squared_difference(Site& s) {
  const ValueId difference = sub(s.b, s[0], s[1]);
  return mul(s.b, difference, difference);
}

ValueId prelu(Site& s) {
  Builder& b = s.b;
  ValueId slope = s[1];
  if (const auto number = single_number(b, slope)) return unary(b, U::leaky_relu, s[0], static_cast<float>(*number));
  // A list as long as the channels lies along them. Any other slope broadcasts as usual.
  if (b.rank(slope) == 1 && b.rank(s[0]) > 2 && !provably_different(b.shape(slope)[0], b.shape(s[0])[1])) {
    Ints sizes(b.rank(s[0]) - 1, 1);
    sizes[0] = -1;
    slope = reshape(b, slope, sizes);
  }
  return binary(b, B::prelu, s[0], slope);
}

ValueId gelu(Site& s) {
  constexpr Spelling<U> kModes[] = {{"erf", U::gelu}, {"tanh", U::gelu_tanh}};
  return unary(s.b, s.data.choice("approximation_mode", kModes, "erf"), s[0]);
}

ValueId clamp(Site& s) {
  const float low = s.data.real("min");
  const float high = s.data.real("max");
  if (is_float(s.b.element(s[0]))) return unary(s.b, U::clip, s[0], low, high);
  // An f32 cannot hold every bound of an integer.
  const ElementType type = s.b.element(s[0]);
  const double least = std::ceil(parse_real(s.data.text("min")).value());
  const double most = std::floor(parse_real(s.data.text("max")).value());
  if (static_cast<float>(least) == least && static_cast<float>(most) == most)
    return unary(s.b, U::clip, s[0], static_cast<float>(least), static_cast<float>(most));
  const auto bound = [&](double value) {
    return scalar(s.b, type, std::clamp(value, real_at(lowest_value(type), 0), real_at(highest_value(type), 0)));
  };
  return binary(s.b, B::min, binary(s.b, B::max, s[0], bound(least)), bound(most));
}

ValueId round_to_integer(Site& s) {
  constexpr Spelling<bool> kToEven[] = {{"half_to_even", true}, {"half_away_from_zero", false}};
  if (!is_float(s.b.element(s[0]))) return s[0];
  return s.data.choice("mode", kToEven, "half_to_even") ? unary(s.b, U::round, s[0])
                                                        : tf_ops::round_half_away(s.b, s[0]);
}

ValueId plain_unary(Site& s) {
  Builder& b = s.b;
  const U function = function_of(s.layer, kUnaryLayers);
  const ElementType type = b.element(s[0]);
  if (is_float(type) || !rounds_integers(function)) return unary(b, function, s[0]);
  return cast(b, tf_ops::round_half_away(b, unary(b, function, cast(b, s[0], ElementType::f64))), type);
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

ValueId is_inf(Site& s) {
  const bool negative = s.data.flag("detect_negative", true);
  const bool positive = s.data.flag("detect_positive", true);
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (negative && positive) return unary(s.b, U::is_inf, s[0]);
  // Nothing is less than minus infinity.
  return binary(s.b, negative || positive ? B::equal : B::less, s[0],
                scalar_like(s.b, s[0], positive ? kInfinity : -kInfinity));
}

ValueId is_finite(Site& s) {
  return binary(s.b, B::less, unary(s.b, U::abs, s[0]),
                scalar_like(s.b, s[0], std::numeric_limits<double>::infinity()));
}

ValueId convert(Site& s) {
  ValueId x = s[0];
  const auto asked = parse_type(s.data.text("destination_type"));
  // Narrowing to 16 bits still rounds, except where a whole version 10 model is labelled f16.
  const bool rounds = asked && is_half(*asked) && s.network.document().version > 10 && size_of(s.b.element(x)) > 1;
  if (rounds) x = cast(s.b, x, *asked);
  if (const ValueId integers = integers_behind(s.b, x, s.element("destination_type"))) return integers;
  return converted_to(s.b, x, s.element("destination_type"));
}

ValueId multiply(Site& s) {
  const ValueId dequantized = as_dequantization(s);
  return dequantized ? dequantized : mul(s.b, s[0], s[1]);
}

}  // namespace

LayerReaders elementwise_readers() {
  LayerReaders readers = {
      {"Clamp", clamp},
      {"Convert", convert},
      {"ConvertLike", [](Site& s) { return converted_to(s.b, s[0], s.b.element(s[1])); }},
      {"Divide", divide},
      {"Elu", [](Site& s) { return unary(s.b, U::elu, s[0], s.data.real("alpha")); }},
      {"FakeQuantize", fake_quantize},
      {"Gelu", gelu},
      {"HardSigmoid",
       [](Site& s) { return unary(s.b, U::hard_sigmoid, s[0], parameter(s, 1, "alpha"), parameter(s, 2, "beta")); }},
      {"HSigmoid", [](Site& s) { return unary(s.b, U::hard_sigmoid, s[0], 1.0F / 6, 0.5F); }},
      {"Identity", [](Site& s) { return s[0]; }},
      {"IsFinite", is_finite},
      {"IsInf", is_inf},
      {"NotEqual", [](Site& s) { return unary(s.b, U::logical_not, binary(s.b, B::equal, s[0], s[1])); }},
      {"Multiply", multiply},
      {"PReLU", prelu},
      {"Round", round_to_integer},
      {"Select", [](Site& s) { return where(s.b, s[0], s[1], s[2]); }},
      {"Selu", [](Site& s) { return unary(s.b, U::selu, s[0], parameter(s, 1, "alpha"), parameter(s, 2, "lambda")); }},
      {"SquaredDifference", squared_difference},
      {"Swish", [](Site& s) { return unary(s.b, U::swish, s[0], s.has(1) ? parameter(s, 1, "beta") : 1); }},
  };
  for (const auto& layer : kUnaryLayers) readers.emplace_back(layer.type, plain_unary);
  for (const auto& layer : kBinaryLayers) readers.emplace_back(layer.type, plain_binary);
  return readers;
}

}  // namespace brink::formats::ir
