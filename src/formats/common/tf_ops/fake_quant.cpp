#include "formats/common/tf_ops/fake_quant.h"

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/common/tf_ops/tf_ops.h"

namespace brink::formats::tf_ops {

using namespace ops;

NudgedLevels::NudgedLevels(Builder& b, ValueId low, ValueId high, int64_t bits, bool narrow_range)
    : b_(b), range_(sub(b, high, low)) {
  if (bits < 2 || bits > 16) throw InvalidModel("it cannot quantise to {} bits", bits);
  const ValueId first = scalar_like(b, low, narrow_range ? 1 : 0);
  const ValueId last = scalar_like(b, low, (1 << bits) - 1);
  const ValueId steps = sub(b, last, first);
  step = div(b, range_, steps);
  levels_per_unit = div(b, steps, range_);
  const ValueId zero = round_half_away(b, clamp(b, sub(b, first, div(b, low, step)), first, last));
  lowest = mul(b, sub(b, first, zero), step);
  highest_ = mul(b, sub(b, last, zero), step);
}

ValueId NudgedLevels::offset_of(ValueId x) const { return sub(b_, clamp(b_, x, lowest, highest_), lowest); }

ValueId NudgedLevels::unless_empty(ValueId y) const {
  const Tensor* width = b_.constant_value(range_);
  if (width != nullptr && width->size() == 1 && real_at(*width, 0) != 0) return y;
  const ValueId zero = scalar_like(b_, y, 0);
  return where(b_, binary(b_, Binary::Function::equal, range_, zero), zero, y);
}

ValueId fake_quantize(Builder& b, ValueId x, ValueId low, ValueId high, int64_t bits, bool narrow_range) {
  const NudgedLevels levels(b, low, high, bits, narrow_range);
  const ValueId exact = mul(b, levels.offset_of(x), levels.levels_per_unit);
  const ValueId level = unary(b, Unary::Function::floor, add(b, exact, scalar_like(b, x, 0.5)));
  return levels.unless_empty(add(b, mul(b, level, levels.step), levels.lowest));
}

}  // namespace brink::formats::tf_ops
