// DetectionOutput from NonMaxSuppression and TopK. A box that is out of the running has the score kNoScore, so every
// tensor but the suppression's own result keeps a size that follows from the inputs'. Of equal scores TopK takes the
// first, so scores lie by image, prior and class, which is the order in which DetectionOutput breaks ties.
#include "ops/vision/detection_output.h"

#include <algorithm>
#include <limits>

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/common/composite/helpers.h"
#include "formats/common/composite/size_lists.h"
#include "formats/onnx/write/rewrites.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/scatter.h"
#include "ops/indexing/top_k.h"
#include "ops/movement/pad.h"
#include "ops/vision/non_max_suppression.h"

namespace brink::formats::onnx {
namespace {

using namespace ops;
using enum ElementType;
using B = Binary::Function;
using U = Unary::Function;

constexpr float kNoScore = std::numeric_limits<float>::lowest();

/// N is the number of images, P of priors and C of classes.
struct Detector {
  Builder& b;
  const DetectionOutput& op;
  ValueIds in;
  int64_t priors;
  int64_t classes;

  ValueId real(double value) const { return scalar(b, f32, value); }
  ValueId whole(int64_t value) const { return b.constant(from_integers(i64, {}, Ints{value})); }
  ValueId images() const { return list_element(b, shape_of(b, in[DetectionOutput::kScores]), 0); }
  /// [N, 1]
  ValueId image_numbers() const { return count_along(b, images(), 0, 2); }
  ValueId only_if(ValueId condition, ValueId scores) const { return where(b, condition, scores, real(kNoScore)); }
  ValueId has_score(ValueId scores) const { return binary(b, B::greater, scores, real(kNoScore)); }
  ValueId low_corners(ValueId boxes) const { return slice(b, boxes, -1, 0, 2); }
  ValueId high_corners(ValueId boxes) const { return slice(b, boxes, -1, 2, 4); }
  ValueId clipped_if(bool clips, ValueId boxes) const { return clips ? unary(b, U::clip, boxes, 0, 1) : boxes; }
  ValueIds best_of(ValueId scores, int64_t count) const { return b.emit_all(TopK{-1}, {scores, integers(b, {count})}); }
  /// `scores` at `positions` along the last axis of a tensor like `all`, and no scores elsewhere.
  ValueId spread(ValueId scores, ValueId positions, ValueId all) const {
    return b.emit(ScatterElements{-1}, {fill(b, real(kNoScore), shape_of(b, all)), positions, scores});
  }

  ValueId moved(ValueId boxes, ValueId offsets) const {
    ValueId by = reshape(b, offsets, Ints{-1, priors, op.classes_share_boxes ? 1 : classes, 4});
    if (!op.offsets_include_variance) {
      const int64_t first = priors * (op.pixel_priors ? 5 : 4);
      const ValueId numbers = reshape(b, in[DetectionOutput::kPriors], Ints{-1, 2 * first});
      by = mul(b, by, reshape(b, slice(b, numbers, 1, first, first + 4 * priors), Ints{-1, priors, 1, 4}));
    }
    if (!op.centered) return clipped_if(op.clip_before_suppression, add(b, boxes, by));
    const ValueId low = low_corners(boxes), high = high_corners(boxes);
    const ValueId size = sub(b, high, low);
    const ValueId centre = add(b, mul(b, low_corners(by), size), scaled(b, add(b, low, high), 0.5));
    const ValueId half = scaled(b, mul(b, unary(b, U::exp, high_corners(by)), size), 0.5);
    return clipped_if(op.clip_before_suppression, concat(b, {sub(b, centre, half), add(b, centre, half)}, -1));
  }

  /// [N * P, 4], or [N * P * C, 4] unless the classes share them.
  ValueId decoded_boxes() const {
    ValueId boxes =
        reshape(b, slice(b, in[DetectionOutput::kPriors], 1, 0, 1), Ints{-1, priors, 1, op.pixel_priors ? 5 : 4});
    if (op.pixel_priors) {
      const auto [height, width] = *op.pixel_priors;
      boxes =
          div(b, slice(b, boxes, -1, 1, 5), b.constant(from_integers(f32, {4}, Ints{width, height, width, height})));
    }
    if (at(in, DetectionOutput::kPriorOffsets)) boxes = moved(boxes, in[DetectionOutput::kPriorOffsets]);
    return reshape(b, moved(boxes, in[DetectionOutput::kOffsets]), Ints{-1, 4});
  }

  /// For positions among all the scores.
  ValueId boxes_at(ValueId boxes, ValueId positions) const {
    return gather(b, boxes, op.classes_share_boxes ? div(b, positions, whole(classes)) : positions);
  }

  /// [N, P, C]: the scores that pass the thresholds.
  ValueId candidates() const {
    Ints competes(classes, op.most_candidates != 0 && op.most_kept != 0 ? 1 : 0);
    if (op.background_class >= 0 && op.background_class < classes) competes[*op.background_class] = 0;
    if (op.best_class_only) competes[0] = 0;
    ValueId scores = only_if(b.constant(from_integers(boolean, {classes}, competes)),
                             reshape(b, in[DetectionOutput::kScores], Ints{-1, priors, classes}));
    if (at(in, DetectionOutput::kObjectness)) {
      const ValueId objectness = slice(b, reshape(b, in[DetectionOutput::kObjectness], Ints{-1, priors, 2}), 2, 1, 2);
      scores = where(b, binary(b, B::less, objectness, real(op.objectness_threshold)), real(kNoScore), scores);
    }
    const B passes = op.best_class_only && op.score_threshold > -1 ? B::greater_or_equal : B::greater;
    const float threshold = op.best_class_only ? std::max(op.score_threshold, -1.0F) : op.score_threshold;
    scores = only_if(binary(b, passes, scores, real(threshold)), scores);
    if (!op.best_class_only) return scores;

    const ValueIds winners = best_of(scores, 1);
    ValueId best = reshape(b, winners[0], Ints{-1, priors});
    if (op.most_candidates > 0 && op.most_candidates < priors) {
      const ValueIds entrants = best_of(best, *op.most_candidates);
      best = spread(entrants[0], entrants[1], best);
    }
    return spread(unsqueeze(b, best, {2}), winners[1], scores);
  }

