#include <cmath>
#include <limits>

#include "base/numbers.h"
#include "formats/ir/spellings.h"
#include "formats/ir/write/network_writer.h"
#include "ops/cumsum.h"
#include "ops/detection_output.h"
#include "ops/fourier.h"
#include "ops/matmul.h"
#include "ops/non_max_suppression.h"
#include "ops/normalization.h"
#include "ops/softmax.h"
#include "ops/top_k.h"
#include "ops/unique.h"

// Operators that sum, normalise or select along axes.
namespace brink::formats::ir {
namespace {

using namespace ops;

Wires write_matmul(NodeSite& s, const MatMul& op) {
  return {s.w.add("MatMul", 1, {s[0], s[1]}, {{"transpose_a", false}, {"transpose_b", op.transpose_b}})};
}

/// The axes of input 0 from `first` on, where a negative one counts from the end.
Wire axes_from(NodeSite& s, int64_t first) {
  LayerList& w = s.w;
  if (first >= 0 && !s.in.shape(0).is_ranked()) {
    const Wire rank = w.reshape(w.shape_of(w.shape_of(s[0])), {});
    return w.add("Range", 4, {w.integer(first), rank, w.integer(1)}, {{"output_type", "i64"}});
  }
  Ints axes;
  for (int64_t axis = first; axis < (first < 0 ? 0 : static_cast<int64_t>(s.in.rank(0))); ++axis) axes.push_back(axis);
  return w.integers(axes);
}

Wires write_reduce(NodeSite& s, const Reduce& op) {
  using enum Reduce::Function;
  LayerList& w = s.w;
  const Wire x = s[0];
  const Wire axes = s.has(1) ? s.integers(1) : axes_from(s, 0);
  const auto reduced = [&](std::string_view type, Wire input, bool keep_dims, int opset = 1) {
    return w.add(type, opset, {input, axes}, {{"keep_dims", keep_dims}});
  };
  if (s.in.element(0) == ElementType::boolean)
    return {reduced(op.function == min ? "ReduceLogicalAnd" : "ReduceLogicalOr", x, op.keep_dims)};
  // OpenVINO drops a reduction over no axes, and the magnitude with it.
  if ((op.function == l1 || op.function == l2) && w.port(axes).shape == Shape{0}) return {w.add("Abs", 1, {x})};
  if (const auto* layer = find_layer(kReduceLayers, op.function))
    return {reduced(layer->type, x, op.keep_dims, layer->opset)};
  if (op.function == sum_square) return {reduced("ReduceSum", w.combine("Multiply", x, x), op.keep_dims)};
  if (op.function == log_sum) return {w.add("Log", 1, {reduced("ReduceSum", x, op.keep_dims)})};
  if (op.function != log_sum_exp) return {};
  // The largest element comes off first, so that the exponentials cannot overflow.
  const Wire shifted = w.combine("Subtract", x, reduced("ReduceMax", x, true));
  const Wire total = reduced("ReduceSum", w.add("Exp", 1, {shifted}), op.keep_dims);
  return {w.combine("Add", w.add("Log", 1, {total}), reduced("ReduceMax", x, op.keep_dims))};
}

Wires top_k(LayerList& w, Wire x, Wire k, int64_t axis, bool largest) {
  return w.add_all("TopK", 11, {x, k},
                   {{"axis", axis},
                    {"mode", largest ? "max" : "min"},
                    {"sort", "value"},
                    {"index_element_type", "i64"},
                    {"stable", true}},
                   {w.element(x), ElementType::i64});
}

Wires write_top_k(NodeSite& s, const TopK& op) {
  return top_k(s.w, s[0], s.scalar(1), op.axis.as_written(), op.largest);
}

Wires write_arg_reduce(NodeSite& s, const ArgReduce& op) {
  LayerList& w = s.w;
  const int64_t axis = op.axis.as_written();
  Wire x = s[0];
  if (op.last)
    x = w.add("Slice", 8, {x, w.integers({-1}), w.integers({INT32_MIN}), w.integers({-1}), w.integers({axis})});
  Wire position = top_k(w, x, w.integer(1), axis, op.largest)[1];
  if (op.last) position = w.combine("Subtract", w.combine("Subtract", s.size(0, axis), w.integer(1)), position);
  return {op.keep_dims ? position : w.add("Squeeze", 1, {position, w.integers({axis})})};
}

Wires write_cumsum(NodeSite& s, const CumSum& op) {
  return {s.w.add("CumSum", 3, {s[0], s.scalar(1)}, {{"exclusive", op.exclusive}, {"reverse", op.reverse}})};
}

Wires write_unique(NodeSite& s, const Unique& op) {
  ElementTypes types(4, ElementType::i64);
  types[0] = s.in.element(0);
  return s.w.add_all("Unique", 10, {s[0], s.w.integer(op.axis.as_written())},
                     {{"sorted", op.sorted}, {"index_element_type", "i64"}, {"count_element_type", "i64"}}, types);
}

/// IR's real signals have no last axis of one, and its negative axes do not count the last axis of a complex one.
Wires write_dft(NodeSite& s, const Dft& op) {
  LayerList& w = s.w;
  const int64_t axis = op.axis.as_written();
  Wires inputs{s[0], w.integers({axis < 0 ? axis + 1 : axis})};
  if (s.has(1)) inputs.push_back(w.reshape(s.integers(1), {1}));
  if (op.one_sided && !op.inverse) {
    inputs[0] = w.add("Squeeze", 1, {s[0], w.integers({-1})});
    return {w.add("RDFT", 9, inputs)};
  }
  if (s.in.shape(0)[Axis(-1).in(s.in.rank(0))].value() == 1) {
    Ints after(s.in.rank(0));
    after.back() = 1;
    inputs[0] = w.zero_padded(s[0], Ints(after.size()), after);
  }
  if (op.one_sided) return {w.add("Unsqueeze", 1, {w.add("IRDFT", 9, inputs), w.integers({-1})})};
  return {w.add(op.inverse ? "IDFT" : "DFT", 7, inputs)};
}

Wires write_softmax(NodeSite& s, const Softmax& op) {
  return {s.w.add(op.log ? "LogSoftmax" : "SoftMax", op.log ? 5 : 8, {s[0]}, {{"axis", op.axis.as_written()}})};
}

/// All the inputs, in the type of the first.
Wires uniform_inputs(NodeSite& s) {
  Wires inputs;
  for (size_t i = 0; i < s.in.size(); ++i) inputs.push_back(s.w.convert(s[i], s.in.element(0)));
  return inputs;
}

Wires write_batch_norm(NodeSite& s, const BatchNorm& op) {
  return {s.w.add("BatchNormInference", 5, uniform_inputs(s), {{"epsilon", op.epsilon}})};
}

Wires write_group_norm(NodeSite& s, const GroupNorm& op) {
  return {s.w.add("GroupNormalization", 12, uniform_inputs(s), {{"num_groups", op.groups}, {"epsilon", op.epsilon}})};
}

Wires write_layer_norm(NodeSite& s, const LayerNorm& op) {
  LayerList& w = s.w;
  Wire y = w.add("MVN", 6, {s[0], axes_from(s, op.first_axis.as_written())},
                 {{"eps", op.epsilon}, {"normalize_variance", true}, {"eps_mode", "INSIDE_SQRT"}});
  if (s.has(1)) y = w.combine("Multiply", y, w.convert(s[1], w.element(y)));
  if (s.has(2)) y = w.combine("Add", y, w.convert(s[2], w.element(y)));
  return {y};
}

Wires write_local_response_norm(NodeSite& s, const LocalResponseNorm& op) {
  if (op.size % 2 == 0) throw Unsupported("IR's LRN takes only an odd size");
  // OpenVINO's CPU device drops the fraction of a bias, so such a bias is factored out.
  const float factor = op.bias > 0 && op.bias != std::floor(op.bias) ? op.bias : 1;
  const Wire y =
      s.w.add("LRN", 1, {s[0], s.w.integers({1})},
              {{"alpha", op.alpha / factor}, {"beta", op.beta}, {"bias", op.bias / factor}, {"size", op.size}});
  return {factor == 1 ? y : s.w.combine("Multiply", y, s.w.scalar_like(y, std::pow(factor, -op.beta)))};
}

Wires write_non_max_suppression(NodeSite& s, const NonMaxSuppression& op) {
  LayerList& w = s.w;
  const Wires inputs{s[0], s[1], s.has(2) ? s.scalar(2) : w.integer(0), s.has(3) ? s.scalar(3) : w.scalar_like(s[1], 0),
                     s.has(4) ? s.scalar(4) : w.scalar_like(s[1], std::numeric_limits<float>::lowest())};
  return w.add_all(
      "NonMaxSuppression", 9, inputs,
      {{"box_encoding", op.centered ? "center" : "corner"}, {"sort_result_descending", false}, {"output_type", "i64"}},
      {ElementType::i64, ElementType::f32, ElementType::i64});
}

Wires write_detection_output(NodeSite& s, const DetectionOutput& op) {
  const DetectionOutput::ImageSize image = op.pixel_priors.value_or(DetectionOutput::ImageSize());
  return {
      s.w.add("DetectionOutput", 8, uniform_inputs(s),
              {{"background_label_id", op.background_class.value_or(-1)},
               {"top_k", op.most_candidates.value_or(-1)},
               {"keep_top_k", op.most_kept.value_or(-1)},
               {"confidence_threshold", op.score_threshold},
               {"nms_threshold", op.overlap_threshold},
               {"objectness_score", op.objectness_threshold},
               {"code_type", op.centered ? "caffe.PriorBoxParameter.CENTER_SIZE" : "caffe.PriorBoxParameter.CORNER"},
               {"share_location", op.classes_share_boxes},
               {"variance_encoded_in_target", op.offsets_include_variance},
               {"clip_before_nms", op.clip_before_suppression},
               {"clip_after_nms", op.clip_after_suppression},
               {"decrease_label_id", op.best_class_only},
               {"normalized", !op.pixel_priors},
               {"input_height", image.height},
               {"input_width", image.width}})};
}

}  // namespace

Wires write_reduction(NodeSite& site) {
  return write_with(site, write_matmul, write_reduce, write_top_k, write_arg_reduce, write_cumsum, write_unique,
                    write_dft, write_softmax, write_batch_norm, write_group_norm, write_layer_norm,
                    write_local_response_norm, write_non_max_suppression, write_detection_output);
}

}  // namespace brink::formats::ir
