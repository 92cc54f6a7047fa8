#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "formats/common/tf_ops/detection.h"
#include "ops/indexing/top_k.h"

namespace brink::formats::tf_ops {
namespace {

using namespace ops;

/// From offsets against anchors, both as centre and size with y first, to two corners.
ValueId decoded_boxes(Builder& b, ValueId encodings, ValueId anchors, const NamedOptions& options) {
  const auto scaled = [&](int64_t first, std::string_view y_scale, std::string_view x_scale) {
    const ValueId scales = b.constant(Tensor::of<float>({2}, {options.real(y_scale), options.real(x_scale)}));
    return div(b, slice(b, encodings, -1, first, first + 2), scales);
  };
  const ValueId anchor_sizes = slice(b, anchors, -1, 2, 4);
  const ValueId centres = add(b, mul(b, scaled(0, "y_scale", "x_scale"), anchor_sizes), slice(b, anchors, -1, 0, 2));
  const ValueId growth = unary(b, Unary::Function::exp, scaled(2, "h_scale", "w_scale"));
  const ValueId halves = mul(b, growth, mul(b, anchor_sizes, scalar_like(b, anchors, 0.5)));
  return concat(b, {sub(b, centres, halves), add(b, centres, halves)}, -1);
}

}  // namespace

float NamedOptions::real(std::string_view name, std::optional<double> fallback) const {
  const auto found = numbers_.find(name);
  if (found == numbers_.end() && !fallback) throw InvalidModel("its option {} is missing", name);
  return static_cast<float>(found == numbers_.end() ? *fallback : found->second);
}

int64_t NamedOptions::count(std::string_view name, std::optional<double> fallback) const {
  const float value = real(name, fallback);
  if (!(value >= 1 && value <= 1e6F)) throw InvalidModel("its option {} is {}", name, value);
  return static_cast<int64_t>(value);
}

ValueIds postprocess_detections(Call& n, const NamedOptions& options) {
  Builder& b = n.b;
  const ValueId boxes = decoded_boxes(b, n[0], n[2], options);
  // A first column more than there are classes is the background.
  const ValueId scores = slice(b, n[1], 2, -options.count("num_classes"), INT64_MAX);
  const int64_t total = options.count("max_detections");
  const int64_t labels = options.count("max_classes_per_detection");
  // TFLite keeps a score that equals the threshold.
  SuppressionLimits limits{total, total, options.real("nms_iou_threshold"),
                           std::nextafter(options.real("nms_score_threshold"), -HUGE_VALF)};
  const auto finish = [&](ValueId corners, ValueId classes, ValueId best, const Detections& found) {
    const ValueId count = reduce(b, Reduce::Function::sum, cast(b, found.valid, ElementType::f32), {1}, false);
    ValueIds results{corners, cast(b, classes, ElementType::f32), best};
    for (ValueId& result : results) result = labels == 1 ? result : fitted(b, result, 1, total * labels);
    results.push_back(count);
    return results;
  };

  if (options.real("use_regular_nms", 0) != 0) {
    limits.per_class = options.count("detections_per_class", 100);
    const Detections found = best_detections(b, boxes, transpose(b, scores, {0, 2, 1}), limits);
    return finish(detected_rows(b, boxes, found), found.classes, found.scores, found);
  }

  // The fast form suppresses once, on each box's best score, and then lists the box under its best classes.
  const ValueId best_scores = unsqueeze(b, reduce(b, Reduce::Function::max, scores, {2}, false), {1});
  const Detections found = best_detections(b, boxes, best_scores, limits);
  const int64_t listed = std::min(labels, options.count("num_classes"));
  const ValueIds best = b.emit_all(TopK{}, {detected_rows(b, scores, found), integers(b, {listed})});
  const ValueId classes = where(b, unsqueeze(b, found.valid, {2}), best[1], scalar_like(b, best[1], 0));
  const ValueId corners = concat(b, ValueIds(listed, detected_rows(b, boxes, found)), 2);
  return finish(reshape(b, corners, {-1, total * listed, 4}), reshape(b, classes, {-1, total * listed}),
                reshape(b, best[0], {-1, total * listed}), found);
}

}  // namespace brink::formats::tf_ops