  /// [N, P * C]: the scores that suppression leaves. Each class of each image is a sample of its own to that.
  ValueId survivors(ValueId boxes, int64_t entrants) const {
    const ValueId all = candidates();
    const ValueIds best = best_of(transpose(b, all, {0, 2, 1}), entrants);
    const ValueId prior = add(b, best[1], unsqueeze(b, mul(b, image_numbers(), whole(priors)), {2}));
    const ValueId labels = b.constant(from_integers(i64, {classes, 1}, first_integers(classes)));
    const ValueId positions = reshape(b, add(b, mul(b, prior, whole(classes)), labels), Ints{-1, 1, entrants});
    const ValueId scores = reshape(b, best[0], Ints{-1, 1, entrants});
    // A box that is inside out overlaps nothing, but NonMaxSuppression would turn it round.
    const ValueId rivals = boxes_at(boxes, squeeze(b, positions, {1}));
    const ValueId low = low_corners(rivals);
    const ValueId rows = b.emit(NonMaxSuppression{},
                                {concat(b, {low, binary(b, B::max, low, high_corners(rivals))}, -1), scores,
                                 integers(b, {entrants}), real(std::min(op.overlap_threshold, 1.0F)), real(kNoScore)});
    const ValueId kept =
        spread(b.emit(GatherND{}, {scores, rows}), b.emit(GatherND{}, {positions, rows}), reshape(b, all, Ints{-1}));
    return reshape(b, kept, Ints{-1, priors * classes});
  }

  /// `rows` is what the output has for each image.
  ValueId detections(int64_t rows) const {
    const ValueId boxes = decoded_boxes();
    const int64_t entrants = op.most_candidates > 0 ? std::min(*op.most_candidates, priors) : priors;
    const int64_t most = std::min(rows, entrants * classes);
    const ValueIds best = best_of(survivors(boxes, entrants), most);
    const ValueId scores = reshape(b, best[0], Ints{-1});
    const ValueId positions = reshape(b, add(b, best[1], mul(b, image_numbers(), whole(priors * classes))), Ints{-1});
    const ValueId image = cast(b, div(b, positions, whole(priors * classes)), f32);
    const ValueId label = cast(b, binary(b, B::mod, positions, whole(classes)), f32);
    ValueIds columns{image, op.best_class_only ? sub(b, label, real(1)) : label, scores};
    for (ValueId& column : columns) column = unsqueeze(b, column, {1});
    columns.push_back(clipped_if(op.clip_after_suppression, boxes_at(boxes, positions)));
    const ValueId is_found = has_score(scores);
    ValueId table = where(b, unsqueeze(b, is_found, {1}), concat(b, columns, 1), real(0));

    // The rows fall by score, and keep that order within each class of each image.
    const ValueId rank = only_if(is_found, sub(b, scaled(b, image, -static_cast<double>(classes)), label));
    table = gather(b, table, b.emit_all(TopK{0}, {rank, mul(b, images(), integers(b, {most}))})[1]);
    if (rows > most) {
      const ValueId missing = mul(b, images(), integers(b, {rows - most}));
      table = b.emit(Pad{}, {table, joined_lists(b, {integers(b, {0, 0}), missing, integers(b, {0})})});
    }
    const ValueId found = reduce(b, Reduce::Function::sum, cast(b, is_found, i64), {0}, false);
    const ValueId is_end = binary(b, B::equal, count_along(b, mul(b, images(), integers(b, {rows})), 0, 2), found);
    const ValueId end_row = b.constant(from_integers(f32, {7}, Ints{-1, 0, 0, 0, 0, 0, 0}));
    return unsqueeze(b, where(b, is_end, end_row, table), {0, 1});
  }
};

}  // namespace

Replacement legalize_detection_output(Builder& b, const Op& op, const ValueIds& in) {
  const auto* layer = op.as<DetectionOutput>();
  if (layer == nullptr) return std::nullopt;
  if (layer->overlap_threshold < 0) throw Unsupported("ONNX's suppression takes no negative threshold");
  const auto prior_numbers = b.shape(in[DetectionOutput::kPriors])[2].known();
  const auto score_count = b.shape(in[DetectionOutput::kScores])[1].known();
  if (!(prior_numbers > 0 && score_count > 0))
    throw Unsupported("in ONNX it needs a fixed number of priors, which {} gives", Remedy::input_shape);
  const int64_t priors = *prior_numbers / (layer->pixel_priors ? 5 : 4);
  Detector detector{b, *layer, in, priors, *score_count / priors};
  for (ValueId& input : detector.in) input = cast(b, input, f32);
  const int64_t rows = layer->rows_per_image(priors, detector.classes).value();
  return ValueIds{cast(b, detector.detections(rows), b.element(in[0]))};
}

}  // namespace brink::formats::onnx
