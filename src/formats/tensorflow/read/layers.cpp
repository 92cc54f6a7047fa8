#include <algorithm>

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/common/composite/helpers.h"
#include "formats/tensorflow/read/node_reader.h"
#include "ops/layers/normalization.h"
#include "ops/layers/pool.h"
#include "ops/movement/pad.h"

namespace brink::formats::tensorflow {
namespace {

using namespace ops;
using tf_ops::Call;
using tf_ops::find_translation;
using U = Unary::Function;

/// Where a node's data_format puts the channels.
class Layout {
 public:
  Layout(Call& n, size_t spatial_rank) : b_(n.b), rank_(spatial_rank + 2) {
    const std::string name = n.text("data_format", "NHWC");
    channels_first_ = name == "NCHW" || name == "NCDHW";
    if (!channels_first_ && name != "NHWC" && name != "NDHWC")
      throw Unsupported("the layout {} is not supported", name);
  }

  size_t rank() const { return rank_; }
  int64_t first_spatial_axis() const { return channels_first_ ? 2 : 1; }
  ValueId enter(ValueId x) const { return channels_first_ ? x : to_channels_first(b_, x, rank_); }
  ValueId leave(ValueId y) const { return channels_first_ ? y : to_channels_last(b_, y, rank_); }

  /// The spatial entries of a list for all axes, whose other entries must be `neutral`, as are all of an empty list.
  Ints spatial(const Ints& values, int64_t neutral, std::string_view what) const {
    if (values.empty()) return Ints(rank_ - 2, neutral);
    if (values.size() != rank_) throw InvalidModel("its {} {} are not for {} axes", what, values, rank_);
    if (values[0] != neutral || values[channels_first_ ? 1 : rank_ - 1] != neutral) {
      throw Unsupported("its {} {} reach across the batch or the channels", what, values);
    }
    const auto first = values.begin() + first_spatial_axis();
    return {first, first + static_cast<int64_t>(rank_) - 2};
  }

