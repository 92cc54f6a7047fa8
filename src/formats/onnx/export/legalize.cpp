#include "formats/onnx/export/legalize.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/common/lowering.h"
#include "formats/common/size_lists.h"
#include "graph/copier.h"
#include "graph/rewrite.h"
#include "ops/concat.h"
#include "ops/control_flow.h"
#include "ops/conv.h"
#include "ops/cumsum.h"
#include "ops/depth_to_space.h"
#include "ops/expand.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/non_max_suppression.h"
#include "ops/non_zero.h"
#include "ops/normalization.h"
#include "ops/opaque.h"
#include "ops/pad.h"
#include "ops/pool.h"
#include "ops/quantize_linear.h"
#include "ops/range.h"
#include "ops/recurrent.h"
#include "ops/reshape.h"
#include "ops/resize.h"
#include "ops/sampling.h"
#include "ops/scatter.h"
#include "ops/slice.h"
#include "ops/top_k.h"

namespace brink::formats::onnx {
namespace {

using namespace ops;
using enum ElementType;
using B = Binary::Function;
using U = Unary::Function;

/// None where the node can be written as it is.
using Lowered = std::optional<ValueIds>;

ValueId at(const ValueIds& values, size_t index) { return index < values.size() ? values[index] : ValueId{}; }

ValueId with_type(Builder& b, ValueId x, ElementType type) {
  if (!x || b.element(x) == type) return x;
  return b.constant_value(x) != nullptr ? b.constant(converted(*b.constant_value(x), type)) : cast(b, x, type);
}

/// The dialect takes sizes and indices of any integer type, and ONNX does not.
void convert_indices(Builder& b, const Op& op, ValueIds& in) {
  const auto list = [&](size_t index) {
    if (!at(in, index)) return;
    in[index] = with_type(b, in[index], i64);
    if (b.shape(in[index]).is_ranked() && b.rank(in[index]) != 1) in[index] = as_list(b, in[index]);
  };
  const auto convert = [&](size_t index, ElementType type) {
    if (at(in, index)) in[index] = with_type(b, in[index], type);
  };
  if (only_reshapes(op) || op.is<Expand>() || op.is<Tile>() || op.is<Split>() || op.is<Reduce>() || op.is<Pad>() ||
      op.is<TopK>()) {
    list(1);
  } else if (op.is<Slice>()) {
    for (size_t index = 1; index < in.size(); ++index) list(index);
  } else if (op.is<Gather>() || op.is<GatherElements>() || op.is<ScatterElements>() || op.is<CumSum>()) {
    if (b.element(in[1]) != i32) convert(1, i64);
  } else if (op.is<GatherND>() || op.is<ScatterND>()) {
    convert(1, i64);
  } else if (op.is<Resize>()) {
    convert(2, f32);
    list(3);
  } else if (op.is<NonMaxSuppression>() || op.is<RoiAlign>()) {
    convert(2, i64);
  } else if (op.is<Recurrent>()) {
    convert(Recurrent::kLengths, i32);
  } else if (op.is<Loop>()) {
    convert(0, i64);
  }
}

/// The type to compute in. ONNX Runtime's arithmetic kernels are for floats, i32 and i64.
ElementType working_type(const Op& op, ElementType type) {
  const auto* binary = op.as<Binary>();
  const auto* unary = op.as<Unary>();
  if (binary != nullptr && binary->function >= B::logical_and && binary->function <= B::shift_right) return type;
  if (unary != nullptr && (unary->function == U::logical_not || unary->function == U::bitwise_not)) return type;
  if (op.is<Pad>()) return type == i16 || type == u16 ? i32 : type == bf16 ? f32 : type;
  if (op.is<NonZero>()) return type == f32 || type == i32 || type == i64 ? type : boolean;
  if (op.is<MaxPool>() || op.is<Resize>()) return type == i16 || type == u16 ? f32 : type;
  const bool computes = binary != nullptr || unary != nullptr || op.is<Where>() || op.is<Reduce>() ||
                        op.is<ArgReduce>() || op.is<TopK>() || op.is<CumSum>() || op.is<MatMul>() || op.is<Range>();
  if (!computes) return type;
  if (unary != nullptr && unary->function == U::celu && type == f16) return f32;
  if (type == bf16 || (type == f16 && (op.is<Range>() || op.is<CumSum>()))) return f32;
  return type == u32 ? i64 : !is_float(type) && size_of(type) < 4 ? i32 : type;
}

Lowered lower_types(Builder& b, const Op& op, ValueIds in) {
  const size_t first = op.is<Where>() ? 1 : 0;
  if (!at(in, first)) return std::nullopt;
  const ElementType type = b.element(in[first]);
  const ElementType working = working_type(op, type);
  if (working == type) return std::nullopt;
  const std::vector<Fact> wanted = op.infer(b.graph().facts(in));
  for (size_t i = first; i < in.size(); ++i) {
    if (in[i] && b.element(in[i]) == type) in[i] = with_type(b, in[i], working);
  }
  ValueIds out = b.emit_all(op, in);
  const auto* reduction = op.as<Reduce>();
  const bool is_max = reduction != nullptr && reduction->function == Reduce::Function::max;
  const bool is_min = reduction != nullptr && reduction->function == Reduce::Function::min;
  const Shape shape = b.shape(in[first]);
  if ((is_max || is_min) && !is_float(type) && (!shape.is_static() || shape.element_count() == 0)) {
    // The extreme of no elements is the end of the narrow type's range, not of the wide one's.
    const Tensor end = Op(Reduce{reduction->function, false}).evaluate(std::array{Tensor(type, {0})})[0];
    out[0] = binary(b, is_max ? B::max : B::min, out[0], b.constant(converted(end, working)));
  }
  for (size_t i = 0; i < out.size(); ++i) out[i] = cast(b, out[i], wanted[i].type.element);
  return out;
}

Lowered lower(Builder& b, const Unary& op, const ValueIds& in) {
  const ValueId x = in[0];
  if (op.function == U::swish) return ValueIds{mul(b, x, unary(b, U::sigmoid, scaled(b, x, op.alpha)))};
  const ElementType type = b.element(x);
  if (is_float(type)) return std::nullopt;
  for (const U exact : {U::abs, U::neg, U::sign, U::logical_not, U::bitwise_not}) {
    if (op.function == exact) return std::nullopt;
  }
  if (op.function == U::relu) return ValueIds{binary(b, B::max, x, scalar(b, type, 0))};
  const ValueId y = b.emit(op, {cast(b, x, f64)});
  return ValueIds{b.element(y) == boolean ? y : cast(b, y, type)};
}

Lowered lower(Builder& b, const Binary& op, const ValueIds& in) {
  if (op.function != B::mod || !is_float(b.element(in[0]))) return std::nullopt;
  const ValueId rest = binary(b, B::fmod, in[0], in[1]);
  const ValueId has_other_sign = binary(b, B::less, mul(b, unary(b, U::sign, rest), in[1]), scalar_like(b, rest, 0));
  return ValueIds{where(b, has_other_sign, add(b, rest, in[1]), rest)};
}

Lowered lower(Builder& b, const MatMul& op, const ValueIds& in) {
  const auto is_matrix = [&](ValueId x) { return b.shape(x).is_ranked() && b.rank(x) == 2; };
  if (!op.transpose_b || (is_matrix(in[0]) && is_matrix(in[1]) && is_float(b.element(in[0])))) return std::nullopt;
  return b.emit_all(MatMul{}, {in[0], transpose_matrices(b, in[1])});
}

/// Pads for all axes of [N, C, spatial...].
ValueId spatial_pads(Builder& b, ValueId before, ValueId after) {
  return joined_lists(b, {integers(b, {0, 0}), before, integers(b, {0, 0}), after});
}

/// Pads x as the window would, and takes the padding out of the window.
ValueId pad_ahead(Builder& b, ValueId x, Window& window, double value) {
  ValueId before = integers(b, window.pads_before);
  ValueId after = integers(b, window.pads_after);
  if (window.padding != Window::Padding::given) {
    Ints reach;
    for (size_t axis = 0; axis < window.rank(); ++axis) reach.push_back(window.span(axis) - 1);
    const ValueId last = sub(b, slice(b, shape_of(b, x), 0, 2, INT64_MAX), scalar(b, i64, 1));
    const ValueId needed = sub(b, integers(b, reach), binary(b, B::mod, last, integers(b, window.strides)));
    const ValueId total = binary(b, B::max, needed, scalar(b, i64, 0));
    before = div(b, total, scalar(b, i64, 2));
    after = sub(b, total, before);
    if (window.padding == Window::Padding::same_lower) std::swap(before, after);
  }
  window.padding = Window::Padding::given;
  window.pads_before = window.pads_after = Ints(window.rank(), 0);
  return b.emit(Pad{}, {x, spatial_pads(b, before, after), scalar_like(b, x, value)});
}

bool is_dilated(const Window& window) { return window.dilations != Ints(window.rank(), 1); }

Lowered lower(Builder& b, Conv op, ValueIds in) {
  if (!is_float(b.element(in[0]))) throw Unsupported("ONNX convolves only floats and 8-bit integers");
  if (op.window.with_given_pads(b.shape(in[0])) || !is_dilated(op.window)) return std::nullopt;
  // ONNX Runtime refuses automatic padding with dilation.
  in[0] = pad_ahead(b, in[0], op.window, 0);
  return b.emit_all(op, in);
}

Lowered lower(Builder& b, MaxPool op, const ValueIds& in) {
  op.window = op.window.with_given_pads(b.shape(in[0])).value_or(op.window);
  // ONNX Runtime refuses pads as large as the kernel, and ignores dilation when it pads automatically.
  bool is_refused = op.window.padding != Window::Padding::given && is_dilated(op.window);
  for (size_t axis = 0; axis < op.window.rank(); ++axis) {
    is_refused |= std::max(op.window.pads_before[axis], op.window.pads_after[axis]) >= op.window.kernel[axis];
  }
  if (!is_refused || op.window.ceil_mode || op.indices != MaxPool::Indices::none || !is_float(b.element(in[0])))
    return std::nullopt;
  const ValueId padded = pad_ahead(b, in[0], op.window, -HUGE_VAL);
  return b.emit_all(op, {padded});
}

/// ONNX can extend the result only at its end, and by less than the stride.
Lowered lower(Builder& b, ConvTranspose op, const ValueIds& in) {
  Window& window = op.window = op.with_given_pads();
  Ints before;
  Ints after;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    before.push_back(std::max<int64_t>(-window.pads_before[axis], 0));
    after.push_back(-window.pads_after[axis] < window.strides[axis] ? 0 : -window.pads_after[axis]);
    window.pads_before[axis] += before.back();
    window.pads_after[axis] += after.back();
  }
  if (before == Ints(window.rank(), 0) && after == before) return std::nullopt;
  const ValueId y =
      b.emit(Pad{}, {b.emit(op, {in[0], in[1]}), spatial_pads(b, integers(b, before), integers(b, after))});
  return ValueIds{at(in, 2) ? add(b, y, lay_along(b, in[2], 1, window.rank() + 2)) : y};
}

Lowered lower(Builder& b, const Pad& op, const ValueIds& in) {
  if (op.mode != Pad::Mode::symmetric) return std::nullopt;
  // Each axis is gathered from positions that run 0, 1, ..., n - 1, n - 1, ..., 0 and repeat.
  ValueId x = in[0];
  const auto rank = static_cast<int64_t>(b.rank(x));
  for (int64_t axis = 0; axis < rank; ++axis) {
    const ValueId before = list_element(b, in[1], axis);
    const ValueId after = list_element(b, in[1], rank + axis);
    if (b.fact(before).dims() == Dims{0} && b.fact(after).dims() == Dims{0}) continue;
    const ValueId size = size_of_axis(b, x, axis);
    const ValueId period = add(b, size, size);
    const ValueId phase = binary(b, B::mod, sub(b, count_up(b, add(b, size, add(b, before, after))), before), period);
    x = gather(b, x, binary(b, B::min, phase, sub(b, sub(b, period, scalar(b, i64, 1)), phase)), axis);
  }
  return ValueIds{x};
}

Lowered lower(Builder& b, const Gather& op, const ValueIds& in) {
  if (op.batch_axes == 0) return std::nullopt;
  const auto batch = static_cast<int64_t>(op.batch_axes);
  const auto axis = static_cast<int64_t>(op.axis.in(b.rank(in[0])));
  Ints order = first_integers(b.rank(in[0]));
  std::rotate(order.begin() + batch, order.begin() + axis, order.begin() + axis + 1);
  const ValueId y = b.emit(GatherND{op.batch_axes}, {transpose(b, in[0], order), unsqueeze(b, in[1], {-1})});
  const auto index_rank = static_cast<int64_t>(b.rank(in[1]));
  order = first_integers(b.rank(y));
  std::rotate(order.begin() + batch, order.begin() + index_rank, order.begin() + index_rank + axis - batch);
  return ValueIds{transpose(b, y, order)};
}

Lowered lower(Builder& b, const SpaceToDepth& op, const ValueIds& in) {
  if (op.order == BlockOrder::blocks_first) return std::nullopt;
  const ValueId y = b.emit(SpaceToDepth{op.block}, in);
  const ValueId channels = reshape(b, count_up(b, extent(b, y, 1)), Ints{op.block * op.block, -1});
  return ValueIds{gather(b, y, reshape(b, transpose(b, channels, {1, 0}), Ints{-1}), 1)};
}

Lowered lower(Builder& b, const GroupNorm& op, const ValueIds& in) {
  const ValueId x = in[0];
  if (b.shape(in[1]) == Shape{op.groups} && b.rank(x) > 2) return std::nullopt;
  const ValueId groups = b.emit(Reshape{.zero_copies = true}, {x, integers(b, {0, op.groups, -1})});
  const auto each = [&](double value) { return b.constant(filled(b.element(x), {op.groups}, value)); };
  const ValueId y = reshape(b, b.emit(op, {groups, each(1), each(0)}), shape_of(b, x));
  return ValueIds{add(b, mul(b, y, lay_along(b, in[1], 1, b.rank(x))), lay_along(b, in[2], 1, b.rank(x)))};
}

/// ONNX needs a scale, and ONNX Runtime one of exactly the normalised shape.
Lowered lower(Builder& b, const LayerNorm& op, const ValueIds& in) {
  const Shape& shape = b.shape(in[0]);
  const auto fits = [&](ValueId x) {
    if (!shape.is_ranked() || !b.shape(x).is_ranked()) return true;
    const Dims normalized(shape.dims().begin() + static_cast<int64_t>(op.first_axis.in(shape.rank())),
                          shape.dims().end());
    return compatible(b.shape(x), normalized);
  };
  if (at(in, 1) && fits(in[1]) && (!at(in, 2) || fits(in[2]))) return std::nullopt;
  const ValueId sizes = slice(b, shape_of(b, in[0]), 0, op.first_axis.as_written(), INT64_MAX);
  const Tensor* known = b.constant_value(sizes);
  const ValueId ones = known != nullptr ? b.constant(filled(b.element(in[0]), to_integers(*known), 1))
                                        : fill(b, scalar_like(b, in[0], 1), sizes);
  ValueId y = b.emit(op, {in[0], ones});
  if (at(in, 1)) y = mul(b, y, in[1]);
  return ValueIds{at(in, 2) ? add(b, y, in[2]) : y};
}

Lowered lower(Builder& b, const QuantizeLinear& op, const ValueIds& in) {
  if (at(in, 2) || op.to == u8) return std::nullopt;
  return b.emit_all(op, {in[0], in[1], b.constant(Tensor(op.to, b.shape(in[1]).sizes()))});
}

/// To ONNX an empty list of axes means all of them.
Lowered lower(Builder& b, const Squeeze&, const ValueIds& in) {
  return at(in, 1) && b.shape(in[1]) == Shape{0} ? Lowered(ValueIds{in[0]}) : std::nullopt;
}

template <class... Operators>
Lowered lower_any_of(Builder& b, const Op& op, const ValueIds& in) {
  Lowered result;
  ((op.is<Operators>() ? void(result = lower(b, *op.as<Operators>(), in)) : void()), ...);
  return result;
}

/// Inside a body, between quantised convolutions, and for a cubic one between Transposes, ONNX Runtime refuses a Resize
/// that has sizes for only some of its axes.
ValueIds with_sizes_for_all_axes(Patch& patch) {
  const auto* resize = patch.node().op.as<Resize>();
  ValueIds in = patch.node().inputs;
  if (resize == nullptr || resize->axes.empty() || resize->aspect_ratio != Resize::AspectRatio::stretch) return {};
  if (at(in, 1) || at(in, 2) || !patch.shape(in[0]).is_ranked()) return {};
  const ValueId own_sizes = shape_of(patch, in[0]);
  ValueIds sizes;
  for (const int64_t axis : first_integers(patch.rank(in[0]))) sizes.push_back(list_element(patch, own_sizes, axis));
  for (int64_t i = 0; i < std::ssize(resize->axes); ++i) {
    sizes[Axis(resize->axes[i]).in(sizes.size())] = list_element(patch, in[3], i);
  }
  Resize whole = *resize;
  whole.axes.clear();
  return {patch.emit(whole, {in[0], {}, {}, joined_lists(patch, sizes)})};
}

Graph with_whole_resizes(const Graph& graph) {
  const std::vector<Rule> rules{with_sizes_for_all_axes};
  // Folding would turn compressed weights back into f32.
  return rewrite(graph, rules, {.fold_constants = false});
}

Body legalized_body(const Body& body) { return std::make_shared<const Graph>(legalized(with_whole_resizes(*body))); }

/// Rewrites whatever it is asked to emit, the nodes of its own rewrites included.
class Legalizer final : public Builder {
 public:
  using Builder::Builder;

