// An operator on quantised activations has no translation of its own. kIntegerKernels says which of its inputs are
// activations, weights and bias, and its translation for floats is run on an IntegerBuilder. That lets layout changes
// through, and wraps the one node that computes in a Quantized with TFLite's arithmetic. Where there is not exactly one
// such node, the caller dequantises the operands and computes in floats.
#include "formats/tflite/read/quantization.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "base/numbers.h"
#include "graph/operators/quantization.h"
#include "ops/elementwise/cast.h"
#include "ops/layers/matmul.h"
#include "ops/movement/reshape.h"
#include "ops/movement/shape_of.h"
#include "ops/movement/transpose.h"
#include "ops/quantized/composite.h"
#include "ops/quantized/quantized.h"
#include "ops/quantized/scale_limits.h"
#include "ops/quantized/tflite/arithmetic.h"
#include "ops/reduction/softmax.h"

namespace brink::formats::tflite {
namespace {

using ops::QuantizationPtr;

/// How an integer kernel takes its operands.
struct IntegerKernel {
  /// Operators with the same kind of kernel, separated by spaces.
  std::string_view names;
  /// For each input: 'x' an activation, 'w' weights, 'b' a bias, and '-' sizes or axes. The last one repeats.
  std::string_view operands;
  /// It works on the stored levels, as if its input had the scale of its output.
  bool keeps_scale = false;
  /// Null for the operator's translation in floats, which must do all its arithmetic in one node.
  tf_ops::Translation translate = nullptr;
};

template <ops::Composite::Function kFunction>
ValueIds composite(tf_ops::Call& n) {
  return n.b.emit_all(ops::Composite{kFunction}, n.inputs);
}

constexpr IntegerKernel kIntegerKernels[] = {
    {"CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED BATCH_MATMUL", "xwb"},
    {"TRANSPOSE_CONV", "-wxb"},
    {"ADD SUB MUL PRELU CONCATENATION", "x"},
    {"RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 LEAKY_RELU HARD_SWISH LOGISTIC TANH ELU GELU EXP LOG ABS", "x"},
    {"MEAN SUM", "x-"},
    {"AVERAGE_POOL_2D MAX_POOL_2D RESIZE_BILINEAR", "x-", true},
    {"QUANTIZE", "x", false, [](tf_ops::Call& n) { return n.b.emit_all(ops::Identity{}, {n[0]}); }},
    // Its factor beta goes into the input's scale.
    {"SOFTMAX", "x", false, [](tf_ops::Call& n) { return n.b.emit_all(ops::Softmax{}, {n[0]}); }},
    {"SQUARED_DIFFERENCE", "x", false, composite<ops::Composite::Function::squared_difference>},
    {"RSQRT", "x", false, composite<ops::Composite::Function::reciprocal_sqrt>},
    {"L2_NORMALIZATION", "x", false, composite<ops::Composite::Function::unit_length>},
};

constexpr std::string_view kTakeStoredIntegers =
    "ARG_MAX ARG_MIN BATCH_TO_SPACE_ND BROADCAST_TO CAST DENSIFY DEPTH_TO_SPACE DEQUANTIZE DYNAMIC_UPDATE_SLICE "
    "EMBEDDING_LOOKUP EXPAND_DIMS FILL GATHER GATHER_ND MAXIMUM MINIMUM MIRROR_PAD PACK PAD PADV2 RANK REDUCE_MAX "
    "REDUCE_MIN RESHAPE RESIZE_NEAREST_NEIGHBOR REVERSE_SEQUENCE REVERSE_V2 SELECT SELECT_V2 SHAPE SLICE "
    "SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT SPLIT_V SQUEEZE STRIDED_SLICE TILE TOPK_V2 TRANSPOSE UNPACK "
    "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL "
    // These kernels know nothing of scales.
    "BITWISE_XOR FLOOR_DIV FLOOR_MOD MATRIX_DIAG MATRIX_SET_DIAG NEG ONE_HOT RIGHT_SHIFT SCATTER_ND SPARSE_TO_DENSE "
    "STABLEHLO_ADD STABLEHLO_MAXIMUM STABLEHLO_MINIMUM STABLEHLO_MULTIPLY WHERE";

bool is_named_in(const OperatorDef& op, std::string_view names) {
  const std::vector<std::string> list = split(names, ' ');
  return op.builtin != nullptr && std::find(list.begin(), list.end(), op.name) != list.end();
}

bool has_levels(const TensorDef* tensor) {
  return tensor != nullptr && tensor->quantization && !tensor->has_other_quantization &&
         size_of(tensor->type().element) <= sizeof(std::int16_t);
}

/// The node that stores a result in `tensor`. It has no inputs yet.
ops::Quantized result_in(const TensorDef& tensor) {
  if (!has_levels(&tensor) || tensor.packed_bits() != 0) {
    throw Unsupported("only results with one scale and 8 or 16 bits are supported");
  }
  return {.op = ops::Identity{},
          .inputs = {},
          .output = checked_quantization(tensor, false),
          .to = tensor.type().element,
          .arithmetic = ops::Quantized::Arithmetic::tflite};
}

/// False for an activation that is not a clamp.
bool fuse_activation(ops::Quantized& op, int64_t activation) {
  if (activation == 0) return true;
  const auto bounds = activation_bounds(activation);
  if (!bounds) return false;
  op.lowest = ops::tflite::level_of_bound(bounds->first, *op.output);
  op.highest = ops::tflite::level_of_bound(bounds->second, *op.output);
  return true;
}

/// Runs a translation that was written for floats on integers. It follows the quantised operands through the layout
/// changes that the translation makes, and wraps the node that computes with them in a Quantized.
class IntegerBuilder final : public Builder {
 public:
  IntegerBuilder(Builder& outer, ops::Quantized result)
      : Builder(outer.graph(), outer.origins()), outer_(&outer), result_(std::move(result)) {}

