#include <limits>

#include "base/errors.h"
#include "formats/common/tf_ops/tf_ops.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/scatter.h"
#include "ops/indexing/top_k.h"
#include "ops/vision/non_max_suppression.h"

namespace brink::formats::tf_ops {
namespace {

using namespace ops;
using B = Binary::Function;

/// Below every score. It is finite, since not every runtime that a model is converted for sorts infinities.
constexpr double kNoScore = std::numeric_limits<float>::lowest();

ValueId count_true(Builder& b, ValueId flags) {
  return reduce(b, Reduce::Function::sum, cast(b, flags, ElementType::i32), {-1}, false);
}

ValueId as_threshold(Builder& b, ValueId x) { return reshape(b, cast(b, x, ElementType::f32), Ints{1}); }

/// The indices of the boxes that are kept, their scores and their number.
ValueIds suppress(Call& n) {
  Builder& b = n.b;
  if (n.optional(5) && known_real(b, n[5], "soft_nms_sigma") != 0)
    throw Unsupported("soft suppression is not supported");
  const ValueId overlap = n.optional(3) ? n[3] : scalar(b, ElementType::f32, n.real("iou_threshold", 0.5F));
  const ValueId least = n.optional(4) ? n[4] : scalar(b, ElementType::f32, kNoScore);
  const ValueId rows =
      b.emit(NonMaxSuppression{}, {unsqueeze(b, n[0], {0}), unsqueeze(b, n[1], {0, 1}), as_list(b, n[2]),
                                   as_threshold(b, overlap), as_threshold(b, least)});
  ValueId kept = squeeze(b, slice(b, rows, 1, 2, 3), {1});
  ValueId scores = gather(b, n[1], kept);
  const ValueId count = cast(b, squeeze(b, size_of_axis(b, kept, 0), {0}), ElementType::i32);
  if (n.flag("pad_to_max_output_size")) {
    const int64_t most = known_integer(b, n[2], "max_output_size");
    kept = fitted(b, kept, 0, most);
    scores = fitted(b, scores, 0, most);
  }
  return {cast(b, kept, ElementType::i32), scores, count};
}

ValueIds suppress_without_scores(Call& n) {
  const ValueIds results = suppress(n);
  return {results[0], results[2]};
}

ValueIds suppress_in_each_class(Call& n) {
  Builder& b = n.b;
  if (b.shape(n[0])[2].known().value_or(1) != 1) throw Unsupported("separate boxes for each class are not supported");
  const ValueId boxes = squeeze(b, n[0], {2});
  SuppressionLimits limits{known_integer(b, n[2], "max_output_size_per_class"),
                           known_integer(b, n[3], "max_total_size"), known_real(b, n[4], "iou_threshold"),
                           known_real(b, n[5], "score_threshold")};
  if (n.flag("pad_per_class")) {
    limits.total = std::min(limits.total, checked_multiply(limits.per_class, b.shape(n[1])[2].value()));
  }
  const Detections found = best_detections(b, boxes, transpose(b, n[1], {0, 2, 1}), limits);
  ValueId corners = detected_rows(b, boxes, found);
  if (n.flag("clip_boxes", true)) corners = unary(b, Unary::Function::clip, corners, 0, 1);
  return {corners, found.scores, cast(b, found.classes, ElementType::f32), count_true(b, found.valid)};
}

constexpr Entry kDetectionOps[] = {
    {"NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4", suppress_without_scores},
    {"NonMaxSuppressionV5", suppress},
    {"CombinedNonMaxSuppression", suppress_in_each_class},
};

}  // namespace

Table detection_ops() { return kDetectionOps; }

Detections best_detections(Builder& b, ValueId boxes, ValueId scores, const SuppressionLimits& limits) {
  if (limits.per_class < 1 || limits.total < 1) {
    throw InvalidModel("it keeps {} detections for each class and {} in all", limits.per_class, limits.total);
  }
  const auto threshold = [&](double value) { return as_threshold(b, scalar(b, ElementType::f32, value)); };
  const ValueId rows =
      b.emit(NonMaxSuppression{}, {boxes, scores, integers(b, {std::min(limits.per_class, limits.total)}),
                                   threshold(limits.overlap), threshold(limits.score)});
  // Putting the survivors back in their places gives sizes that no longer depend on the data.
  const ValueId none = scalar_like(b, scores, kNoScore);
  ValueId kept = b.emit(ScatterND{}, {fill(b, none, shape_of(b, scores)), rows, b.emit(GatherND{}, {scores, rows})});
  const ValueId batch = size_of_axis(b, scores, 0);
  const ValueId total = integers(b, {limits.total});
  const ValueId box_count = size_of_axis(b, scores, 2);
  kept = reshape(b, kept, joined_lists(b, {batch, mul(b, size_of_axis(b, scores, 1), box_count)}));
  const ValueIds best =
      b.emit_all(TopK{}, {concat(b, {kept, fill(b, none, joined_lists(b, {batch, total}))}, 1), total});

  const ValueId valid = binary(b, B::greater, best[0], none);
  const ValueId place = where(b, valid, best[1], scalar_like(b, best[1], 0));
  const ValueId classes = div(b, place, box_count);
  return {sub(b, place, mul(b, classes, box_count)), classes, where(b, valid, best[0], scalar_like(b, scores, 0)),
          valid};
}

ValueId detected_rows(Builder& b, ValueId x, const Detections& detections) {
  const ValueId rows = b.emit(GatherND{.batch_axes = 1}, {x, unsqueeze(b, detections.box_indices, {2})});
  return where(b, unsqueeze(b, detections.valid, {2}), rows, scalar_like(b, x, 0));
}

}  // namespace brink::formats::tf_ops
