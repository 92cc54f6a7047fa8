// The graph is copied through a Legalizer, a Builder that offers each node to the rewrites of rewrites.h and of this
// file. A rewrite emits into the same Legalizer, so it need only bring a node one step nearer to ONNX: what it emits is
// rewritten in turn. A node that no rewrite takes is copied as it is.
#include "formats/onnx/write/legalize.h"

#include <algorithm>

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/common/composite/helpers.h"
#include "formats/common/composite/size_lists.h"
#include "formats/onnx/write/random.h"
#include "formats/onnx/write/rewrites.h"
#include "graph/copier.h"
#include "graph/operators/control_flow.h"
#include "graph/operators/opaque.h"
#include "graph/rewrite.h"
#include "ops/indexing/gather.h"
#include "ops/layers/matmul.h"
#include "ops/layers/normalization.h"
#include "ops/layers/pool.h"
#include "ops/movement/depth_to_space.h"
#include "ops/movement/pad.h"
#include "ops/movement/reshape.h"
#include "ops/quantized/quantize_linear.h"
#include "ops/vision/resize.h"

namespace brink::formats::onnx {
namespace {

using namespace ops;
using enum ElementType;
using B = Binary::Function;
using U = Unary::Function;

Replacement legalize_op(Builder& b, const Unary& op, const ValueIds& in) {
  const ValueId x = in[0];
  if (op.function == U::swish) return ValueIds{mul(b, x, unary(b, U::sigmoid, scaled(b, x, op.alpha)))};
  return std::nullopt;
}

Replacement legalize_op(Builder& b, const Binary& op, const ValueIds& in) {
  const bool has_floats = is_float(b.element(in[0]));
  // ONNX Runtime takes this remainder of integers in f64.
  if (op.function == B::fmod && !has_floats) return ValueIds{sub(b, in[0], mul(b, div(b, in[0], in[1]), in[1]))};
  if (op.function != B::mod || !has_floats) return std::nullopt;
  const ValueId rest = binary(b, B::fmod, in[0], in[1]);
  const ValueId has_other_sign = binary(b, B::less, mul(b, unary(b, U::sign, rest), in[1]), scalar_like(b, rest, 0));
  return ValueIds{where(b, has_other_sign, add(b, rest, in[1]), rest)};
}

Replacement legalize_op(Builder& b, const MatMul& op, const ValueIds& in) {
  const auto is_matrix = [&](ValueId x) { return b.shape(x).is_ranked() && b.rank(x) == 2; };
  if (!op.transpose_b || (is_matrix(in[0]) && is_matrix(in[1]) && is_float(b.element(in[0])))) return std::nullopt;
  return b.emit_all(MatMul{}, {in[0], transpose_matrices(b, in[1])});
}

/// Each axis is gathered from positions that repeat: 0, 1, ..., n - 1, and for a mirror then n - 1, ..., 0.
Replacement legalize_pad(Builder& b, const Op& op, const ValueIds& in, int64_t opset) {
  const auto* pad = op.as<Pad>();
  const bool wraps = pad != nullptr && pad->mode == Pad::Mode::wrap && opset < 19;
  if (!wraps && (pad == nullptr || pad->mode != Pad::Mode::symmetric)) return std::nullopt;
  ValueId x = in[0];
  const auto rank = static_cast<int64_t>(b.rank(x));
  for (int64_t axis = 0; axis < rank; ++axis) {
    const ValueId before = list_element(b, in[1], axis);
    const ValueId after = list_element(b, in[1], rank + axis);
    if (b.fact(before).dims() == Dims{0} && b.fact(after).dims() == Dims{0}) continue;
    const ValueId size = size_of_axis(b, x, axis);
    const ValueId positions = sub(b, count_up(b, add(b, size, add(b, before, after))), before);
    if (wraps) {
      // What a negative amount crops is not repeated.
      const auto cropped = [&](ValueId amount) { return binary(b, B::min, amount, scalar(b, i64, 0)); };
      const ValueId shift = cropped(before);
      const ValueId phase = binary(b, B::mod, add(b, positions, shift), add(b, size, add(b, shift, cropped(after))));
      x = gather(b, x, sub(b, phase, shift), axis);
      continue;
    }
    const ValueId period = add(b, size, size);
    const ValueId phase = binary(b, B::mod, positions, period);
    x = gather(b, x, binary(b, B::min, phase, sub(b, sub(b, period, scalar(b, i64, 1)), phase)), axis);
  }
  return ValueIds{x};
}

Replacement legalize_op(Builder& b, const Gather& op, const ValueIds& in) {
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

Replacement legalize_op(Builder& b, const SpaceToDepth& op, const ValueIds& in) {
  if (op.order == BlockOrder::blocks_first) return std::nullopt;
  const ValueId y = b.emit(SpaceToDepth{op.block}, in);
  const ValueId channels = reshape(b, count_up(b, extent(b, y, 1)), Ints{op.block * op.block, -1});
  return ValueIds{gather(b, y, reshape(b, transpose(b, channels, {1, 0}), Ints{-1}), 1)};
}

Replacement legalize_op(Builder& b, const GroupNorm& op, const ValueIds& in) {
  const ValueId x = in[0];
  if (b.shape(in[1]) == Shape{op.groups} && b.rank(x) > 2) return std::nullopt;
  const ValueId groups = b.emit(Reshape{.zero_copies = true}, {x, integers(b, {0, op.groups, -1})});
  const auto each = [&](double value) { return b.constant(filled(b.element(x), {op.groups}, value)); };
  const ValueId y = reshape(b, b.emit(op, {groups, each(1), each(0)}), shape_of(b, x));
  return ValueIds{add(b, mul(b, y, lay_along(b, in[1], 1, b.rank(x))), lay_along(b, in[2], 1, b.rank(x)))};
}

/// ONNX needs a scale, and ONNX Runtime one of exactly the normalised shape.
Replacement legalize_op(Builder& b, const LayerNorm& op, const ValueIds& in) {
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

/// ONNX Runtime takes only images, an odd size, and a positive factor and exponent.
Replacement legalize_op(Builder& b, const LocalResponseNorm& op, const ValueIds& in) {
  const ValueId x = in[0];
  const bool is_image = !b.shape(x).is_ranked() || b.rank(x) == 4;
  if (is_image && op.size % 2 == 1 && op.alpha > 0 && op.beta > 0) return std::nullopt;
  const ValueId planes = b.emit(Reshape{.zero_copies = true}, {mul(b, x, x), integers(b, {0, 0, -1})});
  AveragePool neighbours{Window::of({op.size, 1}), true};
  neighbours.window.pads_before[0] = (op.size - 1) / 2;
  neighbours.window.pads_after[0] = op.size / 2;
  const ValueId mean = reshape(b, b.emit(neighbours, {unsqueeze(b, planes, {1})}), shape_of(b, x));
  const ValueId base = add(b, scaled(b, mean, op.alpha), scalar_like(b, x, op.bias));
  return ValueIds{div(b, x, binary(b, B::pow, base, scalar_like(b, x, op.beta)))};
}

/// To ONNX an empty list of axes means all of them.
Replacement legalize_op(Builder& b, const Squeeze&, const ValueIds& in) {
  return at(in, 1) && b.shape(in[1]) == Shape{0} ? Replacement(ValueIds{in[0]}) : std::nullopt;
}

template <class... Operators>
Replacement legalize_any_of(Builder& b, const Op& op, const ValueIds& in) {
  Replacement result;
  ((op.is<Operators>() ? void(result = legalize_op(b, *op.as<Operators>(), in)) : void()), ...);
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

/// Rewrites whatever it is asked to emit, the nodes of its own rewrites included.
class Legalizer final : public Builder {
 public:
  Legalizer(Graph& graph, int64_t opset) : Builder(graph), opset_(opset) {}

  ValueIds emit_all(Op op, ValueIds inputs) override {
    convert_indices(*this, op, inputs);
    const auto legalize_others =
        legalize_any_of<Unary, Binary, MatMul, Gather, SpaceToDepth, GroupNorm, LayerNorm, LocalResponseNorm, Squeeze>;
    if (Replacement result = legalize_types(*this, op, inputs)) return *result;
    for (const auto rewrite_node : {legalize_windows, legalize_pad, legalize_for_opset}) {
      if (Replacement result = rewrite_node(*this, op, inputs, opset_)) return *result;
    }
    for (const auto rewrite_node : {legalize_quantized, legalize_random, legalize_detection_output, legalize_others}) {
      if (Replacement result = rewrite_node(*this, op, inputs)) return *result;
    }
    if (const auto* branch = op.as<If>()) op = If{legalized_body(branch->then_body), legalized_body(branch->else_body)};
    if (const auto* loop = op.as<Loop>()) op = Loop{legalized_body(loop->body), loop->carried};
    return Builder::emit_all(std::move(op), std::move(inputs));
  }

 private:
  Body legalized_body(const Body& body) const {
    return std::make_shared<const Graph>(legalized(with_whole_resizes(*body), opset_));
  }

  int64_t opset_;
};

ValueIds legalize_node(Legalizer& b, const Graph& source, const Node& node, const ValueIds& inputs) {
  b.set_origins(node.origins);
  try {
    return b.emit_all(node.op, inputs);
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::unsupported) throw;
    Opaque opaque{.type = std::string(node.op.name()), .reason = error.what(), .remedies = Hint("{}", error).remedies};
    for (const ValueId output : node.outputs) opaque.outputs.push_back(source.fact(output).type);
    return b.emit_all(std::move(opaque), inputs);
  }
}

bool is_zero(const Tensor& tensor) {
  return std::all_of(tensor.data(), tensor.data() + tensor.size_bytes(),
                     [](std::byte byte) { return byte == std::byte{0}; });
}

}  // namespace

Graph legalized(const Graph& given, int64_t opset) {
  const auto needs_whole_resizes = [](const Node& node) {
    const auto* resize = node.op.as<Resize>();
    return node.op.is<DequantizeLinear>() || (resize != nullptr && resize->mode == Resize::Mode::cubic);
  };
  const Graph graph = std::ranges::any_of(given.nodes(), needs_whole_resizes) ? with_whole_resizes(given) : given;
  Graph result;
  result.info = graph.info;
  Copier copy(graph, result);
  Legalizer b(result, opset);
  for (const Port& port : graph.inputs())
    copy.bind(port.value, result.add_input(port.name, graph.fact(port.value).type));
  ValueIds stored;
  for (const State& state : graph.states())
    stored.push_back(result.add_input(state.name + ".in", {state.initial.type(), graph.shape(state.read)}));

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
  return without_dead_code(std::move(result));
}

}  // namespace brink::formats::onnx