  ValueIds emit_all(Op op, ValueIds inputs) override {
    convert_indices(*this, op, inputs);
    if (Lowered result = lower_types(*this, op, inputs)) return *result;
    if (Lowered result = lower_any_of<Unary, Binary, MatMul, Conv, MaxPool, ConvTranspose, Pad, Gather, SpaceToDepth,
                                      GroupNorm, LayerNorm, QuantizeLinear, Squeeze>(*this, op, inputs)) {
      return *result;
    }
    if (const auto* branch = op.as<If>()) op = If{legalized_body(branch->then_body), legalized_body(branch->else_body)};
    if (const auto* loop = op.as<Loop>()) op = Loop{legalized_body(loop->body), loop->carried};
    return Builder::emit_all(std::move(op), std::move(inputs));
  }
};

ValueIds legalize_node(Legalizer& b, const Graph& source, const Node& node, const ValueIds& inputs) {
  b.set_origins(node.origins);
  try {
    return b.emit_all(node.op, inputs);
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::unsupported) throw;
    Opaque opaque{std::string(node.op.name()), error.what()};
    for (const ValueId output : node.outputs) opaque.outputs.push_back(source.fact(output).type);
    return b.emit_all(std::move(opaque), inputs);
  }
}

bool is_zero(const Tensor& tensor) {
  return std::all_of(tensor.data(), tensor.data() + tensor.size_bytes(),
                     [](std::byte byte) { return byte == std::byte{0}; });
}

}  // namespace

