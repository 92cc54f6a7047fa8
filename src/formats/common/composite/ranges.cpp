#include "formats/common/composite/ranges.h"

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/common/composite/helpers.h"
#include "formats/common/composite/size_lists.h"
#include "ops/indexing/range.h"
#include "ops/movement/slice.h"

namespace brink::formats {

using namespace ops;

ValueId range_length(Builder& b, ValueId start, ValueId limit, ValueId delta) {
  if (const Tensor* step = b.constant_value(delta); step != nullptr && real_at(*step, 0) == 0) {
    throw InvalidModel("a range has the step 0");
  }
  const ValueId steps = unary(b, Unary::Function::ceil, div(b, sub(b, limit, start), delta));
  return cast(b, unary(b, Unary::Function::relu, steps), ElementType::i64);
}

ValueId progression(Builder& b, ValueId start, ValueId delta, ValueId length) {
  return add(b, mul(b, cast(b, count_up(b, length), b.element(start)), delta), start);
}

ValueId multiplied_range(Builder& b, ValueId start, ValueId limit, ValueId delta) {
  if (!is_float(b.element(start))) return b.emit(Range{}, {start, limit, delta});
  return progression(b, start, delta, range_length(b, start, limit, delta));
}

ValueId accumulated_range(Builder& b, ValueId start, ValueId limit, ValueId delta) {
  if (!is_float(b.element(start))) return b.emit(Range{}, {start, limit, delta});
  const ValueId length = as_list(b, range_length(b, start, limit, delta));
  // A step further, so that it is long enough however the two counts are rounded.
  const ValueId longer = b.emit(Range{}, {start, add(b, limit, delta), delta});
  return b.emit(Slice{}, {longer, integers(b, {0}), length});
}

}  // namespace brink::formats
