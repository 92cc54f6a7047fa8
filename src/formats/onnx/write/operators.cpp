#include "formats/onnx/write/operators.h"

#include <algorithm>

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/onnx/tensors.h"
#include "formats/onnx/write/ml.h"
#include "formats/onnx/write/random.h"
#include "formats/onnx/write/rewrites.h"
#include "graph/operators/control_flow.h"
#include "graph/operators/custom.h"
#include "graph/operators/opaque.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/unary.h"
#include "ops/elementwise/where.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/non_zero.h"
#include "ops/indexing/range.h"
#include "ops/indexing/scatter.h"
#include "ops/indexing/top_k.h"
#include "ops/indexing/unique.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/layers/normalization.h"
#include "ops/layers/pool.h"
#include "ops/layers/recurrent.h"
#include "ops/layers/tree_ensemble.h"
#include "ops/movement/concat.h"
#include "ops/movement/depth_to_space.h"
#include "ops/movement/expand.h"
#include "ops/movement/pad.h"
#include "ops/movement/reshape.h"
#include "ops/movement/shape_of.h"
#include "ops/movement/slice.h"
#include "ops/movement/split.h"
#include "ops/movement/tile.h"
#include "ops/movement/transpose.h"
#include "ops/quantized/dynamic.h"
#include "ops/quantized/quantize_linear.h"
#include "ops/quantized/quantized.h"
#include "ops/quantized/unpack_nibbles.h"
#include "ops/reduction/cumsum.h"
#include "ops/reduction/determinant.h"
#include "ops/reduction/dft.h"
#include "ops/reduction/mel_weight_matrix.h"
#include "ops/reduction/reduce.h"
#include "ops/reduction/softmax.h"
#include "ops/vision/grid_sample.h"
#include "ops/vision/non_max_suppression.h"
#include "ops/vision/resize.h"
#include "ops/vision/roi_align.h"

namespace brink::formats::onnx {
namespace {

using namespace ops;
using B = Binary::Function;
using U = Unary::Function;

/// An AttributeProto with its name and type.
Encoder attribute(std::string_view name, int64_t type) { return Encoder().text(1, name).integer(20, type); }

template <class Enum>
std::string_view name_of(Enum value, std::initializer_list<std::string_view> names) {
  return names.begin()[static_cast<size_t>(value)];
}

int parameter_count(U function) {
  if (function == U::hard_sigmoid || function == U::selu) return 2;
  return function == U::leaky_relu || function == U::elu || function == U::celu || function == U::thresholded_relu ? 1
                                                                                                                   : 0;
}

/// Completes a spelling that starts as the operator's own name and inputs.
struct Speller : Spelling {
  const Graph& graph;
  const Node& node;
  int64_t opset;

  bool has_input(size_t index) const { return index < inputs.size() && inputs[index]; }
  std::optional<Ints> known_input(size_t index) const { return graph.facts(inputs).integers(index); }

  /// Input 1 was the attribute `name` before opset `since`.
  void set_list_before(int64_t since, std::string_view name) {
    if (!has_input(1) || opset >= since) return;
    const auto list = known_input(1);
    if (!list) return need(since);
    set(name, *list);
    inputs.pop_back();
  }

  /// For an attribute that came with opset `since`, before which it is as if that were 0.
  void set_since(int64_t since, std::string_view name, int64_t value) {
    if (value != 0) need(since);
    if (opset >= since) set(name, value);
  }

  void spell(const Unary& unary) {
    if (unary.function == U::celu) need(12);
    if (parameter_count(unary.function) >= 1) set_real("alpha", unary.alpha);
    if (parameter_count(unary.function) == 2) set_real(unary.function == U::selu ? "gamma" : "beta", unary.beta);
    if (unary.function == U::mish || unary.function == U::bitwise_not) need(18);
    const ElementType type = graph.element(inputs[0]);
    if (unary.function == U::is_inf && type == ElementType::f16) need(20);
    if (unary.function == U::clip) constants = {filled(type, {}, unary.alpha), filled(type, {}, unary.beta)};
    if (unary.function == U::gelu_tanh) set_text("approximate", "tanh");
    if (unary.function == U::gelu || unary.function == U::gelu_tanh) {
      op = "Gelu";
      need(20);
    }
  }