Graph legalized(const Graph& given) {
  const auto needs_whole_resizes = [](const Node& node) {
    const auto* resize = node.op.as<Resize>();
    return node.op.is<DequantizeLinear>() || (resize != nullptr && resize->mode == Resize::Mode::cubic);
  };
  const Graph graph = std::ranges::any_of(given.nodes(), needs_whole_resizes) ? with_whole_resizes(given) : given;
  Graph result;
  result.info = graph.info;
  Copier copy(graph, result);
  Legalizer b(result);
  for (const Port& port : graph.inputs())
    copy.bind(port.value, result.add_input(port.name, graph.fact(port.value).type));
  ValueIds stored;
  for (const State& state : graph.states())
    stored.push_back(result.add_input(state.name + ".in", type_of(state.initial)));

  // One more state tells the first step from the rest, if any state starts from something other than zero.
  ValueId started;
  for (size_t i = 0; i < stored.size(); ++i) {
    const State& state = graph.states()[i];
    if (!is_zero(state.initial)) {
      if (!started) started = cast(b, result.add_input("brink.started.in", {f32, Shape{1}}), boolean);
      stored[i] =
          where(b, state.initial.rank() == 0 ? as_scalar(b, started) : started, stored[i], b.constant(state.initial));
    }
    copy.bind(state.read, stored[i]);
  }

  for (const Node& node : graph.nodes()) {
    const ValueIds outputs = legalize_node(b, graph, node, copy(node.inputs));
    for (size_t i = 0; i < outputs.size(); ++i) copy.bind(node.outputs[i], outputs[i]);
  }
  for (const Port& port : graph.outputs()) result.add_output(port.name, copy(port.value));
  for (const State& state : graph.states()) result.add_output(state.name + ".out", copy(state.write));
  if (started) result.add_output("brink.started.out", b.constant(filled(f32, {1}, 1)));
  return result;
}

}  // namespace brink::formats::onnx
