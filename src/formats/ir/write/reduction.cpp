#include <cmath>
#include <limits>

#include "base/numbers.h"
#include "formats/ir/spellings.h"
#include "formats/ir/write/arithmetic.h"
#include "formats/ir/write/network_writer.h"
#include "ops/indexing/top_k.h"
#include "ops/indexing/unique.h"
#include "ops/layers/matmul.h"
#include "ops/layers/normalization.h"
#include "ops/reduction/cumsum.h"
#include "ops/reduction/dft.h"
#include "ops/reduction/softmax.h"
#include "ops/vision/detection_output.h"
#include "ops/vision/non_max_suppression.h"

// Operators that sum, normalise or select along axes.
namespace brink::formats::ir {
namespace {

using namespace ops;

Wires write_matmul(NodeWriter& n, const MatMul& op) {
  LayerList& w = n.w;
  const TensorType& result = n.output();
  // OpenVINO leaves a sum of no terms unwritten.
  if (n.in.shape(0).is_ranked() && n.in.shape(0).dims().back() == 0 && result.shape.is_static())
    return {w.repeat(w.scalar_like(n[0], 0), w.integers(result.shape.sizes()))};
  const Wire y = w.add("MatMul", 1, {promoted(w, n[0]), promoted(w, product_weights(n))},
                       {{"transpose_a", false}, {"transpose_b", op.transpose_b}});
  return {demoted(w, y, result.element)};
}

/// The axes of input 0 from `first` on, where a negative one counts from the end.
Wire axes_from(NodeWriter& n, int64_t first) {
  LayerList& w = n.w;
  if (first >= 0 && !n.in.shape(0).is_ranked()) {
    const Wire rank = w.reshape(w.shape_of(w.shape_of(n[0])), {});
    return w.range(w.integer(first), rank, w.integer(1));
  }
  Ints axes;
  for (int64_t axis = first; axis < (first < 0 ? 0 : static_cast<int64_t>(n.in.rank(0))); ++axis) axes.push_back(axis);
  return w.integers(axes);
}

/// Only opset 11 promises that the first of equal elements comes first.
Wires top_k(LayerList& w, Wire x, Wire k, int64_t axis, bool largest) {
  Attributes data{{"axis", axis}, {"mode", largest ? "max" : "min"}, {"sort", "value"}, {"index_element_type", "i64"}};
  if (w.has_opset(11)) data.add({"stable", true});
  return w.add_all("TopK", w.has_opset(11) ? 11 : 3, {x, k}, data, {w.element(x), ElementType::i64});
}

Wire reduction_of(LayerList& w, Reduce::Function function, Wire x, Wire axes, bool keep_dims) {
  using enum Reduce::Function;
  // OpenVINO drops a reduction over no axes, or crashes on it.
  const bool has_axes = w.port(axes).shape != Shape{0};
  const auto reduced = [&](std::string_view type, Wire input, bool keeps, int opset = 1) {
    return has_axes ? w.add(type, opset, {input, axes}, {{"keep_dims", keeps}}) : input;
  };
  if (w.element(x) == ElementType::boolean) {
    if (w.value(axes)) return reduced(function == min ? "ReduceLogicalAnd" : "ReduceLogicalOr", x, keep_dims);
    // Those two need constant axes, so the elements that would decide are counted.
    const Wire deciding = w.convert(function == min ? w.add("LogicalNot", 1, {x}) : x, ElementType::i32);
    const Wire count = reduced("ReduceSum", deciding, keep_dims);
    return w.combine(function == min ? "Equal" : "Greater", count, w.scalar_like(count, 0), ElementType::boolean);
  }
  if ((function == l1 || function == l2) && !has_axes) return w.add("Abs", 1, {x});
  if (const auto* layer = find_layer(kReduceLayers, function)) return reduced(layer->type, x, keep_dims, layer->opset);
  if (function == sum_square) return reduced("ReduceSum", w.combine("Multiply", x, x), keep_dims);
  if (function == log_sum) return w.add("Log", 1, {reduced("ReduceSum", x, keep_dims)});
  if (function != log_sum_exp) throw Unsupported("IR has no such layer");
  // The largest finite element comes off first, so that the exponentials cannot overflow.
  const auto largest = [&](bool keeps) {
    constexpr float kFinite = std::numeric_limits<float>::max();
    return w.add("Clamp", 1, {reduced("ReduceMax", x, keeps)}, {{"min", -kFinite}, {"max", kFinite}});
  };
  const Wire total = reduced("ReduceSum", w.add("Exp", 1, {w.combine("Subtract", x, largest(true))}), keep_dims);
  return w.combine("Add", w.add("Log", 1, {total}), largest(keep_dims));
}

Wires write_reduce(NodeWriter& n, const Reduce& op) {
  LayerList& w = n.w;
  const TensorType& result = n.output();
  const bool selects = op.function == Reduce::Function::min || op.function == Reduce::Function::max;
  const Wire axes = n.in.has(1) && n.in.shape(1) == Shape{0} ? w.integers({})
                    : n.has(1)                               ? n.integers(1)
                                                             : axes_from(n, 0);
  // OpenVINO does not find the rank from computed axes, so those are kept at first.
  const bool drops_later =
      !op.keep_dims && !w.value(axes) && n.has(1) && n.in.all_ranked() && n.in.shape(1).is_static();
  Wire y = reduction_of(w, op.function, selects ? n[0] : promoted(w, n[0]), axes, op.keep_dims || drops_later);
  // OpenVINO fuses a following constant into a reduction of integers, and then applies it more than once.
  if (!is_float(result.element) && result.element != ElementType::boolean && !n.in.dims(0)) y = w.opaque_copy(y);
  if (drops_later) {
    Wire sizes = w.integers({});
    if (const int64_t rank = std::ssize(n.in.shape(0).dims()) - n.in.shape(1).element_count().value(); rank > 0)
      sizes = w.gather(w.shape_of(y), top_k(w, w.all_axes_but(axes, n.in.rank(0)), w.integer(rank), 0, true)[1], 0);
    y = w.add("Reshape", 1, {y, sizes}, {{"special_zero", false}});
  }
  return {demoted(w, y, result.element)};
}

Wires write_top_k(NodeWriter& n, const TopK& op) {
  return top_k(n.w, n[0], n.scalar(1), op.axis.as_written(), op.largest);
}

Wires write_arg_reduce(NodeWriter& n, const ArgReduce& op) {
  LayerList& w = n.w;
  const int64_t axis = n.axis(op.axis);
  Wire x = n[0];
  if (op.last) x = w.slice(x, {-1}, {INT32_MIN}, {axis}, {-1});
  Wire position = top_k(w, x, w.integer(1), axis, op.largest)[1];
  if (op.last) position = w.combine("Subtract", w.combine("Subtract", n.size(0, axis), w.integer(1)), position);
  return {op.keep_dims ? position : w.add("Squeeze", 1, {position, w.integers({axis})})};
}

Wires write_cumsum(NodeWriter& n, const CumSum& op) {
  return {n.w.add("CumSum", 3, {n[0], n.scalar(1)}, {{"exclusive", op.exclusive}, {"reverse", op.reverse}})};
}

Wires write_unique(NodeWriter& n, const Unique& op) {
  if (n.w.target().is_old()) throw Unsupported("OpenVINO {} has no Unique that is right", n.w.target().release);
  ElementTypes types(4, ElementType::i64);
  types[0] = n.in.element(0);
  return n.w.add_all("Unique", 10, {n[0], n.w.integer(op.axis.as_written())},
                     {{"sorted", op.sorted}, {"index_element_type", "i64"}, {"count_element_type", "i64"}}, types);
}

/// The input of a one-sided transform, with zeros up to the length that it reads. OpenVINO reads past the end instead.
Wire extended_signal(NodeWriter& n, const Dft& op) {
  if (!n.has(1)) return n[0];
  LayerList& w = n.w;
  const size_t rank = n.in.rank(0);
  const size_t axis = op.axis.in(rank);
  const auto length = n.in.dims(1);
  if (length && provably_at_most(op.inverse ? floor_div(length->at(0), 2) + 1 : length->at(0), n.in.shape(0)[axis]))
    return n[0];
  Wire needed = w.reshape(n.integers(1), {1});
  if (op.inverse) needed = w.combine("Add", short_quotient(w, needed, w.integer(2)), w.integer(1));
  const Wire missing = w.combine("Subtract", needed, n.size(0, static_cast<int64_t>(axis)));
  Ints is_axis(rank);
  is_axis[axis] = 1;
  const Wire after = w.combine("Multiply", w.combine("Maximum", missing, w.integer(0)), w.integers(is_axis));
  return w.add("Pad", 1, {n[0], w.integers(Ints(rank)), after}, {{"pad_mode", "constant"}});
}

/// IR's real signals have no last axis of one, and its negative axes do not count the last axis of a complex one.
Wires write_dft(NodeWriter& n, const Dft& op) {
  LayerList& w = n.w;
  const int64_t axis = op.axis.as_written();
  Wires inputs{op.one_sided ? extended_signal(n, op) : n[0], w.integers({axis < 0 ? axis + 1 : axis})};
  if (n.has(1)) inputs.push_back(w.reshape(n.integers(1), {1}));
  if (op.one_sided && !op.inverse && w.has_opset(9)) {
    inputs[0] = w.add("Squeeze", 1, {inputs[0], w.integers({-1})});
    return {w.add("RDFT", 9, inputs)};
  }
  if (n.in.shape(0)[Axis(-1).in(n.in.rank(0))].value() == 1) {
    Ints after(n.in.rank(0));
    after.back() = 1;
    inputs[0] = w.zero_padded(inputs[0], Ints(after.size()), after);
  }
  if (op.one_sided && op.inverse) return {w.add("Unsqueeze", 1, {w.add("IRDFT", 9, inputs), w.integers({-1})})};
  const Wire y = w.add(op.inverse ? "IDFT" : "DFT", 7, inputs);
  if (!op.one_sided) return {y};
  return {w.slice(y, {0}, {n.output().shape[n.axis(op.axis)].value()}, {n.axis(op.axis)})};
}

Wires write_softmax(NodeWriter& n, const Softmax& op) {
  const int64_t axis = n.axis(op.axis);
  return {n.w.add(op.log ? "LogSoftmax" : "SoftMax", op.log ? 5 : axis < 0 ? 8 : 1, {n[0]}, {{"axis", axis}})};
}

/// All the inputs, in the type of the first.
Wires uniform_inputs(NodeWriter& n) {
  Wires inputs;
  for (size_t i = 0; i < n.in.size(); ++i) inputs.push_back(n.w.convert(n[i], n.in.element(0)));
  return inputs;
}

/// OpenVINO scales first and shifts once, which cancels digits where the mean is many deviations from zero.
bool has_distant_mean(const NodeWriter& n, const BatchNorm& op) {
  constexpr double kMostDeviations = 16;
  if (n.in.constant(3) == nullptr || n.in.constant(4) == nullptr) return false;
  for (int64_t c = 0; c < n.in[3].size(); ++c) {
    if (std::abs(real_at(n.in[3], c)) > kMostDeviations * std::sqrt(real_at(n.in[4], c) + op.epsilon)) return true;
  }
  return false;
}

Wires write_batch_norm(NodeWriter& n, const BatchNorm& op) {
  LayerList& w = n.w;
  Wires inputs = uniform_inputs(n);
  if (n.in.shape(0).is_ranked() && n.in.rank(0) > 1 && has_distant_mean(n, op)) {
    Ints sizes(n.in.rank(0), 1);
    sizes[1] = -1;
    inputs[0] = w.opaque_copy(w.combine("Subtract", inputs[0], w.reshape(inputs[3], sizes)));
    inputs[3] = w.constant(Tensor(n.in.element(0), n.in[3].shape()));
  }
  inputs[0] = kept_from_merging(w, inputs[0]);
  return {w.add("BatchNormInference", 5, inputs, {{"epsilon", op.epsilon}})};
}

Wire standardized(LayerList& w, Wire x, Wire axes, float epsilon) {
  return w.add("MVN", 6, {x, axes}, {{"eps", epsilon}, {"normalize_variance", true}, {"eps_mode", "INSIDE_SQRT"}});
}

Wires write_group_norm(NodeWriter& n, const GroupNorm& op) {
  LayerList& w = n.w;
  const Wires inputs = uniform_inputs(n);
  if (w.has_opset(12))
    return {w.add("GroupNormalization", 12, inputs, {{"num_groups", op.groups}, {"epsilon", op.epsilon}})};
  Wire y;
  if (n.in.rank(0) > 2 && n.in.shape(0)[1] == op.groups) {
    y = standardized(w, n[0], axes_from(n, 2), op.epsilon);
  } else {
    const Wire groups = w.add("Reshape", 1, {n[0], w.integers({0, op.groups, -1, 1})}, {{"special_zero", true}});
    y = w.add("Reshape", 1, {standardized(w, groups, w.integers({2, 3}), op.epsilon), w.shape_of(n[0])},
              {{"special_zero", false}});
  }
  Ints sizes(n.in.rank(0), 1);
  sizes[1] = -1;
  return {w.combine("Add", w.combine("Multiply", y, w.reshape(inputs[1], sizes)), w.reshape(inputs[2], sizes))};
}

Wires write_layer_norm(NodeWriter& n, const LayerNorm& op) {
  LayerList& w = n.w;
  Wire y = standardized(w, n[0], axes_from(n, n.axis(op.first_axis)), op.epsilon);
  if (n.has(1)) y = w.combine("Multiply", y, w.convert(n[1], w.element(y)));
  if (n.has(2)) y = w.combine("Add", y, w.convert(n[2], w.element(y)));
  return {y};
}

/// OpenVINO's LRN needs a fixed number of channels. A pool over [N, 1, C, positions] does not.
Wire normalized_by_pooling(NodeWriter& n, const LocalResponseNorm& op) {
  LayerList& w = n.w;
  const Wire x = n[0];
  const Wire squares =
      w.add("Reshape", 1, {w.combine("Multiply", x, x), w.integers({0, 0, -1})}, {{"special_zero", true}});
  Wire mean = w.add("AvgPool", 1, {w.add("Unsqueeze", 1, {squares, w.integers({1})})},
                    {{"kernel", Ints{op.size, 1}},
                     {"strides", Ints{1, 1}},
                     {"pads_begin", Ints{op.size / 2, 0}},
                     {"pads_end", Ints{op.size / 2, 0}},
                     {"exclude-pad", false}});
  mean = w.add("Reshape", 1, {mean, w.shape_of(x)}, {{"special_zero", false}});
  const Wire base =
      w.combine("Add", w.combine("Multiply", mean, w.scalar_like(x, op.alpha)), w.scalar_like(x, op.bias));
  return w.combine("Multiply", x, w.combine("Power", base, w.scalar_like(x, -op.beta)));
}

Wires write_local_response_norm(NodeWriter& n, const LocalResponseNorm& op) {
  if (op.size % 2 == 0) throw Unsupported("IR's LRN takes only an odd size");
  if (n.in.shape(0).is_ranked() && !n.in.shape(0)[1].is_known()) return {normalized_by_pooling(n, op)};
  // OpenVINO's CPU device drops the fraction of a bias, so such a bias is factored out.
  const float factor = op.bias > 0 && op.bias != std::floor(op.bias) ? op.bias : 1;
  const Wire y =
      n.w.add("LRN", 1, {n[0], n.w.integers({1})},
              {{"alpha", op.alpha / factor}, {"beta", op.beta}, {"bias", op.bias / factor}, {"size", op.size}});
  return {factor == 1 ? y : n.w.combine("Multiply", y, n.w.scalar_like(y, std::pow(factor, -op.beta)))};
}

/// IR suppresses a box whose overlap equals the threshold, so it gets the next float.
Wire overlap_threshold(NodeWriter& n) {
  LayerList& w = n.w;
  const Wire given = n.has(3) ? w.convert(n.scalar(3), ElementType::f32) : w.constant(Tensor(ElementType::f32, {}));
  const Wire step = w.combine("Multiply", given, w.scalar_like(given, kLastPlace));
  return w.combine("Add", given, w.combine("Maximum", step, w.scalar_like(given, std::numeric_limits<float>::min())));
}

Wires write_non_max_suppression(NodeWriter& n, const NonMaxSuppression& op) {
  LayerList& w = n.w;
  // OpenVINO must see that a box has four numbers.
  const bool is_plain = n.in.shape(0).is_ranked() && n.in.shape(0)[2].is_known();
  const Wire boxes = is_plain ? n[0] : w.add("Reshape", 1, {n[0], w.integers({0, 0, 4})}, {{"special_zero", true}});
  const Wires inputs{boxes, n[1], n.has(2) ? n.scalar(2) : w.integer(0), overlap_threshold(n),
                     n.has(4) ? n.scalar(4) : w.scalar_like(n[1], std::numeric_limits<float>::lowest())};
  Wires outputs = w.add_all(
      "NonMaxSuppression", 5, inputs,
      {{"box_encoding", op.centered ? "center" : "corner"}, {"sort_result_descending", false}, {"output_type", "i64"}},
      {ElementType::i64, ElementType::f32, ElementType::i64});
  // Given inputs of fixed size, OpenVINO 2022.3 fills the result up with -1.
  if (w.target().is_old()) outputs[0] = w.sliced_by(outputs[0], w.integers({0}), outputs[2], {0});
  return outputs;
}

Wires write_detection_output(NodeWriter& n, const DetectionOutput& op) {
  const DetectionOutput::ImageSize image = op.pixel_priors.value_or(DetectionOutput::ImageSize());
  Attributes data{{"background_label_id", op.background_class.value_or(-1)},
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
                  {"input_width", image.width}};
  // Opset 8 works the number of classes out by itself.
  const Shape &scores = n.in.shape(DetectionOutput::kScores), &priors = n.in.shape(DetectionOutput::kPriors);
  const auto classes =
      n.in.all_ranked() ? floor_div(scores[1], floor_div(priors[2], op.pixel_priors ? 5 : 4)).known() : std::nullopt;
  if (classes) data.add({"num_classes", *classes});
  return {n.w.add("DetectionOutput", classes ? 1 : 8, uniform_inputs(n), data)};
}

}  // namespace

Wires write_reduction(NodeWriter& n) {
  return write_with(n, write_matmul, write_reduce, write_top_k, write_arg_reduce, write_cumsum, write_unique, write_dft,
                    write_softmax, write_batch_norm, write_group_norm, write_layer_norm, write_local_response_norm,
                    write_non_max_suppression, write_detection_output);
}

}  // namespace brink::formats::ir
