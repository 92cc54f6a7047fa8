#include "extension/device/node_form.h"

#include <cmath>

#include "base/numbers.h"
#include "graph/operators/custom.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/unary.h"
#include "ops/elementwise/where.h"
#include "ops/indexing/gather.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/layers/normalization.h"
#include "ops/layers/pool.h"
#include "ops/layers/recurrent.h"
#include "ops/movement/concat.h"
#include "ops/movement/depth_to_space.h"
#include "ops/movement/expand.h"
#include "ops/movement/pad.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/movement/split.h"
#include "ops/movement/tile.h"
#include "ops/movement/transpose.h"
#include "ops/quantized/quantize_linear.h"
#include "ops/reduction/reduce.h"
#include "ops/reduction/softmax.h"
#include "ops/vision/resize.h"

namespace brink::extension {
namespace {

using ops::CustomAttribute;

/// Each add() says whether the interface can express the node.
class FormBuilder {
 public:
  FormBuilder(const Graph& graph, const Node& node)
      : form{{std::string(node.op.name())}, node.inputs}, node_(&node), in_(graph.facts(node.inputs)) {}

  bool build() {
    if (ops::only_reshapes(node_->op)) {
      form.op.type = "Reshape";
      return keep_inputs(1);
    }
    if (node_->op.is<ops::Expand>() || node_->op.is<ops::Tile>()) return keep_inputs(1);
    if (node_->op.is<ops::MatMul>() || node_->op.is<ops::Where>() || node_->op.is<ops::Cast>()) return true;
    return add_any<ops::Unary, ops::Binary, ops::Conv, ops::ConvTranspose, ops::MaxPool, ops::AveragePool, ops::Reduce,
                   ops::ArgReduce, ops::Softmax, ops::Concat, ops::Split, ops::Gather, ops::Transpose, ops::Slice,
                   ops::Pad, ops::Resize, ops::BatchNorm, ops::LayerNorm, ops::GroupNorm, ops::LocalResponseNorm,
                   ops::DepthToSpace, ops::SpaceToDepth, ops::QuantizeLinear, ops::DequantizeLinear, ops::Recurrent,
                   ops::Custom>();
  }

  NodeForm form;

 private:
  template <class... Operators>
  bool add_any() {
    return ((node_->op.is<Operators>() && add(*node_->op.as<Operators>())) || ...);
  }

  bool keep_inputs(size_t count) {
    form.inputs.resize(count);
    return true;
  }
  bool list(const char* name, const Ints& values) { return put(CustomAttribute::of_integers(name, values, true)); }
  bool integer(const char* name, int64_t value) { return put(CustomAttribute::of_integers(name, {value}, false)); }
  bool real(const char* name, double value) { return put(CustomAttribute::of_reals(name, {value}, false)); }
  bool word(const char* name, const char* value) { return put(CustomAttribute::of_texts(name, {value}, false)); }
  template <class Enum>
  bool word(const char* name, Enum value, std::initializer_list<const char*> words) {
    return static_cast<size_t>(value) < words.size() && word(name, words.begin()[static_cast<size_t>(value)]);
  }
  bool axis(const Axis& which) { return integer("axis", static_cast<int64_t>(which.in(in_.rank(0)))); }
  bool put(CustomAttribute attribute) {
    form.op.attributes.push_back(std::move(attribute));
    return true;
  }

  bool window(const std::optional<ops::Window>& given) {
    if (!given) return false;
    Ints pads = given->pads_before;
    pads.insert(pads.end(), given->pads_after.begin(), given->pads_after.end());
    return list("kernel_shape", given->kernel) && list("strides", given->strides) &&
           list("dilations", given->dilations) && list("pads", pads);
  }
  bool pooling(const ops::Window& pool) {
    return window(pool.with_given_pads(in_.shape(0))) && integer("ceil_mode", pool.ceil_mode ? 1 : 0);
  }

  bool add(const ops::Unary& op) {
    using Function = ops::Unary::Function;
    switch (op.function) {
      case Function::clip:
        return real("min", op.alpha) && real("max", op.beta);
      case Function::hard_sigmoid:
        return real("alpha", op.alpha) && real("beta", op.beta);
      case Function::selu:
        return real("alpha", op.alpha) && real("gamma", op.beta);
      case Function::leaky_relu:
      case Function::swish:
      case Function::elu:
      case Function::celu:
      case Function::thresholded_relu:
        return real("alpha", op.alpha);
      case Function::gelu:
      case Function::gelu_tanh:
        return word("approximate", op.function == Function::gelu ? "none" : "tanh");
      default:
        return true;
    }
  }

  bool add(const ops::Binary& op) {
    using Function = ops::Binary::Function;
    if (op.name() == "Mod") return integer("fmod", op.function == Function::fmod ? 1 : 0);
    if (op.name() == "BitShift") return word("direction", op.function == Function::shift_left ? "LEFT" : "RIGHT");
    return true;
  }

  bool add(const ops::Conv& op) {
    return window(op.window.with_given_pads(in_.shape(0))) && integer("group", op.groups);
  }
  bool add(const ops::ConvTranspose& op) { return window(op.with_given_pads()) && integer("group", op.groups); }
  bool add(const ops::MaxPool& op) { return op.indices == ops::MaxPool::Indices::none && pooling(op.window); }
  bool add(const ops::AveragePool& op) {
    return pooling(op.window) && integer("count_include_pad", op.count_padding ? 1 : 0);
  }

