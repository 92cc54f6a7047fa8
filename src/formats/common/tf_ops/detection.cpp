#include "formats/common/tf_ops/detection.h"

#include <limits>

#include "base/errors.h"
#include "formats/common/composite/soft_suppression.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/scatter.h"
#include "ops/indexing/top_k.h"
#include "ops/movement/expand.h"
#include "ops/movement/slice.h"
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

bool has_boxes_for_each_class(const Builder& b, ValueId x) { return b.shape(x).is_ranked() && b.rank(x) == 4; }

ValueId as_threshold(Builder& b, ValueId x) { return reshape(b, cast(b, x, ElementType::f32), Ints{1}); }

/// The indices of the boxes that are kept, and their scores.
std::pair<ValueId, ValueId> kept_by_hard_suppression(Call& n) {
  Builder& b = n.b;
  const ValueId overlap = n.optional(3) ? n[3] : scalar(b, ElementType::f32, n.real("iou_threshold", 0.5F));
  const ValueId least = n.optional(4) ? n[4] : scalar(b, ElementType::f32, kNoScore);
  const ValueId rows =
      b.emit(NonMaxSuppression{}, {unsqueeze(b, n[0], {0}), unsqueeze(b, n[1], {0, 1}), as_list(b, n[2]),
                                   as_threshold(b, overlap), as_threshold(b, least)});
  const ValueId kept = squeeze(b, slice(b, rows, 1, 2, 3), {1});
  return {kept, gather(b, n[1], kept)};
}

std::pair<ValueId, ValueId> kept_by_soft_suppression(Call& n, bool heeds_overlap) {
  Builder& b = n.b;
  const ValueId is_soft = binary(b, B::greater, n[5], scalar_like(b, n[5], 0));
  const ValueId overlap = heeds_overlap ? n[3] : where(b, is_soft, scalar_like(b, n[3], 2), n[3]);
  const ValueId most = binary(b, B::min, as_list(b, n[2]), size_of_axis(b, n[1], 0));
  const SoftSelection found =
      suppress_softly(b, reshape(b, n[0], Ints{1, -1, 4}), reshape(b, n[1], Ints{1, -1}), {most, n[5], overlap, n[4]});
  const auto filled_part = [&](ValueId x) {
    return b.emit(Slice{}, {squeeze(b, x, {0}), integers(b, {0}), as_list(b, found.counts)});
  };
  return {filled_part(found.indices), filled_part(found.scores)};
}

ValueIds suppress_without_scores(Call& n) {
  const ValueIds results = suppress(n, false);
  return {results[0], results[2]};
}

ValueIds suppress_in_each_class(Call& n) {
  Builder& b = n.b;
  // The boxes are [N, B, 1, 4] if the classes share them, and otherwise [N, B, C, 4].
  const bool are_shared = b.shape(n[0]).is_ranked() && b.shape(n[0])[2] == 1;
  const ValueId each_class = joined_lists(b, {size_of_axis(b, n[1], 2), integers(b, {4})});
  const ValueId boxes =
      are_shared ? squeeze(b, n[0], {2}) : transpose(b, b.emit(Expand{}, {n[0], each_class}), {0, 2, 1, 3});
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
    {"NonMaxSuppressionV5", [](Call& n) { return suppress(n, false); }},
    {"CombinedNonMaxSuppression", suppress_in_each_class},
};

}  // namespace

Table detection_ops() { return kDetectionOps; }

ValueIds suppress(Call& n, bool soft_form_heeds_overlap) {
  Builder& b = n.b;
  const bool is_hard = !n.optional(5) || (b.constant_value(n[5]) != nullptr && known_real(b, n[5], "sigma") == 0);
  auto [kept, scores] = is_hard ? kept_by_hard_suppression(n) : kept_by_soft_suppression(n, soft_form_heeds_overlap);
  const ValueId count = cast(b, squeeze(b, size_of_axis(b, kept, 0), {0}), ElementType::i32);
  if (n.flag("pad_to_max_output_size")) {
    const int64_t most = known_integer(b, n[2], "max_output_size");
    kept = fitted(b, kept, 0, most);
    scores = fitted(b, scores, 0, most);
  }
  return {cast(b, kept, ElementType::i32), scores, count};
}

Detections best_detections(Builder& b, ValueId boxes, ValueId scores, const SuppressionLimits& limits) {
  if (limits.per_class < 1 || limits.total < 1) {
    throw InvalidModel("it keeps {} detections for each class and {} in all", limits.per_class, limits.total);
  }
  const auto threshold = [&](double value) { return as_threshold(b, scalar(b, ElementType::f32, value)); };
  const ValueId batch = size_of_axis(b, scores, 0);
  const ValueId box_count = size_of_axis(b, scores, 2);
  const ValueId class_count = size_of_axis(b, scores, 1);
  if (has_boxes_for_each_class(b, boxes)) {
    // Each class then counts as a sample.
    boxes = reshape(b, boxes, joined_lists(b, {mul(b, batch, class_count), box_count, integers(b, {4})}));
    scores = reshape(b, scores, joined_lists(b, {mul(b, batch, class_count), integers(b, {1}), box_count}));
  }
  const ValueId rows =
      b.emit(NonMaxSuppression{}, {boxes, scores, integers(b, {std::min(limits.per_class, limits.total)}),
                                   threshold(limits.overlap), threshold(limits.score)});
  // Putting the survivors back in their places gives sizes that no longer depend on the data.
  const ValueId none = scalar_like(b, scores, kNoScore);
  ValueId kept = b.emit(ScatterND{}, {fill(b, none, shape_of(b, scores)), rows, b.emit(GatherND{}, {scores, rows})});
  const ValueId total = integers(b, {limits.total});
  kept = reshape(b, kept, joined_lists(b, {batch, mul(b, class_count, box_count)}));
  const ValueIds best =
      b.emit_all(TopK{}, {concat(b, {kept, fill(b, none, joined_lists(b, {batch, total}))}, 1), total});

  const ValueId valid = binary(b, B::greater, best[0], none);
  const ValueId place = where(b, valid, best[1], scalar_like(b, best[1], 0));
  const ValueId classes = div(b, place, box_count);
  return {sub(b, place, mul(b, classes, box_count)), classes, where(b, valid, best[0], scalar_like(b, scores, 0)),
          valid};
}

ValueId detected_rows(Builder& b, ValueId x, const Detections& detections) {
  ValueId places = unsqueeze(b, detections.box_indices, {2});
  if (has_boxes_for_each_class(b, x)) places = concat(b, {unsqueeze(b, detections.classes, {2}), places}, 2);
  const ValueId rows = b.emit(GatherND{.batch_axes = 1}, {x, places});
  return where(b, unsqueeze(b, detections.valid, {2}), rows, scalar_like(b, x, 0));
}

}  // namespace brink::formats::tf_ops