  void spell(const Binary& binary) {
    const B function = binary.function;
    if (function == B::bitwise_and || function == B::bitwise_or || function == B::bitwise_xor) need(18);
    if (function == B::pow && !is_float(graph.element(inputs[0]))) need(12);
    if (function == B::fmod) {
      op = "Mod";
      set("fmod", 1);
    } else if (function == B::shift_left || function == B::shift_right) {
      op = "BitShift";
      set_text("direction", function == B::shift_left ? "LEFT" : "RIGHT");
      using enum ElementType;
      const ElementType type = graph.element(inputs[0]);
      if (type == i8 || type == i16 || type == i32 || type == i64) need(28);
    }
  }

  void set_window(const Window& given) {
    const Window window = given.with_given_pads(graph.shape(inputs[0])).value_or(given);
    set("kernel_shape", window.kernel);
    set("strides", window.strides);
    if (window.dilations != Ints(window.rank(), 1)) {
      set("dilations", window.dilations);
      if (op == "AveragePool") need(19);
    }
    if (window.padding != Window::Padding::given) {
      return set_text("auto_pad", window.padding == Window::Padding::same_upper ? "SAME_UPPER" : "SAME_LOWER");
    }
    Ints pads = window.pads_before;
    pads.insert(pads.end(), window.pads_after.begin(), window.pads_after.end());
    set("pads", pads);
    if (window.ceil_mode) set("ceil_mode", 1);
    if (may_drop_last_window(window)) need(22);
  }

  void spell(const Conv& conv) {
    set_window(conv.window);
    set("group", conv.groups);
  }

  void spell(const ConvTranspose& conv) {
    Window window = conv.with_given_pads();
    Ints extra;
    for (int64_t& pad : window.pads_after) pad += extra.emplace_back(std::max<int64_t>(-pad, 0));
    set_window(window);
    set("output_padding", extra);
    set("group", conv.groups);
  }

  void spell(const MaxPool& pool) {
    set_window(pool.window);
    if (!is_float(graph.element(inputs[0]))) need(12);
    if (pool.indices == MaxPool::Indices::column_major) set("storage_order", 1);
  }

  void spell(const AveragePool& pool) {
    set_window(pool.window);
    set("count_include_pad", pool.count_padding);
    // In older opsets ONNX Runtime counts the overhang of the last window as padding.
    if (pool.window.ceil_mode && pool.count_padding) need(19);
  }

  void spell(const MatMul& product) {
    if (!product.transpose_b) return;
    op = "Gemm";
    set("transB", 1);
  }

  /// Only a product with exact sums gets here: the others were expanded.
  void spell(const Quantized& wrapper) {
    const auto* conv = wrapper.op.as<Conv>();
    if (wrapper.to != ElementType::i32) throw Unsupported("ONNX has no operator like {}", node.op.name());
    op = conv != nullptr ? "ConvInteger" : "MatMulInteger";
    if (conv != nullptr) spell(*conv);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Ints& zeros = wrapper.inputs.at(i)->zero_points;
      constants.push_back(
          from_integers(graph.element(inputs[i]), zeros.size() == 1 ? Ints{} : Ints{std::ssize(zeros)}, zeros));
    }
  }

  void spell(const IntegerProduct& product) {
    if (const auto* conv = product.op.as<Conv>()) spell(*conv);
  }

  void spell(const Recurrent& layer) {
    set("hidden_size", layer.hidden_size);
    set_text("direction", name_of(layer.direction, {"forward", "reverse", "bidirectional"}));
    if (layer.clip) set_real("clip", *layer.clip);
    if (layer.linear_before_reset) set("linear_before_reset", 1);
    if (layer.input_forget) set("input_forget", 1);
    std::vector<std::string_view> names;
    std::vector<float> alphas;
    std::vector<float> betas;
    for (const Unary& activation : layer.activations) {
      const auto allowed = {U::relu,         U::tanh, U::sigmoid,  U::leaky_relu, U::thresholded_relu,
                            U::hard_sigmoid, U::elu,  U::softsign, U::softplus};
      if (std::count(allowed.begin(), allowed.end(), activation.function) == 0) {
        throw Unsupported("ONNX's recurrent layers have no activation {}", activation.name());
      }
      names.push_back(activation.name());
      if (parameter_count(activation.function) >= 1) alphas.push_back(activation.alpha);
      if (parameter_count(activation.function) == 2) betas.push_back(activation.beta);
    }
    if (!names.empty()) set_texts("activations", names);
    if (!alphas.empty()) set_reals("activation_alpha", alphas);
    if (!betas.empty()) set_reals("activation_beta", betas);
  }

