// Each round keeps the best box of every list, and lowers the scores of the others by their overlap with it.
#include "formats/common/composite/soft_suppression.h"

#include <limits>

#include "formats/common/composite/calls.h"
#include "formats/common/composite/helpers.h"
#include "formats/common/composite/size_lists.h"
#include "ops/indexing/gather.h"

namespace brink::formats {
namespace {

/// The loop's values. Those before kKeys never change.
enum SoftValue : std::uint8_t {
  kLowCorners,
  kHighCorners,
  kAreas,
  kDecay,
  kMostOverlap,
  kLeastScore,
  kMostRounds,
  /// What the boxes are ranked by. A negative score rises as it decays, and the runtimes still rank it by its first.
  kKeys,
  kScores,
  kRound,
  kKeptIndices,
  kKeptScores,
  kKeptCounts,
};

/// The key of a box that is out. It is finite, since not every runtime sorts infinities.
constexpr double kSpentKey = std::numeric_limits<float>::lowest();

/// From [L, B, 2] to [L, B].
ValueId area_of(Builder& b, ValueId sides) {
  return ops::squeeze(b, ops::mul(b, ops::slice(b, sides, 2, 0, 1), ops::slice(b, sides, 2, 1, 2)), {2});
}

/// Of every box with the one at `best`, which is [L, 1].
ValueId overlaps_with(Builder& b, const ValueIds& values, ValueId best) {
  using namespace ops;
  using enum Binary::Function;
  const auto of_best = [&](ValueId x) { return b.emit(GatherND{.batch_axes = 1}, {x, unsqueeze(b, best, {2})}); };
  const ValueId zero = scalar(b, ElementType::f32, 0);
  const ValueId sides = ops::sub(b, binary(b, min, values[kHighCorners], of_best(values[kHighCorners])),
                                 binary(b, max, values[kLowCorners], of_best(values[kLowCorners])));
  const ValueId shared = area_of(b, binary(b, max, sides, zero));
  const ValueId both = ops::sub(b, ops::add(b, values[kAreas], of_best(values[kAreas])), shared);
  return where(b, binary(b, greater, shared, zero), ops::div(b, shared, both), zero);
}

ValueIds keep_best_boxes(Builder& b, const ValueIds& values) {
  using namespace ops;
  using B = Binary::Function;
  const auto both = [&](ValueId x, ValueId y) { return binary(b, B::logical_and, x, y); };
  const auto places_in = [&](ValueId lists) { return count_up(b, extent(b, lists, 1)); };
  const ValueId best = b.emit(ArgReduce{.axis = 1}, {values[kKeys]});
  const auto of_best = [&](ValueId x) { return b.emit(GatherElements{1}, {x, best}); };
  const ValueId is_found = binary(b, B::greater, of_best(values[kKeys]), values[kLeastScore]);
  const ValueId is_place = both(is_found, binary(b, B::equal, places_in(values[kKeptIndices]), values[kRound]));

  ValueIds next = values;
  next[kKeptIndices] = where(b, is_place, best, values[kKeptIndices]);
  next[kKeptScores] = where(b, is_place, of_best(values[kScores]), values[kKeptScores]);
  next[kKeptCounts] = add(b, values[kKeptCounts], cast(b, is_found, ElementType::i64));
  next[kRound] = add(b, values[kRound], scalar(b, ElementType::i64, 1));

  const ValueId overlaps = overlaps_with(b, values, best);
  const ValueId weights = unary(b, Unary::Function::exp, mul(b, mul(b, values[kDecay], overlaps), overlaps));
  next[kScores] = mul(b, values[kScores], weights);
  const ValueId is_out = binary(b, B::logical_or, binary(b, B::equal, places_in(values[kKeys]), best),
                                binary(b, B::greater, overlaps, values[kMostOverlap]));
  next[kKeys] = where(b, is_out, scalar(b, ElementType::f32, kSpentKey),
                      where(b, binary(b, B::less, next[kScores], values[kKeys]), next[kScores], values[kKeys]));
  return next;
}

ValueIds has_boxes_to_keep(Builder& b, const ValueIds& values) {
  using namespace ops;
  using B = Binary::Function;
  const ValueId best_key = reduce(b, Reduce::Function::max, values[kKeys], {0, 1}, false);
  return {binary(b, B::logical_and, binary(b, B::less, values[kRound], values[kMostRounds]),
                 binary(b, B::greater, best_key, values[kLeastScore]))};
}

}  // namespace

SoftSelection suppress_softly(Builder& b, ValueId boxes, ValueId scores, const SoftSuppressionRule& rule) {
  using namespace ops;
  using B = Binary::Function;
  const auto real = [&](double value) { return scalar(b, ElementType::f32, value); };
  const auto setting = [&](ValueId x) { return cast(b, as_scalar(b, x), ElementType::f32); };
  const ValueId lists = size_of_axis(b, scores, 0);
  const auto blank = [&](ValueId value, ValueId sizes) { return fill(b, value, joined_lists(b, {lists, sizes})); };
  const ElementType score_type = b.element(scores);
  // With a spare box, no list is empty.
  boxes = concat(b, {cast(b, boxes, ElementType::f32), blank(real(0), integers(b, {1, 4}))}, 1);
  scores = concat(b, {cast(b, scores, ElementType::f32), blank(real(kSpentKey), integers(b, {1}))}, 1);

  ValueIds values(kKeptCounts + 1);
  values[kLowCorners] = binary(b, B::min, slice(b, boxes, 2, 0, 2), slice(b, boxes, 2, 2, 4));
  values[kHighCorners] = binary(b, B::max, slice(b, boxes, 2, 0, 2), slice(b, boxes, 2, 2, 4));
  values[kAreas] = area_of(b, sub(b, values[kHighCorners], values[kLowCorners]));
  const ValueId sigma = setting(rule.sigma);
  values[kDecay] = where(b, binary(b, B::greater, sigma, real(0)), div(b, real(-0.5), sigma), real(0));
  values[kMostOverlap] = setting(rule.overlap);
  values[kLeastScore] = binary(b, B::max, setting(rule.score), real(kSpentKey));
  values[kMostRounds] = cast(b, as_scalar(b, rule.most), ElementType::i64);
  values[kKeys] = where(b, binary(b, B::greater, scores, values[kLeastScore]), scores, real(kSpentKey));
  values[kScores] = scores;
  values[kRound] = scalar(b, ElementType::i64, 0);
  values[kKeptIndices] = blank(values[kRound], as_list(b, rule.most));
  values[kKeptScores] = blank(real(0), as_list(b, rule.most));
  values[kKeptCounts] = blank(values[kRound], integers(b, {1}));
  const ValueIds last = emit_while(b, values, has_boxes_to_keep, keep_best_boxes);
  return {last[kKeptIndices], cast(b, last[kKeptScores], score_type), last[kKeptCounts]};
}

}  // namespace brink::formats