  bool add(const ops::Reduce& op) {
    const auto reduced = ops::Reduce::reduced_axes(in_);
    if (!reduced) return false;
    Ints axes = first_integers(reduced->size());
    erase_if(axes, [&](int64_t index) { return !(*reduced)[index]; });
    return list("axes", axes) && integer("keepdims", op.keep_dims ? 1 : 0) && keep_inputs(1);
  }
  bool add(const ops::ArgReduce& op) {
    return axis(op.axis) && integer("keepdims", op.keep_dims ? 1 : 0) && integer("select_last_index", op.last ? 1 : 0);
  }
  bool add(const ops::Softmax& op) { return axis(op.axis); }
  bool add(const ops::Concat& op) { return axis(op.axis); }
  bool add(const ops::Split& op) { return axis(op.axis) && keep_inputs(1); }
  bool add(const ops::Gather& op) { return op.batch_axes == 0 && axis(op.axis); }
  bool add(const ops::Transpose& op) { return list("perm", op.permutation); }

  bool add(const ops::Slice&) {
    const auto ranges = ops::Slice::ranges(in_);
    if (!ranges) return false;
    Ints starts;
    Ints steps;
    for (const auto& range : *ranges) {
      if (!range.start.known()) return false;
      starts.push_back(range.start.value());
      steps.push_back(range.step);
    }
    return list("starts", starts) && list("steps", steps) && keep_inputs(1);
  }

  bool add(const ops::Pad& op) {
    const auto pads = in_.integers(1);
    if (!pads || (in_.has(2) && in_.constant(2) == nullptr)) return false;
    return word("mode", op.mode, {"constant", "edge", "reflect", "symmetric", "wrap"}) && list("pads", *pads) &&
           real("value", in_.has(2) ? real_at(*in_.constant(2), 0) : 0) && keep_inputs(1);
  }

  /// Only where each scale is the ratio of the sizes, which the shapes then tell.
  bool add(const ops::Resize& op) {
    if (op.mode == ops::Resize::Mode::cubic || op.antialias || op.aspect_ratio != ops::Resize::AspectRatio::stretch) {
      return false;
    }
    if (in_.has(2) && in_.shape(2).element_count() != 0) {
      if (in_.constant(2) == nullptr) return false;
      const std::vector<double> scales = to_reals(*in_.constant(2));
      for (size_t i = 0; i < scales.size(); ++i) {
        const size_t index = op.axes.empty() ? i : Axis(op.axes[i]).in(in_.rank(0));
        const double size = scales[i] * static_cast<double>(in_.shape(0)[index].value());
        if (size != std::floor(size)) return false;
      }
    }
    return word("mode", op.mode, {"nearest", "linear"}) &&
           word("coordinate_transformation_mode", op.coordinates,
                {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                 "tf_half_pixel_for_nn"}) &&
           word("nearest_mode", op.rounding, {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}) &&
           keep_inputs(1);
  }

  bool normalization(const char* type, float epsilon) {
    form.op.type = type;
    return real("epsilon", epsilon);
  }
  bool add(const ops::BatchNorm& op) { return normalization("BatchNormalization", op.epsilon); }
  bool add(const ops::LayerNorm& op) { return normalization("LayerNormalization", op.epsilon) && axis(op.first_axis); }
  bool add(const ops::GroupNorm& op) {
    return normalization("GroupNormalization", op.epsilon) && integer("num_groups", op.groups);
  }
  bool add(const ops::LocalResponseNorm& op) {
    form.op.type = "LRN";
    return integer("size", op.size) && real("alpha", op.alpha) && real("beta", op.beta) && real("bias", op.bias);
  }

  bool blocks(int64_t size, ops::BlockOrder order) {
    return integer("blocksize", size) && word("mode", order, {"DCR", "CRD"});
  }
  bool add(const ops::DepthToSpace& op) { return blocks(op.block, op.order); }
  bool add(const ops::SpaceToDepth& op) { return blocks(op.block, op.order); }

  bool quantization(const Axis& along, int64_t block_size) {
    return block_size == 0 && (in_.shape(1).element_count() == 1 ? integer("axis", 0) : axis(along));
  }
  bool add(const ops::QuantizeLinear& op) { return quantization(op.axis, op.block_size); }
  bool add(const ops::DequantizeLinear& op) { return quantization(op.axis, op.block_size); }

  bool add(const ops::Recurrent& op) {
    return op.activations.empty() && !op.clip && !op.input_forget && integer("hidden_size", op.hidden_size) &&
           word("direction", op.direction, {"forward", "reverse", "bidirectional"}) &&
           (op.cell != ops::Recurrent::Cell::gru || integer("linear_before_reset", op.linear_before_reset ? 1 : 0));
  }

  bool add(const ops::Custom& op) {
    form.op = {op.source->type, op.source->written_domain(), op.source->attributes};
    return true;
  }

  const Node* node_;
  Inputs in_;
};

}  // namespace

std::optional<NodeForm> form_of(const Graph& graph, const Node& node) {
  FormBuilder builder(graph, node);
  return builder.build() ? std::optional(std::move(builder.form)) : std::nullopt;
}

}  // namespace brink::extension