  void spell(const Resize& resize) {
    Resize::Coordinates coordinates = resize.coordinates;
    Resize::Rounding rounding = resize.rounding;
    // Opset 13 dropped this mode, and these two pick the same pixels.
    if (coordinates == Resize::Coordinates::tf_half_pixel_for_nn && resize.mode == Resize::Mode::nearest &&
        rounding == Resize::Rounding::floor) {
      coordinates = Resize::Coordinates::half_pixel;
      rounding = Resize::Rounding::round_prefer_ceil;
    }
    set_text("mode", name_of(resize.mode, {"nearest", "linear", "cubic"}));
    set_text("coordinate_transformation_mode",
             name_of(coordinates, {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                   "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}));
    set_text("nearest_mode", name_of(rounding, {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
    set_real("cubic_coeff_a", resize.cubic_a);
    set_real("extrapolation_value", resize.extrapolation_value);
    set("exclude_outside", resize.exclude_outside);
    const bool stretches = resize.aspect_ratio == Resize::AspectRatio::stretch;
    if (!resize.axes.empty()) set("axes", resize.axes);
    if (resize.antialias) set("antialias", 1);
    if (!stretches)
      set_text("keep_aspect_ratio_policy", name_of(resize.aspect_ratio, {"stretch", "not_larger", "not_smaller"}));
    if (!resize.axes.empty() || resize.antialias || !stretches) need(18);
    if (coordinates == Resize::Coordinates::half_pixel_symmetric) need(19);
  }

  void spell(const Reduce& reduce) {
    set("keepdims", reduce.keep_dims);
    if (!has_input(1)) return;
    const auto axes = known_input(1);
    const bool may_be_empty = !provably_different(graph.facts(inputs).all_ranked() ? graph.shape(inputs[1])[0] : 0, 0);
    const int64_t since = reduce.function == Reduce::Function::sum ? 13 : 18;
    if (opset < since && axes && !axes->empty()) return set_list_before(since, "axes");
    if (may_be_empty) set("noop_with_empty_axes", 1);
    need(since);
  }

  void spell(const ArgReduce& reduce) {
    set("axis", reduce.axis.as_written());
    set("keepdims", reduce.keep_dims);
    set_since(12, "select_last_index", reduce.last);
  }

  void spell(const Reshape& reshape) {
    const auto sizes = known_input(1);
    // Before opset 14, a computed size of 0 stands for the input's. Only an empty tensor can tell the difference.
    if (!reshape.zero_copies && (sizes ? std::ranges::count(*sizes, 0) > 0 : opset >= 14))
      set_since(14, "allowzero", 1);
  }

  void spell(const Split& split) {
    set("axis", split.axis.as_written());
    if (has_input(1)) return set_list_before(13, "split");
    const Shape& first = graph.shape(node.outputs.front());
    if (!first.is_static() || first != graph.shape(node.outputs.back())) need(18);
    if (opset >= 18) set("num_outputs", static_cast<int64_t>(split.count));
  }

  void spell(const Pad& pad) {
    set_text("mode", name_of(pad.mode, {"constant", "edge", "reflect", "symmetric", "wrap"}));
    if (pad.mode == Pad::Mode::wrap) need(19);
    if (graph.element(inputs[0]) == ElementType::boolean) need(13);
  }

  void set_reduction(ScatterMode mode) {
    if (mode == ScatterMode::replace) return;
    need(16);
    set_text("reduction", name_of(mode, {"none", "add", "mul", "min", "max"}));
    if (mode == ScatterMode::min || mode == ScatterMode::max) need(18);
  }

  void spell(const ScatterElements& scatter) {
    set("axis", scatter.axis.as_written());
    set_reduction(scatter.mode);
  }

  void set_quantization(Axis axis, int64_t block_size, ValueId integers) {
    if (graph.shape(inputs[1]).element_count() != 1) need(13);
    if (opset >= 13) set("axis", axis.as_written());
    if (block_size != 0) set("block_size", block_size);
    if (graph.element(inputs[1]) != ElementType::f32) need(19);
    if (block_size != 0 || size_of(graph.element(integers)) == 2) need(21);
  }

  void spell(const Dft& dft) {
    need(17);
    set("inverse", dft.inverse);
    set("onesided", dft.one_sided);
    if (opset < 20) return set("axis", dft.axis.as_written());
    inputs.resize(2);
    constants = {from_integers(ElementType::i64, {}, Ints{dft.axis.as_written()})};
  }

  void spell(const GridSample& sample) {
    need(16);
    set_text("mode", opset < 20 ? name_of(sample.mode, {"nearest", "bilinear", "bicubic"})
                                : name_of(sample.mode, {"nearest", "linear", "cubic"}));
    set_text("padding_mode", name_of(sample.padding, {"zeros", "border", "reflection"}));
    set("align_corners", sample.align_corners);
    if (!graph.shape(inputs[0]).is_ranked() || graph.shape(inputs[0]).rank() != 4) need(20);
    if (graph.element(inputs[0]) == ElementType::f64) need(20);
  }

  void spell(const RoiAlign& align) {
    set("output_height", align.height);
    set("output_width", align.width);
    set("sampling_ratio", align.sampling_ratio);
    set_real("spatial_scale", align.spatial_scale);
    set_text("mode", align.takes_maximum ? "max" : "avg");
    if (align.half_pixel) need(16);
    if (opset >= 16) set_text("coordinate_transformation_mode", align.half_pixel ? "half_pixel" : "output_half_pixel");
  }

  void spell(const LocalResponseNorm& norm) {
    op = "LRN";
    set("size", norm.size);
    set_real("alpha", norm.alpha);
    set_real("beta", norm.beta);
    set_real("bias", norm.bias);
  }

  void set_norm(std::string_view name, float epsilon) {
    op = name;
    set_real("epsilon", epsilon);
  }

  void spell(const LayerNorm& norm) {
    set_norm("LayerNormalization", norm.epsilon);
    set("axis", norm.first_axis.as_written());
  }

  void spell(const DepthToSpace& blocks) {
    set("blocksize", blocks.block);
    set_text("mode", name_of(blocks.order, {"DCR", "CRD"}));
  }

  void spell(const CumSum& sum) {
    set("exclusive", sum.exclusive);
    set("reverse", sum.reverse);
  }

  void spell(const TopK& top) {
    set("axis", top.axis.as_written());
    set("largest", top.largest);
  }

  void spell(const Unique& unique) {
    set("axis", unique.axis.as_written());
    set("sorted", unique.sorted);
  }

  void spell(const Transpose& transpose) {
    if (!transpose.permutation.empty()) set("perm", transpose.permutation);
  }

  void spell(const BatchNorm& norm) {
    set_norm("BatchNormalization", norm.epsilon);
    if (std::ranges::any_of(inputs, [&](ValueId x) { return graph.element(x) != graph.element(inputs[0]); })) need(15);
  }

  void spell(const Cast& cast) { set("to", data_type(cast.to)); }
  void spell(const Concat& concat) { set("axis", concat.axis.as_written()); }
  void spell(const Custom& custom) { set_source(*custom.source); }
  void spell(const DequantizeLinear& d) { set_quantization(d.axis, d.block_size, inputs[0]); }
  /// It is written as an initializer.
  void spell(const UnpackNibbles&) { need(21); }
  void spell(const Flatten& flatten) { set("axis", flatten.axis); }
  void spell(const Gather& gather) { set("axis", gather.axis.as_written()); }
  void spell(const GatherElements& gather) { set("axis", gather.axis.as_written()); }
  void spell(const GatherND& gather) { set_since(12, "batch_dims", static_cast<int64_t>(gather.batch_axes)); }
  void spell(const GroupNorm& norm) { set_norm("InstanceNormalization", norm.epsilon); }
  void spell(const MelWeightMatrix&) { need(17); }
  void spell(const NonMaxSuppression& suppression) { set("center_point_box", suppression.centered); }
  void spell(const Opaque& opaque) { throw Unsupported("{}", opaque.reason); }
  void spell(const QuantizeLinear& q) { set_quantization(q.axis, q.block_size, node.outputs[0]); }
  void spell(const ScatterND& scatter) { set_reduction(scatter.mode); }
  void spell(const ShapeOf&) { op = "Shape"; }
  void spell(const Softmax& softmax) { set("axis", softmax.axis.as_written()); }
  void spell(const SpaceToDepth& blocks) { set("blocksize", blocks.block); }
  void spell(const Squeeze&) { set_list_before(13, "axes"); }
  void spell(const Unsqueeze&) { set_list_before(13, "axes"); }

  template <class... Operators>
  bool spell_any_of() {
    return ((node.op.is<Operators>() && (spell(*node.op.as<Operators>()), true)) || ...);
  }
};

}  // namespace

void Spelling::set(std::string_view name, int64_t value) { attributes.push_back(attribute(name, 2).integer(3, value)); }
void Spelling::set_real(std::string_view name, float value) { attributes.push_back(attribute(name, 1).real(2, value)); }

void Spelling::set(std::string_view name, const Ints& values) {
  Encoder& list = attributes.emplace_back(attribute(name, 7));
  for (const int64_t value : values) list.integer(8, value);
}

void Spelling::set_reals(std::string_view name, const std::vector<float>& values) {
  Encoder& list = attributes.emplace_back(attribute(name, 6));
  for (const float value : values) list.real(7, value);
}

void Spelling::set_text(std::string_view name, std::string_view value) {
  attributes.push_back(attribute(name, 3).text(4, value));
}

void Spelling::set_texts(std::string_view name, const std::vector<std::string_view>& values) {
  Encoder& list = attributes.emplace_back(attribute(name, 8));
  for (const std::string_view value : values) list.text(9, value);
}

void Spelling::set_graph(std::string_view name, const Encoder& graph) {
  attributes.push_back(attribute(name, 5).message(6, graph));
}

void Spelling::set_tensor(std::string_view name, const Encoder& tensor) {
  attributes.push_back(attribute(name, 4).message(5, tensor));
}

Spelling spell(const Graph& graph, const Node& node, int64_t opset) {
  if (written_source(node.op) != nullptr) return spell_random(graph, node);
  if (node.op.is<TreeEnsemble>()) return spell_trees(graph, node);
  Speller speller{{std::string(node.op.name()), node.inputs}, graph, node, opset};
  const bool is_known =
      is_any_of<Determinant, DynamicQuantize, Expand, Identity, If, Loop, NonZero, Range, Slice, Tile, Where>(
          node.op) ||
      speller.spell_any_of<ArgReduce, AveragePool, BatchNorm, Binary, Cast, Concat, Conv, ConvTranspose, CumSum, Custom,
                           DepthToSpace, DequantizeLinear, Dft, Flatten, Gather, GatherElements, GatherND, GridSample,
                           GroupNorm, IntegerProduct, LayerNorm, LocalResponseNorm, MatMul, MaxPool, MelWeightMatrix,
                           NonMaxSuppression, Opaque, Pad, Quantized, QuantizeLinear, Recurrent, Reduce, Reshape,
                           Resize, RoiAlign, ScatterElements, ScatterND, ShapeOf, Softmax, SpaceToDepth, Split, Squeeze,
                           TopK, Transpose, Unary, Unique, UnpackNibbles, Unsqueeze>();
  if (!is_known) throw Unsupported("ONNX has no operator like {}", node.op.name());
  // The operators took to bf16 one by one.
  for (const ValueIds* values : {&node.inputs, &node.outputs}) {
    const auto is_bf16 = [&](ValueId x) { return x && graph.element(x) == ElementType::bf16; };
    if (std::ranges::any_of(*values, is_bf16)) speller.need(node.op.is<Cast>() ? 13 : 16);
  }
  return static_cast<Spelling&&>(speller);
}

}  // namespace brink::formats::onnx
