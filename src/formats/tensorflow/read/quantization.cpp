#include <cmath>
#include <limits>

#include "base/errors.h"
#include "formats/common/tf_ops/fake_quant.h"
#include "formats/tensorflow/read/node_reader.h"

namespace brink::formats::tensorflow {
namespace {

using namespace ops;
using tf_ops::Call;
using B = Binary::Function;

/// A range's bound, laid along the node's axis if it has one for each index.
ValueId bound(Call& n, size_t input) {
  const int64_t axis = n.integer("axis", -1);
  if (axis == -1) return reshape(n.b, n[input], Ints{});
  Ints sizes(n.b.rank(n[0]), 1);
  sizes[Axis(axis).in(sizes.size())] = -1;
  return reshape(n.b, n[input], sizes);
}

ValueIds dequantize(Call& n) {
  Builder& b = n.b;
  const ElementType stored = b.element(n[0]);
  if (is_float(stored)) throw InvalidModel("it needs integers, but its input is {}", b.fact(n[0]).type);
  const double levels = std::ldexp(1, 8 * static_cast<int>(size_of(stored)));
  const double lowest = stored == ElementType::u8 || stored == ElementType::u16 ? 0 : -levels / 2;
  const auto real = [&](double value) { return scalar(b, ElementType::f32, value); };
  const ValueId low = bound(n, 1);
  const ValueId high = bound(n, 2);
  ValueId y = cast(b, n[0], ElementType::f32);

  const std::string mode = n.text("mode", "MIN_COMBINED");
  if (mode == "SCALED") {
    ValueId step = div(b, high, real(lowest + levels - 1));
    if (lowest < 0) step = binary(b, B::max, step, div(b, low, real(lowest + (n.flag("narrow_range") ? 1 : 0))));
    y = mul(b, y, step);
  } else if (mode == "MIN_COMBINED" || mode == "MIN_FIRST") {
    const ValueId step = div(b, sub(b, high, low), real(levels - 1));
    // MIN_FIRST moves the range so that zero is one of the levels.
    const ValueId moved = mul(b, tf_ops::round_half_away(b, div(b, low, step)), step);
    const ValueId start = mode == "MIN_FIRST" ? where(b, binary(b, B::equal, low, high), low, moved) : low;
    y = add(b, mul(b, lowest < 0 ? sub(b, y, real(lowest)) : y, step), start);
  } else {
    throw InvalidModel("there is no mode '{}'", mode);
  }
  return {cast(b, y, n.output_type("dtype", ElementType::f32))};
}

ValueId round_half_up(Builder& b, ValueId x) {
  return unary(b, Unary::Function::floor, add(b, x, scalar_like(b, x, 0.5)));
}

ValueIds quantize_and_dequantize(Call& n) {
  Builder& b = n.b;
  const int64_t bits = n.optional(3) ? known_integer(b, n[3], "num_bits") : n.integer("num_bits", 8);
  if (bits < 1 || bits > 62) throw InvalidModel("it cannot quantise to {} bits", bits);
  const bool is_signed = n.flag("signed_input", true);
  const double levels = std::ldexp(1, static_cast<int>(bits));
  const ValueId first = scalar_like(b, n[0], is_signed ? -levels / 2 + (n.flag("narrow_range") ? 1 : 0) : 0);
  const ValueId last = scalar_like(b, n[0], (is_signed ? levels / 2 : levels) - 1);

  const bool range_given = n.flag("range_given", n.inputs.size() > 3);
  const auto extreme = [&](size_t input, Reduce::Function function) {
    if (range_given) return bound(n, input);
    Ints axes = first_integers(b.rank(n[0]));
    const int64_t axis = n.integer("axis", -1);
    if (axis != -1) axes.erase(axes.begin() + static_cast<int64_t>(Axis(axis).in(axes.size())));
    return reduce(b, function, n[0], axes, true);
  };
  // The end of the range that needs the coarser steps decides.
  const double most = b.element(n[0]) == ElementType::f16 ? 65504 : std::numeric_limits<float>::max();
  const auto levels_per_unit = [&](ValueId level, ValueId end) {
    const ValueId same_side = binary(b, B::greater, mul(b, level, end), scalar_like(b, end, 0));
    return where(b, same_side, div(b, level, end), scalar_like(b, end, most));
  };
  const ValueId low = extreme(1, Reduce::Function::min);
  const ValueId high = extreme(2, Reduce::Function::max);
  const ValueId by_low = levels_per_unit(first, low);
  const ValueId by_high = levels_per_unit(last, high);
  const ValueId low_decides = binary(b, B::less, by_low, by_high);
  const ValueId step = where(b, low_decides, div(b, low, first), div(b, high, last));
  ValueId x = n[0];
  if (range_given) {
    const ValueId least = where(b, low_decides, low, mul(b, first, step));
    x = tf_ops::clamp(b, x, least, where(b, low_decides, mul(b, last, step), high));
  }
  const ValueId exact = mul(b, x, where(b, low_decides, by_low, by_high));
  const bool is_half_up = n.text("round_mode", "HALF_TO_EVEN") == "HALF_UP";
  return {mul(b, is_half_up ? round_half_up(b, exact) : unary(b, Unary::Function::round, exact), step)};
}

/// The order of the steps decides the ties. One of the three operators divides where the others multiply.
ValueIds fake_quantize_between(Call& n, ValueId low, ValueId high, bool divides) {
  Builder& b = n.b;
  const tf_ops::NudgedLevels levels(b, low, high, n.integer("num_bits", 8), n.flag("narrow_range"));
  const ValueId zero = round_half_up(b, mul(b, unary(b, Unary::Function::neg, levels.lowest), levels.levels_per_unit));
  const ValueId offset = levels.offset_of(n[0]);
  const ValueId exact = divides ? div(b, offset, levels.step) : mul(b, offset, levels.levels_per_unit);
  return {levels.unless_empty(mul(b, round_half_up(b, sub(b, exact, zero)), levels.step))};
}

ValueIds fake_quantize_by_attributes(Call& n) {
  const ValueId low = scalar_like(n.b, n[0], n.real("min", -6));
  return fake_quantize_between(n, low, scalar_like(n.b, n[0], n.real("max", 6)), false);
}

constexpr tf_ops::Entry kQuantizationOps[] = {
    {"Dequantize", dequantize},
    {"FakeQuantWithMinMaxArgs", fake_quantize_by_attributes},
    {"FakeQuantWithMinMaxVars", [](Call& n) { return fake_quantize_between(n, n[1], n[2], true); }},
    {"FakeQuantWithMinMaxVarsPerChannel", [](Call& n) { return fake_quantize_between(n, n[1], n[2], false); }},
    {"QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4", quantize_and_dequantize},
};

}  // namespace

tf_ops::Table quantization_ops() { return kQuantizationOps; }

}  // namespace brink::formats::tensorflow
