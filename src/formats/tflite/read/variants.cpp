// The builtins that mirror an operator of TensorFlow, but give other results than it on some values.
#include <algorithm>
#include <cmath>
#include <limits>

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/common/composite/ranges.h"
#include "formats/common/composite/strided_slice.h"
#include "formats/common/tf_ops/detection.h"
#include "formats/tflite/read/quantization.h"
#include "ops/core/elements.h"
#include "ops/quantized/lookup.h"
#include "ops/quantized/quantized.h"
#include "ops/quantized/tflite/fixed_point.h"

namespace brink::formats::tflite {
namespace {

using namespace ops;
using tf_ops::Call;
using B = Binary::Function;
using U = Unary::Function;

ValueIds as_in_tensorflow(Call& n) {
  return tf_ops::find_translation(NodeReader::operator_of(n).builtin->tensorflow_name)(n);
}

/// A float outside the range of an integer type becomes its nearest end, and NaN its highest value.
ValueIds saturating_cast(Call& n) {
  Builder& b = n.b;
  const ElementType to = n.output_type("", ElementType::f32);
  if (!is_float(b.element(n[0])) || is_float(to) || to == ElementType::boolean) return as_in_tensorflow(n);
  const ValueId x = b.element(n[0]) == ElementType::f64 ? n[0] : cast(b, n[0], ElementType::f32);
  const double highest = real_at(highest_value(to), 0);
  const ValueId fits = binary(b, B::less, x, scalar_like(b, x, highest + 1));
  const ValueId raised = unary(b, U::clip, x, static_cast<float>(real_at(lowest_value(to), 0)), HUGE_VALF);
  // A float holds the highest value of a short type only.
  if (size_of(to) <= sizeof(std::int16_t)) return {cast(b, where(b, fits, raised, scalar_like(b, x, highest)), to)};
  return {where(b, fits, cast(b, raised, to), b.constant(highest_value(to)))};
}

/// TFLite divides floats in f64, so 1 // 0.1F is 9. The remainder is exact, and gives the same on devices without f64.
ValueIds floor_of_exact_quotient(Call& n) {
  Builder& b = n.b;
  if (!is_float(b.element(n[0]))) return as_in_tensorflow(n);
  const ValueId fraction = div(b, binary(b, B::mod, n[0], n[1]), n[1]);
  const ValueId is_finite = binary(b, B::less_or_equal, fraction, scalar_like(b, fraction, 1));
  const ValueId zero = scalar_like(b, fraction, 0);
  const ValueId quotient = div(b, n[0], n[1]);
  const ValueId whole = unary(b, U::round, sub(b, quotient, where(b, is_finite, fraction, zero)));
  // The difference loses the sign of a zero.
  return {where(b, binary(b, B::equal, whole, zero), unary(b, U::floor, quotient), whole)};
}

/// -0 gives 0.
ValueIds sign_of(Call& n) {
  const ValueId zero = scalar_like(n.b, n[0], 0);
  return {where(n.b, binary(n.b, B::equal, n[0], zero), zero, unary(n.b, U::sign, n[0]))};
}

/// A function of levels of 8 or 16 bits, as a table of i32.
ValueId tabulated(Builder& b, ValueId levels, const std::function<int64_t(int64_t)>& function) {
  const ElementType type = b.element(levels);
  if (is_float(type) || size_of(type) > sizeof(std::int16_t)) throw InvalidModel("its quantised input is {}", type);
  Ints table = to_integers(all_levels(type));
  for (int64_t& level : table) level = function(level);
  const ValueId places = sub(b, cast(b, levels, ElementType::i32), scalar(b, ElementType::i32, lowest_level(type)));
  return gather(b, b.constant(from_integers(ElementType::i32, {std::ssize(table)}, table)), places);
}

/// The reals that levels stand for in whole 256ths, as TFLite's fixed point rounds them.
ValueId in_256ths(Builder& b, ValueId levels, const Quantization& quantization) {
  const auto multiplier = ops::tflite::Multiplier::of(quantization.scales[0]);
  return tabulated(b, levels,
                   [&](int64_t level) { return multiplier.times((level - quantization.zero_points[0]) * 256); });
}

/// The caller stores the result, unless that has 32 bits: no integer kernel gives so many, and a float has too few.
ValueIds quantize_result(Call& n) {
  const OperatorDef& op = NodeReader::operator_of(n);
  if (!op.outputs[0]->quantization) throw InvalidModel("its output is not quantised");
  if (!widens_levels(op)) return {n[0]};
  const QuantizationPtr from = checked_quantization(*op.inputs[0], false);
  const QuantizationPtr to = checked_quantization(*op.outputs[0], false);
  const auto multiplier = ops::tflite::Multiplier::of(double{from->scales[0]} / to->scales[0]);
  return {tabulated(n.b, n[0], [&](int64_t level) {
    return std::clamp<int64_t>(multiplier.times(level - from->zero_points[0]) + to->zero_points[0], INT32_MIN,
                               INT32_MAX);
  })};
}

/// Quantised bytes are compared after that rounding, and so are 16 bits for equality. Other integers are as stored.
ValueIds compare_levels(Call& n) {
  const OperatorDef& op = NodeReader::operator_of(n);
  const auto is_rounded = [&](size_t index) {
    const size_t width = size_of(n.b.element(n[index]));
    return op.inputs[index]->quantization &&
           (width == 1 || (width == 2 && (op.name == "EQUAL" || op.name == "NOT_EQUAL")));
  };
  if (is_rounded(0) && is_rounded(1)) {
    for (const size_t i : {0, 1}) n.inputs[i] = in_256ths(n.b, n[i], *checked_quantization(*op.inputs[i], false));
  }
  return as_in_tensorflow(n);
}

/// NaN is past every boundary, and f64 keeps its digits.
ValueIds count_boundaries_passed(Call& n) {
  Builder& b = n.b;
  const std::vector<float> bounds = n.reals("boundaries");
  const ElementType type = b.element(n[0]) == ElementType::f64 ? ElementType::f64 : ElementType::f32;
  const ValueId is_ahead = binary(b, B::less, unsqueeze(b, cast(b, n[0], type), {-1}),
                                  b.constant(converted(Tensor::of({std::ssize(bounds)}, bounds), type)));
  return {reduce(b, Reduce::Function::sum, cast(b, unary(b, U::logical_not, is_ahead), ElementType::i32), {-1}, false)};
}

/// With the option `offset`, each end counts from where its axis really starts.
ValueId ends_from_offsets(Call& n, const Ints& steps, const SliceMasks& masks) {
  Builder& b = n.b;
  if (masks.ellipsis != 0 || masks.new_axis != 0)
    throw Unsupported("offsets with an ellipsis or a new axis are not supported");
  ValueIds ends;
  for (int64_t axis = 0; axis < std::ssize(steps); ++axis) {
    const ValueId size = size_of_axis(b, n[0], axis);
    const ValueId lowest = integers(b, {steps[axis] > 0 ? 0 : -1});
    const ValueId highest = add(b, size, lowest);
    const ValueId given = list_element(b, n[1], axis);
    const ValueId counted = where(b, binary(b, B::less, given, integers(b, {0})), add(b, given, size), given);
    ValueId start = tf_ops::clamp(b, counted, lowest, highest);
    if (((masks.begin >> axis) & 1) != 0) start = steps[axis] > 0 ? lowest : highest;
    ends.push_back(add(b, start, list_element(b, n[2], axis)));
  }
  return joined_lists(b, ends);
}

/// The begin mask also holds for an axis that is shrunk to one element.
ValueIds slice_by_strides(Call& n) {
  Builder& b = n.b;
  const auto mask = [&](std::string_view name) { return static_cast<std::uint32_t>(n.integer(name, 0)); };
  const SliceMasks masks{mask("begin_mask"), mask("end_mask"), mask("ellipsis_mask"), mask("new_axis_mask"),
                         mask("shrink_axis_mask")};
  const Ints steps = known_integers(b, n[3], "strides");
  if (steps.size() > std::numeric_limits<std::uint32_t>::digits) throw InvalidModel("it has {} strides", steps.size());
  ValueId begin = n[1];
  if ((masks.begin & masks.shrink) != 0) {
    ValueIds starts;
    for (int64_t i = 0; i < std::ssize(steps); ++i) {
      const bool is_masked = (((masks.begin & masks.shrink) >> i) & 1) != 0;
      starts.push_back(is_masked ? integers(b, {steps[i] > 0 ? 0 : -1}) : list_element(b, n[1], i));
    }
    begin = joined_lists(b, starts);
  }
  return {strided_slice(b, n[0], begin, n.flag("offset") ? ends_from_offsets(n, steps, masks) : n[2], n[3], masks)};
}

/// An overlap that equals the threshold also suppresses a box. So a threshold of 0 leaves only the best one.
ValueIds suppress_from_threshold(Call& n) {
  Builder& b = n.b;
  const ValueId threshold = as_scalar(b, n[3]);
  n.inputs[3] = mul(b, threshold, scalar_like(b, threshold, std::nextafter(1.0F, 0.0F)));
  ValueIds results = NodeReader::operator_of(n).name.ends_with("V5") ? tf_ops::suppress(n, true) : as_in_tensorflow(n);
  if (const Tensor* known = b.constant_value(threshold); known != nullptr && real_at(*known, 0) > 0) return results;
  ValueId& count = results.back();
  const ValueId is_positive = binary(b, B::greater, threshold, scalar_like(b, threshold, 0));
  count = where(b, is_positive, count, binary(b, B::min, count, scalar_like(b, count, 1)));
  const ValueId is_kept = binary(b, B::less, tf_ops::positions(b, n[2]), cast(b, count, ElementType::i64));
  for (ValueId& list : std::span(results).first(results.size() - 1))
    list = where(b, is_kept, list, scalar_like(b, list, 0));
  return results;
}

constexpr tf_ops::Entry kVariantOps[] = {
    {"CAST", saturating_cast},
    {"FLOOR_DIV", floor_of_exact_quotient},
    {"SIGN", sign_of},
    {"QUANTIZE", quantize_result},
    {"EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL", compare_levels},
    {"BUCKETIZE", count_boundaries_passed},
    {"RANGE",
     [](Call& n) {
       return ValueIds{accumulated_range(n.b, as_scalar(n.b, n[0]), as_scalar(n.b, n[1]), as_scalar(n.b, n[2]))};
     }},
    {"STRIDED_SLICE", slice_by_strides},
    {"NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5", suppress_from_threshold},
};

}  // namespace

tf_ops::Table variant_ops() { return kVariantOps; }

}  // namespace brink::formats::tflite