  /// Returns the value to compute with.
  ValueId add_operand(ValueId x, const QuantizationPtr& quantization) {
    if (known_.contains(x) && !ops::same_quantization(known_[x], quantization)) x = outer_->emit(ops::Identity{}, {x});
    known_[x] = quantization;
    return x;
  }
  void set_bias(ValueId bias) { bias_ = bias; }
  /// False if the translation did more arithmetic than one node, or none.
  bool has_one_kernel() const { return kernels_ == 1; }

  ValueIds emit_all(Op op, ValueIds inputs) override {
    const auto is_known = [&](ValueId input) { return known_.contains(input); };
    if (op.is<ops::ShapeOf>() || std::none_of(inputs.begin(), inputs.end(), is_known)) {
      return outer_->emit_all(std::move(op), std::move(inputs));
    }
    if (op.is<ops::Cast>()) return {inputs[0]};
    if (op.is<ops::Transpose>() || op.is<ops::Reshape>()) return {rearranged(op, inputs)};
    if (++kernels_ > 1) return {inputs[0]};

    result_.op = std::move(op);
    if (bias_) {
      inputs.resize(2);
      inputs.push_back(bias_);
    }
    for (const ValueId input : inputs) result_.inputs.push_back(is_known(input) ? known_[input] : nullptr);
    if (bias_) result_.inputs.back() = bias_quantization();
    const ValueId y = ops::emit_quantized(*outer_, result_, std::move(inputs));
    known_[y] = result_.output;
    return {y};
  }

 private:
  ValueId rearranged(const Op& op, const ValueIds& inputs) {
    const ValueId y = outer_->emit(op, inputs);
    Quantization moved = *known_.at(inputs[0]);
    if (moved.scales.size() > 1) {
      const auto axis = op.carried_axis(graph().facts(inputs), 0, moved.axis);
      if (!axis) throw Unsupported("its weights have scales along an axis that it does not keep");
      moved.axis = *axis;
    }
    known_[y] = std::make_shared<const Quantization>(std::move(moved));
    return y;
  }

  /// TFLite adds a bias to the sums as it is, whatever scale the file gives it.
  QuantizationPtr bias_quantization() const {
    Quantization result{result_.inputs.at(1)->scales, {}};
    for (float& scale : result.scales) {
      // Beyond this TFLite overflows on all but the least sums, and a bias would cancel every digit of a float.
      constexpr float kMostSteps = 0x1p20F;
      scale *= result_.inputs[0]->scales[0];
      if (const float steps = scale / result_.output->scales[0]; steps > kMostSteps) {
        throw Unsupported("its scales make the least sum {} steps of its result, which overflows integer arithmetic",
                          steps);
      }
    }
    result.zero_points.resize(result.scales.size());
    return std::make_shared<const Quantization>(std::move(result));
  }

  Builder* outer_;
  ops::Quantized result_;
  std::map<ValueId, QuantizationPtr> known_;
  ValueId bias_;
  int kernels_ = 0;
};

/// The axis of an operator's weights, as they are stored, that may have a scale for each index.
std::optional<size_t> scaled_axis(const OperatorDef& op) {
  if (op.name == "BATCH_MATMUL") return std::nullopt;
  return op.name == "DEPTHWISE_CONV_2D" ? 3 : 0;
}

/// Hands the call's operands to `b`. False if one is not what the kernel takes.
bool add_operands(const IntegerKernel& kernel, NodeReader& call, IntegerBuilder& b, const QuantizationPtr& output) {
  const OperatorDef& op = NodeReader::operator_of(call);
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const char role = kernel.operands[std::min(i, kernel.operands.size() - 1)];
    ValueId& input = call.inputs[i];
    if (role == '-' || (role == 'b' && !input)) continue;
    if (role == 'b') {
      if (is_float(b.element(input)) || !b.shape(input).is_ranked() || b.rank(input) != 1) return false;
      b.set_bias(std::exchange(input, {}));
      continue;
    }
    if (!input || !has_levels(op.inputs[i]) || b.element(input) != op.inputs[i]->type().element) return false;
    QuantizationPtr own = checked_quantization(*op.inputs[i], role == 'w');
    if (own->scales.size() > 1 && scaled_axis(op) != own->axis) return false;
    if (const float beta = call.real("beta", 1); beta != 1) {
      if (!ops::suits_integer_arithmetic(own->scales[0] * beta, false)) return false;
      own = ops::per_tensor(own->scales[0] * beta, own->zero_points[0]);
    }
    // Its kernel works on the levels alone, so no small length is cut off.
    if (op.name == "L2_NORMALIZATION") own = ops::per_tensor(1, own->zero_points[0]);
    if (kernel.keeps_scale && b.element(input) != op.outputs[0]->type().element) return false;
    input = b.add_operand(input, kernel.keeps_scale ? output : own);
  }
  return true;
}

}  // namespace

