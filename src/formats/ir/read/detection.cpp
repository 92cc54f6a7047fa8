#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>

#include "formats/common/composite/region_yolo.h"
#include "formats/common/composite/soft_suppression.h"
#include "formats/ir/read/node_reader.h"
#include "formats/ir/spellings.h"
#include "graph/operators/prior_box.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/non_zero.h"
#include "ops/indexing/top_k.h"
#include "ops/movement/depth_to_space.h"
#include "ops/vision/detection_output.h"
#include "ops/vision/non_max_suppression.h"

namespace brink::formats::ir {
namespace {

using namespace ops;

constexpr size_t kMostBoxesPerCell = 4096;

void add_box(PriorBoxes& priors, const PriorBoxes::Box& box) {
  if (priors.boxes.size() == kMostBoxesPerCell)
    throw Unsupported("it has more than {} boxes in a cell", kMostBoxesPerCell);
  priors.boxes.push_back(box);
}

PriorBoxes priors_without_boxes(const NodeReader& n) {
  std::vector<float> variances = n.data.reals("variance");
  if (variances.size() < 2) variances.assign(4, variances.empty() ? 0.1F : float{variances[0]});
  if (variances.size() != 4) throw InvalidModel("it has {} variances, not 1 or 4", variances.size());
  return {{}, n.data.real("offset"), n.data.flag("clip"), {variances[0], variances[1], variances[2], variances[3]}};
}

/// The distinct ratios other than 1.
std::vector<float> aspect_ratios(const NodeReader& n) {
  std::vector<float> ratios{1};
  for (const float ratio : n.data.reals("aspect_ratio")) {
    if (!(ratio > 0)) throw InvalidModel("it has the aspect ratio {}", ratio);
    if (std::any_of(ratios.begin(), ratios.end(), [&](float known) { return std::abs(ratio - known) < 1e-6F; }))
      continue;
    ratios.push_back(ratio);
    if (n.data.flag("flip")) ratios.push_back(1 / ratio);
  }
  return {ratios.begin() + 1, ratios.end()};
}

/// Boxes of a fixed size repeat on a finer grid within the cell, at whole pixels.
void add_dense_boxes(const NodeReader& n, PriorBoxes& priors) {
  const std::vector<float> sizes = n.data.reals("fixed_size");
  const std::vector<float> densities = n.data.reals("density");
  if (densities.size() < sizes.size())
    throw InvalidModel("it has {} fixed sizes but {} densities", sizes.size(), densities.size());
  std::vector<float> ratios = n.data.reals("fixed_ratio");
  if (ratios.empty()) {
    ratios = aspect_ratios(n);
    ratios.insert(ratios.begin(), 1);
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (!(densities[i] >= 1 && densities[i] <= kMostBoxesPerCell))
      throw InvalidModel("it has the density {}", densities[i]);
    const int density = static_cast<int>(densities[i]);
    const float pitch = std::trunc(sizes[i] / static_cast<float>(density));
    const auto shift = [&](int index) { return pitch * (static_cast<float>(index) + 0.5F) - std::trunc(sizes[i] / 2); };
    for (const float ratio : ratios) {
      for (int spot = 0; spot < density * density; ++spot) {
        add_box(priors, {sizes[i] * std::sqrt(ratio), sizes[i] / std::sqrt(ratio), shift(spot % density),
                         shift(spot / density), false, true});
      }
    }
  }
}

/// Caffe's boxes, or with `relative` MXNet's: those have other ratios of the first size only, listed last.
void add_sized_boxes(const NodeReader& n, PriorBoxes& priors, bool relative) {
  const std::vector<float> smallest = n.data.reals("min_size");
  const std::vector<float> largest = n.data.reals("max_size");
  if (relative && !largest.empty()) n.data.refuse("max_size");
  const bool squares_first = n.data.flag("min_max_aspect_ratios_order", true);
  const auto add = [&](float size, float ratio) {
    add_box(priors, {size * std::sqrt(ratio), size / std::sqrt(ratio), 0, 0, relative});
  };
  for (size_t i = 0; i < smallest.size(); ++i) {
    add(smallest[i], 1);
    if (i < largest.size() && squares_first) add(std::sqrt(smallest[i] * largest[i]), 1);
    if (!relative || i + 1 == smallest.size()) {
      for (const float ratio : aspect_ratios(n)) add(smallest[relative ? 0 : i], ratio);
    }
    if (i < largest.size() && !squares_first) add(std::sqrt(smallest[i] * largest[i]), 1);
  }
}

ValueId real_pair(Builder& b, float height, float width) { return b.constant(Tensor::of<float>({2}, {height, width})); }

ValueId prior_box(NodeReader& n) {
  Builder& b = n.b;
  const ValueId grid = cast(b, n[0], ElementType::f32);
  const ValueId image = cast(b, n[1], ElementType::f32);
  const bool relative = !n.data.flag("scale_all_sizes", true);
  PriorBoxes priors = priors_without_boxes(n);
  add_dense_boxes(n, priors);
  add_sized_boxes(n, priors, relative);
  if (priors.boxes.empty()) throw InvalidModel("it has no sizes");

  const float step = n.data.real("step", 0);
  if (step == 0) {
    priors.offset = 0.5F;
    return prior_boxes(b, priors, grid, image, div(b, image, grid));
  }
  if (!relative) return prior_boxes(b, priors, grid, image, real_pair(b, step, step));
  // MXNet's step is a share of the height, and -1 divides the height evenly.
  const ValueId steps = step == -1 ? div(b, image, grid) : mul(b, image, real_pair(b, step, step));
  return prior_boxes(b, priors, grid, image, gather(b, steps, integers(b, {0, 0})));
}

ValueId clustered_prior_box(NodeReader& n) {
  Builder& b = n.b;
  const ValueId grid = cast(b, n[0], ElementType::f32);
  const ValueId image = cast(b, n[1], ElementType::f32);
  const std::vector<float> widths = n.data.reals("width");
  const std::vector<float> heights = n.data.reals("height");
  if (widths.empty() || widths.size() != heights.size())
    throw InvalidModel("it has {} widths and {} heights", widths.size(), heights.size());
  PriorBoxes priors = priors_without_boxes(n);
  for (size_t i = 0; i < widths.size(); ++i) add_box(priors, {widths[i], heights[i]});

  const auto step = [&](std::string_view name) {
    return n.data.real(name, 0) != 0 ? n.data.real(name) : n.data.real("step", 0);
  };
  const bool even = step("step_h") == 0 && step("step_w") == 0;
  return prior_boxes(b, priors, grid, image, even ? div(b, image, grid) : real_pair(b, step("step_h"), step("step_w")));
}

ValueId detection_output(NodeReader& n) {
  constexpr Spelling<bool> kCentered[] = {{"caffe.priorboxparameter.corner", false},
                                          {"caffe.priorboxparameter.center_size", true}};
  const auto unless_negative = [](int64_t value) { return value >= 0 ? std::optional(value) : std::nullopt; };
  const Ints kept = n.data.integers("keep_top_k");
  DetectionOutput op{.background_class = unless_negative(n.data.integer("background_label_id", 0)),
                     .most_candidates = unless_negative(n.data.integer("top_k", -1)),
                     .most_kept = unless_negative(kept.empty() ? -1 : kept[0]),
                     .score_threshold = n.data.real("confidence_threshold", 0),
                     .overlap_threshold = n.data.real("nms_threshold"),
                     .objectness_threshold = n.data.real("objectness_score", 0),
                     .centered = n.data.choice("code_type", kCentered, kCentered[0].text),
                     .classes_share_boxes = n.data.flag("share_location", true),
                     .offsets_include_variance = n.data.flag("variance_encoded_in_target"),
                     .clip_before_suppression = n.data.flag("clip_before_nms"),
                     .clip_after_suppression = n.data.flag("clip_after_nms"),
                     .best_class_only = n.data.flag("decrease_label_id")};
  if (!n.data.flag("normalized"))
    op.pixel_priors = {n.data.integer("input_height", 1), n.data.integer("input_width", 1)};
  return n.b.emit(op, n.inputs);
}

/// IR suppresses a box whose overlap equals the threshold, and NonMaxSuppression only one whose overlap is above it.
ValueId just_below(Builder& b, ValueId threshold) {
  threshold = cast(b, threshold, ElementType::f32);
  const ValueId least = scalar_like(b, threshold, std::numeric_limits<float>::min());
  return sub(b, threshold, binary(b, Binary::Function::max, scaled(b, threshold, kLastPlace), least));
}

/// Rows of sample, class and box, and the score that each had when it was chosen. OpenVINO passes over the threshold
/// on overlaps here, whatever the layer's version.
std::pair<ValueId, ValueId> softly_selected(NodeReader& n, bool is_centered) {
  Builder& b = n.b;
  ValueId boxes = n[0];
  if (is_centered) {
    const ValueId halves = scaled(b, slice(b, boxes, 2, 2, 4), 0.5);
    boxes = concat(b, {sub(b, slice(b, boxes, 2, 0, 2), halves), add(b, slice(b, boxes, 2, 0, 2), halves)}, 2);
  }
  const ValueId classes = size_of_axis(b, n[1], 1);
  const ValueId count = size_of_axis(b, n[1], 2);
  const ValueId lists = joined_lists(b, {mul(b, size_of_axis(b, n[1], 0), classes), count});
  boxes = fill(b, unsqueeze(b, boxes, {1}), joined_lists(b, {classes, count, integers(b, {4})}));
  const ValueId most = binary(b, Binary::Function::min, n.list(2), count);
  const ValueId overlap = scalar(b, ElementType::f32, 2);
  const SoftSelection found = suppress_softly(b, reshape(b, boxes, joined_lists(b, {lists, integers(b, {4})})),
                                              reshape(b, n[1], lists), {most, n[5], overlap, n[4]});
  const ValueId is_filled = binary(b, Binary::Function::less, count_up(b, most), found.counts);
  const ValueId places = transpose(b, b.emit(NonZero{}, {is_filled}), {1, 0});
  const ValueId list = slice(b, places, 1, 0, 1);
  const ValueId box = unsqueeze(b, b.emit(GatherND{}, {found.indices, places}), {1});
  return {concat(b, {div(b, list, classes), binary(b, Binary::Function::mod, list, classes), box}, 1),
          b.emit(GatherND{}, {found.scores, places})};
}

ValueIds non_max_suppression(NodeReader& n) {
  constexpr Spelling<bool> kCentered[] = {{"corner", false}, {"center", true}};
  Builder& b = n.b;
  const bool is_centered = n.data.choice("box_encoding", kCentered, "corner");
  const auto threshold = [&](size_t input) { return n.has(input) ? n[input] : scalar_like(b, n[1], 0); };
  ValueId rows;
  ValueId scores;
  if (n.has(5) && single_number(b, n[5]) > 0) {
    std::tie(rows, scores) = softly_selected(n, is_centered);
  } else {
    rows = b.emit(NonMaxSuppression{is_centered},
                  {n[0], n[1], n.has(2) ? n.list(2) : integers(b, {0}), just_below(b, threshold(3)), threshold(4)});
    scores = b.emit(GatherND{}, {n[1], rows});
  }
  const ValueId count = size_of_axis(b, rows, 0);
  if (n.data.flag("sort_result_descending", true)) {
    const ValueIds sorted = b.emit_all(TopK{0}, {scores, count});
    scores = sorted[0];
    rows = gather(b, rows, sorted[1]);
  }
  const ValueId scored = concat(b, {cast(b, slice(b, rows, 1, 0, 2), b.element(scores)), unsqueeze(b, scores, {1})}, 1);
  const ElementType type = n.element("output_type", "i64");
  return {cast(b, rows, type), scored, cast(b, count, type)};
}

ValueId region_yolo_layer(NodeReader& n) {
  RegionYolo layer{std::ssize(n.data.integers("mask")), n.data.integer("coords"), n.data.integer("classes"),
                   n.data.flag("do_softmax", true)};
  if (layer.has_softmax) {
    layer.regions = n.data.integer("num");
    layer.first_axis = n.data.integer("axis");
    layer.last_axis = n.data.integer("end_axis");
  }
  return region_yolo(n.b, n[0], layer);
}

/// Darknet's reorg is a SpaceToDepth that views its input as a larger image of fewer channels.
ValueId reorg_yolo(NodeReader& n) {
  Builder& b = n.b;
  const Ints strides = n.data.integers("stride");
  if (strides.empty() || strides[0] < 1) throw InvalidModel("its stride is {}", strides);
  const ValueId sizes = shape_of(b, n[0]);
  const ValueId area = integers(b, {1, checked_multiply(strides[0], strides[0]), 1, 1});
  const ValueId sides = integers(b, {1, 1, strides[0], strides[0]});
  const ValueId blocks = b.emit(SpaceToDepth{strides[0]}, {reshape(b, n[0], div(b, mul(b, sizes, sides), area))});
  return reshape(b, blocks, div(b, mul(b, sizes, area), sides));
}

}  // namespace

Translations detection_translations() {
  return {
      {"DetectionOutput", detection_output},      {"NonMaxSuppression", non_max_suppression}, {"PriorBox", prior_box},
      {"PriorBoxClustered", clustered_prior_box}, {"RegionYolo", region_yolo_layer},          {"ReorgYolo", reorg_yolo},
  };
}

}  // namespace brink::formats::ir
