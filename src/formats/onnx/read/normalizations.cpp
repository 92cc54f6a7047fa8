#include <algorithm>

#include "formats/onnx/read/translations.h"
#include "ops/layers/normalization.h"
#include "ops/movement/expand.h"
#include "ops/movement/reshape.h"
#include "ops/reduction/softmax.h"

namespace brink::formats::onnx {
namespace {

using namespace ops;
using enum ElementType;
using U = Unary::Function;

/// Statistics of 16-bit floats would overflow or lose their digits.
ValueId widened(NodeReader& n, ValueId x) { return n.element(x) == f64 ? x : cast(n, x, f32); }

ValueId mean_over(NodeReader& n, ValueId x, ValueId axes) { return n.emit(Reduce{Reduce::Function::mean}, {x, axes}); }

/// The root of the mean square, plus epsilon.
ValueId root_mean_square(NodeReader& n, ValueId x, ValueId axes, float epsilon) {
  return unary(n, U::sqrt, add(n, mean_over(n, mul(n, x, x), axes), scalar_like(n, x, epsilon)));
}

ValueIds batch_norm(NodeReader& n) {
  n.ignore({"momentum", "is_test"});
  if (n.flag("training_mode")) {
    throw Unsupported("brink does not compute batch statistics\n  hint: export the model in evaluation mode");
  }
  const float epsilon = n.real("epsilon", 1e-5F);
  // The statistics may have more digits and range than 16-bit data.
  ElementType type = n.element(n.input(0));
  for (size_t i = 1; i <= 4; ++i) {
    if (size_of(type) < sizeof(float) && n.element(n.input(i)) != type) type = ElementType::f32;
  }
  ValueIds in;
  for (size_t i = 0; i <= 4; ++i) in.push_back(cast(n, n.input(i), type));
  const ValueId x = in[0];
  const auto narrowed = [&](ValueId y) { return ValueIds{cast(n, y, n.element(n.input(0)))}; };
  if (n.flag("spatial", true) || n.rank(in[1]) == 1) return narrowed(n.emit(BatchNorm{epsilon}, in));
  const ValueId deviation = unary(n, U::sqrt, add(n, in[4], scalar_like(n, x, epsilon)));
  return narrowed(add(n, mul(n, sub(n, x, in[3]), div(n, in[1], deviation)), in[2]));
}

ValueIds instance_norm(NodeReader& n) {
  const Shape& scale = n.shape(n.input(1));
  const int64_t channels = (scale.is_static() ? scale[0] : n.shape(n.input(0))[1]).value();
  return n.emit_all(GroupNorm{channels, n.real("epsilon", 1e-5F)}, {n.input(0), n.input(1), n.input(2)});
}

ValueIds group_norm(NodeReader& n) {
  n.ignore({"stash_type"});
  const ValueId x = n.input(0);
  const int64_t groups = n.integer("num_groups");
  // Before opset 21 there is one scale and bias for each group, not for each channel.
  const auto per_channel = [&](ValueId values) {
    if (n.opset() >= 21) return values;
    const ValueId repeats = div(n, size_of_axis(n, x, 1), shape_of(n, values));
    return reshape(n, n.emit(Expand{}, {unsqueeze(n, values, {1}), repeats}), Ints{-1});
  };
  return n.emit_all(GroupNorm{groups, n.real("epsilon", 1e-5F)}, {x, per_channel(n.input(1)), per_channel(n.input(2))});
}

ValueIds layer_norm(NodeReader& n) {
  const ElementType stash = element_type(n.integer("stash_type", 1));
  const int64_t axis = n.integer("axis", -1);
  const float epsilon = n.real("epsilon", 1e-5F);
  const ValueId y = n.emit(LayerNorm{axis, epsilon}, {n.input(0), n.input(1), n.optional_input(2)});
  if (!n.has_output(1) && !n.has_output(2)) return {y};
  const ValueId x = widened(n, n.input(0));
  const ValueId axes = axes_from(n, x, axis);
  const ValueId mean = mean_over(n, x, axes);
  const ValueId inverse = unary(n, U::reciprocal, root_mean_square(n, sub(n, x, mean), axes, epsilon));
  return {y, cast(n, mean, stash), cast(n, inverse, stash)};
}

ValueId rms_norm(NodeReader& n, ValueId input, ValueId scale, int64_t axis, float epsilon) {
  const ValueId x = widened(n, input);
  const ValueId normalized = div(n, x, root_mean_square(n, x, axes_from(n, x, axis), epsilon));
  return mul(n, cast(n, normalized, n.element(scale)), scale);
}

ValueIds plain_rms_norm(NodeReader& n) {
  n.ignore({"stash_type"});
  return {rms_norm(n, n.input(0), n.input(1), n.integer("axis", -1), n.real("epsilon", 1e-5F))};
}

/// Normalises x + skip + bias, and gives that sum as output 3.
ValueIds skip_norm(NodeReader& n) {
  if (n.has_output(1) || n.has_output(2)) throw Unsupported("brink does not compute its statistics for training");
  const bool is_simplified = n.op() == "SkipSimplifiedLayerNormalization";
  const float epsilon = n.real("epsilon", 1e-12F);
  const ValueId bias = n.optional_input(is_simplified ? 3 : 4);
  const ValueId sum = add(n, bias ? add(n, n.input(0), bias) : n.input(0), n.input(1));
  const ValueId y = is_simplified ? rms_norm(n, sum, n.input(2), -1, epsilon)
                                  : n.emit(LayerNorm{-1, epsilon}, {sum, n.input(2), n.optional_input(3)});
  return {y, {}, {}, sum};
}

ValueIds mean_variance_norm(NodeReader& n) {
  const ValueId x = widened(n, n.input(0));
  // Before opset 9, ONNX Runtime takes two flags for the axes and the deviation.
  const Ints usual = n.flag("across_channels") ? Ints{0, 1, 2, 3} : Ints{0, 2, 3};
  const ValueId axes = unless_empty(n, integers(n, n.integers("axes", usual)));
  const ValueId centred = sub(n, x, mean_over(n, x, axes));
  if (!n.flag("normalize_variance", true)) return {cast(n, centred, n.element(n.input(0)))};
  const ValueId deviation = add(n, root_mean_square(n, centred, axes, 0), scalar_like(n, x, n.real("epsilon", 1e-9F)));
  return {cast(n, div(n, centred, deviation), n.element(n.input(0)))};
}

ValueIds lp_norm(NodeReader& n) {
  const ValueId x = n.input(0);
  const int64_t p = n.integer("p", 2);
  if (p != 1 && p != 2) throw InvalidModel("p is {}, but may only be 1 or 2", p);
  const ValueId norm =
      reduce(n, p == 1 ? Reduce::Function::l1 : Reduce::Function::l2, x, {n.integer("axis", -1)}, true);
  const ValueId is_zero = binary(n, Binary::Function::equal, norm, scalar_like(n, x, 0));
  return {div(n, x, where(n, is_zero, scalar_like(n, x, 1), norm))};
}

ValueId softmax_along(NodeReader& n, ValueId x, int64_t axis) {
  if (n.op() != "Hardmax") return n.emit(Softmax{axis, n.op() == "LogSoftmax"}, {x});
  const ValueId winners = n.emit(ArgReduce{.axis = axis, .keep_dims = false}, {x});
  return one_hot(n, winners, extent(n, x, axis), scalar_like(n, x, 0), scalar_like(n, x, 1), axis);
}

ValueIds softmax(NodeReader& n) {
  const ValueId x = n.input(0);
  const int64_t axis = n.integer("axis", n.opset() < 13 ? 1 : -1);
  const Shape& shape = n.shape(x);
  // Before opset 13 it runs over all axes from `axis` on.
  const bool is_one_axis =
      n.opset() >= 13 || axis == -1 || (shape.is_ranked() && Axis(axis).in(shape.rank()) + 1 == shape.rank());
  if (is_one_axis) return {softmax_along(n, x, axis)};
  return {reshape(n, softmax_along(n, n.emit(Flatten{axis}, {x}), -1), shape_of(n, x))};
}

}  // namespace

void add_normalizations(Translations& table) {
  table["BatchNormalization"] = batch_norm;
  table["GroupNormalization"] = group_norm;
  table["Hardmax"] = table["LogSoftmax"] = table["Softmax"] = softmax;
  table["InstanceNormalization"] = instance_norm;
  table["LayerNormalization"] = layer_norm;
  table["LpNormalization"] = lp_norm;
  table["LRN"] = [](NodeReader& n) {
    const LocalResponseNorm op{n.integer("size"), n.real("alpha", 1e-4F), n.real("beta", 0.75F), n.real("bias", 1)};
    return n.emit_all(op, {n.input(0)});
  };
  table["MeanVarianceNormalization"] = mean_variance_norm;
  table["RMSNormalization"] = table["SimplifiedLayerNormalization"] = plain_rms_norm;
  table["com.microsoft.SkipLayerNormalization"] = table["com.microsoft.SkipSimplifiedLayerNormalization"] = skip_norm;
}

}  // namespace brink::formats::onnx