QuantizationPtr checked_quantization(const TensorDef& tensor, bool is_weights) {
  Quantization result = *tensor.quantization;
  if (!is_weights && result.scales.size() != 1) {
    throw Unsupported("the tensor '{}' has {} scales, and only weights may have more than one", tensor.name,
                      result.scales.size());
  }
  for (float& scale : result.scales) {
    // Some converters give a channel of zeros the scale 0.
    constexpr float kNegligible = 1e-20F;
    if (is_weights && scale == 0) scale = kNegligible;
    if (!std::isfinite(scale) || scale <= 0) throw InvalidModel("the tensor '{}' has the scale {}", tensor.name, scale);
    if (!ops::suits_integer_arithmetic(scale, is_weights)) {
      throw Unsupported(
          "the tensor '{}' has the scale {}, which overflows integer arithmetic; scales must lie between {} and {}",
          tensor.name, scale, ops::kSmallestScale, ops::kLargestScale);
    }
  }
  const ElementType type = tensor.type().element;
  for (const int64_t zero : result.zero_points) {
    if (static_cast<double>(zero) < ops::lowest_level(type) || static_cast<double>(zero) > ops::highest_level(type)) {
      throw InvalidModel("the tensor '{}' is {}, but has the zero point {}", tensor.name, type, zero);
    }
  }
  return std::make_shared<const Quantization>(std::move(result));
}

std::optional<ValueId> translate_in_integers(NodeReader& call, tf_ops::Translation translation) {
  const OperatorDef& op = NodeReader::operator_of(call);
  if (op.outputs.size() != 1 || !has_levels(op.outputs[0])) return std::nullopt;
  const auto* kernel = std::find_if(std::begin(kIntegerKernels), std::end(kIntegerKernels),
                                    [&](const IntegerKernel& k) { return is_named_in(op, k.names); });
  ops::Quantized result = result_in(*op.outputs[0]);
  if (kernel == std::end(kIntegerKernels) || !fuse_activation(result, fused_activation(op))) return std::nullopt;

  IntegerBuilder b(call.b, result);
  NodeReader on_integers(op, b, call.blocks, call.inputs);
  if (!add_operands(*kernel, on_integers, b, result.output)) return std::nullopt;
  const ValueIds outputs = (kernel->translate != nullptr ? kernel->translate : translation)(on_integers);
  return b.has_one_kernel() ? std::optional(outputs.at(0)) : std::nullopt;
}

bool widens_levels(const OperatorDef& op) {
  return op.inputs.size() == 1 && op.outputs.size() == 1 && has_levels(op.inputs[0]) &&
         op.outputs[0]->element() == ElementType::i32;
}

bool takes_stored_integers(const OperatorDef& op) {
  if (op.name == "BATCH_MATMUL") return !op.outputs.empty() && op.outputs[0]->element() == ElementType::i32;
  if (op.name == "QUANTIZE") return widens_levels(op);
  if (op.name != "CONCATENATION") return is_named_in(op, kTakeStoredIntegers);
  const auto is_like_result = [&](const TensorDef* input) {
    return input != nullptr && ops::same_quantization(input->quantization, op.outputs[0]->quantization);
  };
  return fused_activation(op) == 0 && std::all_of(op.inputs.begin(), op.inputs.end(), is_like_result);
}

void add_padding_value(NodeReader& call) {
  const OperatorDef& op = NodeReader::operator_of(call);
  const size_t position = op.name == "SPACE_TO_BATCH_ND" ? 3 : 2;
  if (!is_named_in(op, "PAD PADV2 SPACE_TO_BATCH_ND") || !has_levels(op.outputs[0]) || call.optional(position)) return;
  const int64_t zero_point = checked_quantization(*op.outputs[0], false)->zero_points[0];
  call.inputs.resize(position);
  call.inputs.push_back(ops::scalar_like(call.b, call[0], static_cast<double>(zero_point)));
}

ValueId quantized(Builder& b, ValueId reals, const TensorDef& tensor) {
  return ops::emit_quantized(b, result_in(tensor), {ops::cast(b, reals, ElementType::f32)});
}

}  // namespace brink::formats::tflite
