#pragma once

#include "graph/operators/build.h"

namespace brink::formats::tf_ops {

/// 2^bits levels that span about [low, high], moved so that zero is one of them.
class NudgedLevels {
 public:
  NudgedLevels(Builder& b, ValueId low, ValueId high, int64_t bits, bool narrow_range);

  /// How far x lies above the lowest level, once it is held between the ends.
  ValueId offset_of(ValueId x) const;
  /// y, or zero where the range is empty.
  ValueId unless_empty(ValueId y) const;

  ValueId step;
  /// 1 / step, but rounded only once.
  ValueId levels_per_unit;
  ValueId lowest;

 private:
  Builder& b_;
  ValueId range_;
  ValueId highest_;
};

}  // namespace brink::formats::tf_ops