 private:
  Builder& b_;
  size_t rank_;
  bool channels_first_;
};

Window window_of(const Call& n, const Layout& layout) {
  Window window = Window::of(layout.spatial(n.integers("ksize"), 1, "window sizes"));
  window.strides = layout.spatial(n.integers("strides"), 1, "strides");
  window.dilations = layout.spatial(n.integers("dilations"), 1, "dilations");
  const std::string padding = n.text("padding", "");
  if (padding == "SAME") {
    window.padding = Window::Padding::same_upper;
  } else if (padding == "EXPLICIT") {
    const Ints pads = n.integers("explicit_paddings");
    Ints sides[2];
    for (size_t i = 0; i < pads.size(); ++i) sides[i % 2].push_back(pads[i]);
    window.pads_before = layout.spatial(sides[0], 0, "paddings");
    window.pads_after = layout.spatial(sides[1], 0, "paddings");
  } else if (padding != "VALID") {
    throw InvalidModel("there is no padding mode '{}'", padding);
  }
  return window;
}

/// From [kernel..., a, b] to [b, a, kernel...], which suits both Conv and ConvTranspose.
ValueId kernel_last(Builder& b, ValueId weights, size_t rank) {
  Ints order = first_integers(rank - 2);
  order.insert(order.begin(), {static_cast<int64_t>(rank) - 1, static_cast<int64_t>(rank) - 2});
  return transpose(b, weights, order);
}

ValueId convolution(Call& n, size_t spatial_rank, ValueId x, ValueId weights) {
  const Layout layout(n, spatial_rank);
  return layout.leave(
      tf_ops::convolve(n.b, layout.enter(x), kernel_last(n.b, weights, layout.rank()), {}, window_of(n, layout)));
}

ValueId depthwise_convolution(Call& n) {
  const Layout layout(n, 2);
  const Ints sizes = tf_ops::weight_sizes(n.b, n[1], 4);
  const ValueId weights = kernel_last(n.b, reshape(n.b, n[1], {sizes[0], sizes[1], 1, sizes[2] * sizes[3]}), 4);
  return layout.leave(tf_ops::convolve(n.b, layout.enter(n[0]), weights, {}, window_of(n, layout), sizes[2]));
}

ValueIds transposed_convolution(Call& n, size_t spatial_rank) {
  const Layout layout(n, spatial_rank);
  // The sizes may be those of the spatial axes alone.
  const bool all_axes = n.b.shape(n[0]) != Shape{static_cast<int64_t>(spatial_rank)};
  const int64_t first = all_axes ? layout.first_spatial_axis() : 0;
  const ValueId sizes = slice(n.b, as_list(n.b, n[0]), 0, first, first + static_cast<int64_t>(spatial_rank));
  const ValueId weights = kernel_last(n.b, n[1], layout.rank());
  return {layout.leave(tf_ops::convolve_backwards(n.b, layout.enter(n[2]), weights, {}, window_of(n, layout), sizes))};
}

ValueIds pool(Call& n, size_t spatial_rank, bool largest) {
  const Layout layout(n, spatial_rank);
  Window window = window_of(n, layout);
  if (n.optional(1)) {
    window.kernel = layout.spatial(known_integers(n.b, n[1], "window size"), 1, "window sizes");
    window.strides = layout.spatial(known_integers(n.b, n[2], "strides"), 1, "strides");
  }
  return {layout.leave(n.b.emit(largest ? Op(MaxPool{window}) : Op(AveragePool{window}), {layout.enter(n[0])}))};
}

ValueIds max_pool_with_positions(Call& n) {
  Builder& b = n.b;
  const Layout layout(n, 2);
  const ValueId x = layout.enter(n[0]);
  const ValueIds pooled = b.emit_all(MaxPool{window_of(n, layout), MaxPool::Indices::row_major}, {x});
  // The positions count through the channels-first input, and must count through the channels-last one.
  const ValueId channels = size_of_axis(b, x, 1);
  const ValueId pixels = mul(b, size_of_axis(b, x, 2), size_of_axis(b, x, 3));
  const ValueId plane = div(b, pooled[1], pixels);
  const ValueId sample = div(b, plane, channels);
  ValueId pixel = sub(b, pooled[1], mul(b, plane, pixels));
  if (n.flag("include_batch_in_index")) pixel = add(b, pixel, mul(b, sample, pixels));
  const ValueId position = add(b, mul(b, sub(b, pixel, sample), channels), plane);
  return {layout.leave(pooled[0]), cast(b, layout.leave(position), n.output_type("Targmax", ElementType::i64))};
}

/// The input is padded, and then the pixels of every window are gathered, along one axis after the other.
ValueIds extract_patches(Call& n) {
  Builder& b = n.b;
  const Layout layout(n, 2);
  Window window = window_of(n, layout);
  window.kernel = layout.spatial(n.integers("ksizes"), 1, "patch sizes");
  window.dilations = layout.spatial(n.integers("rates"), 1, "rates");
  window.check(b.shape(layout.enter(n[0])));
  const auto number = [&](int64_t value) { return integers(b, {value}); };
  const bool same = window.padding != Window::Padding::given;
  ValueIds pads(8, number(0));
  ValueIds counts;
  ValueIds pixels;
  for (const size_t i : {0, 1}) {
    const ValueId stride = number(window.strides[i]);
    const ValueId size = size_of_axis(b, n[0], static_cast<int64_t>(i) + 1);
    const ValueId starts =
        binary(b, Binary::Function::max, sub(b, size, number(same ? 0 : window.span(i) - 1)), number(0));
    const ValueId count = div(b, add(b, starts, number(window.strides[i] - 1)), stride);
    if (same) {
      const ValueId reach = add(b, mul(b, count, stride), number(window.span(i) - window.strides[i]));
      const ValueId missing = binary(b, Binary::Function::max, sub(b, reach, size), number(0));
      pads[i + 1] = div(b, missing, number(2));
      pads[i + 5] = sub(b, missing, pads[i + 1]);
    }
    const ValueId taps = mul(b, tf_ops::positions(b, number(window.kernel[i])), number(window.dilations[i]));
    pixels.push_back(add(b, unsqueeze(b, mul(b, tf_ops::positions(b, count), stride), {1}), taps));
    counts.push_back(count);
  }
  const ValueId padded = same ? b.emit(Pad{}, {n[0], joined_lists(b, pads)}) : n[0];
  const ValueId windows = transpose(b, gather(b, gather(b, padded, pixels[1], 2), pixels[0], 1), {0, 1, 3, 2, 4, 5});
  const ValueId depth = mul(b, size_of_axis(b, n[0], 3), number(product(window.kernel)));
  return {reshape(b, windows, joined_lists(b, {size_of_axis(b, n[0], 0), counts[0], counts[1], depth}))};
}

ValueId add_bias(Call& n, ValueId x, ValueId bias) {
  if (n.text("data_format", "NHWC").starts_with("NC")) {
    for (size_t axis = 2; axis < n.b.rank(x); ++axis) bias = unsqueeze(n.b, bias, {-1});
  }
  return add(n.b, x, bias);
}

/// `parameters` are scale, bias, mean and variance.
ValueIds batch_norm(Call& n, ValueId input, ValueIds parameters, float epsilon, bool from_batch) {
  Builder& b = n.b;
  const Layout layout(n, n.text("data_format", "NHWC").size() == 5 ? 3 : 2);
  const ValueId x = cast(b, layout.enter(input), b.element(parameters[0]));
  if (from_batch) {
    Ints axes = first_integers(layout.rank());
    axes.erase(axes.begin() + 1);
    const ValueId mean = reduce(b, Reduce::Function::mean, x, axes, true);
    const ValueId centred = sub(b, x, mean);
    const ValueId variance = reduce(b, Reduce::Function::mean, mul(b, centred, centred), axes, true);
    const auto per_channel = [&](ValueId vector) { return unsqueeze(b, vector, axes); };
    const ValueId deviation = unary(b, U::sqrt, add(b, variance, scalar_like(b, x, epsilon)));
    const ValueId y =
        add(b, mul(b, centred, div(b, per_channel(parameters[0]), deviation)), per_channel(parameters[1]));
    const ValueId result = layout.leave(cast(b, y, b.element(input)));
    if (n.output_count == 1) return {result};
    // The variance that it reports has Bessel's correction.
    const ValueId sizes = gather(b, shape_of(b, x), integers(b, axes));
    const ValueId count = cast(b, reduce(b, Reduce::Function::prod, sizes, {0}, false), b.element(x));
    const ValueId one = scalar_like(b, x, 1);
    const ValueId correction = div(b, count, binary(b, Binary::Function::max, sub(b, count, one), one));
    const double share = n.real("exponential_avg_factor", 1);
    const auto averaged = [&](ValueId fresh, ValueId earlier) {
      return share == 1 ? fresh : add(b, scaled(b, earlier, 1 - share), scaled(b, fresh, share));
    };
    return {result, averaged(squeeze(b, mean, axes), parameters[2]),
            averaged(mul(b, squeeze(b, variance, axes), correction), parameters[3])};
  }
  const ValueId y = b.emit(BatchNorm{epsilon}, {x, parameters[0], parameters[1], parameters[2], parameters[3]});
  return {layout.leave(cast(b, y, b.element(input))), parameters[2], parameters[3]};
}

ValueIds fused_batch_norm(Call& n) {
  return batch_norm(n, n[0], {n[1], n[2], n[3], n[4]}, n.real("epsilon", 1e-4F), n.flag("is_training", true));
}

ValueIds batch_norm_with_activation(Call& n) {
  ValueId y = fused_batch_norm(n)[0];
  for (size_t side = 5; side < n.inputs.size(); ++side) y = add(n.b, y, n[side]);
  const std::string activation = n.text("activation_mode", "Identity");
  if (activation != "Identity" && activation != "Relu")
    throw Unsupported("the activation {} is not supported", activation);
  return {activation == "Relu" ? unary(n.b, U::relu, y) : y};
}

ValueIds global_batch_norm(Call& n) {
  const ValueId scale =
      n.flag("scale_after_normalization") ? n[4] : fill(n.b, scalar_like(n.b, n[3], 1), shape_of(n.b, n[3]));
  return {batch_norm(n, n[0], {scale, n[3], n[1], n[2]}, n.real("variance_epsilon", 0), false)[0]};
}

/// Translates the operator `name` with this node's attributes.
ValueId translate_as(Call& n, std::string_view name, ValueIds inputs) {
  NodeReader call(NodeReader::node_of(n), n.b, n.blocks, std::move(inputs), 1);
  return find_translation(name)(call)[0];
}

/// What Grappler merged into a convolution or a matrix product. The extra operands start at input 2.
ValueIds with_fused_ops(Call& n, ValueId y) {
  size_t next = 2;
  for (const std::string& op : NodeReader::node_of(n).attribute("fused_ops").texts()) {
    if (op == "BiasAdd") {
      y = add_bias(n, y, n[next++]);
    } else if (op == "Add") {
      y = add(n.b, y, n[next++]);
    } else if (op == "FusedBatchNorm") {
      y = batch_norm(n, y, {n[next], n[next + 1], n[next + 2], n[next + 3]}, n.real("epsilon", 1e-4F), false)[0];
      next += 4;
    } else if (op == "LeakyRelu") {
      y = unary(n.b, U::leaky_relu, y, n.real("leakyrelu_alpha", 0.2F));
    } else if (op == "GeluExact" || op == "GeluApproximate") {
      y = unary(n.b, op == "GeluExact" ? U::gelu : U::gelu_tanh, y);
    } else if (op == "Relu" || op == "Relu6" || op == "Elu" || op == "Tanh" || op == "Sigmoid") {
      y = translate_as(n, op, {y});
    } else {
      throw Unsupported("the fused operator {} is not supported", op);
    }
  }
  return {y};
}

ValueIds fused_convolution(Call& n) {
  if (n.text("filter_format", "HWIO") != "HWIO") throw Unsupported("only HWIO filters are supported");
  return with_fused_ops(n, convolution(n, 2, n[0], n[1]));
}

ValueIds resize_pad_and_convolve(Call& n) {
  NodeDef resize = NodeReader::node_of(n);
  resize.attributes = {{"align_corners", resize.attribute("resize_align_corners")}};
  NodeReader call(resize, n.b, n.blocks, {n[0], n[1]}, 1);
  return {convolution(n, 2, translate_as(n, "MirrorPad", {find_translation("ResizeBilinear")(call)[0], n[2]}), n[3])};
}

constexpr tf_ops::Entry kLayerOps[] = {
    {"Conv2D", [](Call& n) { return ValueIds{convolution(n, 2, n[0], n[1])}; }},
    {"Conv3D", [](Call& n) { return ValueIds{convolution(n, 3, n[0], n[1])}; }},
    {"DepthwiseConv2dNative", [](Call& n) { return ValueIds{depthwise_convolution(n)}; }},
    {"Conv2DBackpropInput", [](Call& n) { return transposed_convolution(n, 2); }},
    {"Conv3DBackpropInputV2", [](Call& n) { return transposed_convolution(n, 3); }},
    {"MaxPool MaxPoolV2", [](Call& n) { return pool(n, 2, true); }},
    {"MaxPool3D", [](Call& n) { return pool(n, 3, true); }},
    {"AvgPool", [](Call& n) { return pool(n, 2, false); }},
    {"AvgPool3D", [](Call& n) { return pool(n, 3, false); }},
    {"MaxPoolWithArgmax", max_pool_with_positions},
    {"ExtractImagePatches", extract_patches},
    {"BiasAdd BiasAddV1", [](Call& n) { return ValueIds{add_bias(n, n[0], n[1])}; }},
    {"FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", fused_batch_norm},
    {"_FusedBatchNormEx", batch_norm_with_activation},
    {"BatchNormWithGlobalNormalization", global_batch_norm},
    {"Einsum", [](Call& n) { return ValueIds{einsum(n.b, n.text("equation", ""), n.inputs)}; }},
    {"_FusedConv2D", fused_convolution},
    {"_FusedDepthwiseConv2dNative FusedDepthwiseConv2dNative",
     [](Call& n) { return with_fused_ops(n, depthwise_convolution(n)); }},
    {"_FusedMatMul", [](Call& n) { return with_fused_ops(n, translate_as(n, "MatMul", {n[0], n[1]})); }},
    {"FusedPadConv2D",
     [](Call& n) { return ValueIds{convolution(n, 2, translate_as(n, "MirrorPad", {n[0], n[1]}), n[2])}; }},
    {"FusedResizeAndPadConv2D", resize_pad_and_convolve},
};

}  // namespace

tf_ops::Table layer_ops() { return kLayerOps; }

}  // namespace brink::formats::tensorflow
