// A node runs once for all lanes if it has an axis along which it treats every position by itself (carried_axis()):
// the lanes are laid along that, so a product's weights are read once for all of them. Any other node is repeated for
// each lane. The model needs no batch axis of its own, and each lane has its own counters, since those are states too.
#include "transform/stream/lanes.h"

#include <algorithm>

#include "base/errors.h"
#include "base/numbers.h"
#include "graph/copier.h"
#include "graph/operators/build.h"
#include "ops/core/elements.h"
#include "ops/elementwise/where.h"
#include "ops/layers/matmul.h"
#include "ops/layers/normalization.h"
#include "ops/layers/recurrent.h"
#include "ops/movement/expand.h"
#include "ops/movement/reshape.h"
#include "ops/movement/tile.h"
#include "ops/quantized/quantized.h"

namespace brink::stream {
namespace {

/// For each input of a node, or each output, the axis that the lanes are to lie along.
using LaneAxes = std::vector<std::optional<size_t>>;

int64_t elements_before(const Ints& sizes, size_t axis) { return product(std::span(sizes).first(axis)); }

class LaneBuilder {
 public:
  LaneBuilder(const Graph& source, int64_t lanes)
      : source_(source),
        lanes_(lanes),
        copier_(source, result_.graph),
        b_(result_.graph),
        laid_(source.value_count()) {}

  LaneGraph run() {
    Graph& graph = result_.graph;
    graph.info = source_.info;
    for (const Port& port : source_.inputs()) {
      TensorType type = source_.fact(port.value).type;
      type.shape = widened(sizes_of(port.value), 0);
      laid_[port.value.index] = {graph.add_input(port.name, type), 0};
      result_.input_axes.push_back(0);
    }
    for (const State& state : source_.states()) add_state(state);
    for (const Node& node : source_.nodes()) visit(node);
    b_.set_origins({});
    for (const Port& port : source_.outputs()) {
      result_.output_axes.push_back(laid_[port.value.index].axis);
      graph.add_output(port.name, along(port.value, result_.output_axes.back()));
    }
    for (size_t i = 0; i < source_.states().size(); ++i) {
      graph.write_state(graph.states()[i].read, along(source_.states()[i].write, result_.state_axes[i]));
    }
    return std::move(result_);
  }

 private:
  /// Without a value for a tensor that all lanes share: the copier has that.
  struct Laid {
    ValueId value = {};
    size_t axis = 0;
  };

  bool has_lanes(ValueId value) const { return value && laid_[value.index].value; }
  /// In one lane, with a scalar as a list.
  Ints sizes_of(ValueId value) const {
    const Ints sizes = source_.shape(value).sizes();
    return sizes.empty() ? Ints{1} : sizes;
  }
  Ints widened(Ints sizes, size_t axis) const {
    sizes[axis] = checked_multiply(sizes[axis], lanes_);
    return sizes;
  }
  ValueId reshaped(ValueId x, const Ints& sizes) {
    return b_.shape(x) == Shape(sizes) ? x : ops::reshape(b_, x, sizes);
  }

  /// A history's lanes lie along an axis before or after time, so that it still slides in place.
  void add_state(const State& state) {
    const Ints sizes = sizes_of(state.read);
    const Node* writer = source_.producer(state.write);
    const auto keeps = [&](size_t axis) {
      return writer->op.carried_axis(source_.facts(writer->inputs), 0, axis) == axis;
    };
    size_t axis = 0;
    if (writer != nullptr && sizes.size() > 1 && source_.shape(writer->inputs[0]).rank() == sizes.size() && !keeps(0))
      axis = 1;
    Ints rows = first_integers(static_cast<size_t>(widened(sizes, axis)[axis]));
    for (int64_t& row : rows) row %= sizes[axis];
    const Tensor initial = ops::take_along(state.initial.reshaped(sizes), axis, rows);
    laid_[state.read.index] = {result_.graph.add_state(state.name, initial), axis};
    result_.state_axes.push_back(axis);
  }

  /// The value with its lanes along `axis`, after `added` leading axes of size 1. A shared one is repeated.
  ValueId along(ValueId value, size_t axis, size_t added = 0) {
    Ints sizes = sizes_of(value);
    sizes.insert(sizes.begin(), added, 1);
    if (!has_lanes(value)) {
      const Ints repeats = widened(Ints(sizes.size(), 1), axis);
      return b_.emit(ops::Tile{}, {reshaped(copier_(value), sizes), ops::integers(b_, repeats)});
    }
    ValueId x = laid_[value.index].value;
    const size_t from = laid_[value.index].axis + added;
    const int64_t near = elements_before(sizes, std::min(from, axis));
    const int64_t far = elements_before(sizes, std::max(from, axis));
    if (near != far) {
      const int64_t rest = product(sizes) / far;
      x = ops::reshape(b_, x,
                       from < axis ? Ints{near, lanes_, far / near, rest} : Ints{near, far / near, lanes_, rest});
      x = ops::transpose(b_, x, {0, 2, 1, 3});
    }
    return reshaped(x, widened(sizes, axis));
  }

  void visit(const Node& node) {
    b_.set_origins(node.origins);
    // Each lane draws its own random numbers.
    if (node.op.is_foldable() && std::ranges::none_of(node.inputs, [&](ValueId x) { return has_lanes(x); })) {
      copier_.copy(node);
      return;
    }
    const Op& op = ops::unwrapped(node.op);
    const bool has_static_results =
        std::ranges::all_of(node.outputs, [&](ValueId y) { return source_.shape(y).is_static(); });
    if (!has_static_results) throw Unsupported("{} gives a result whose size depends on the data", describe(node));
    if (std::ranges::none_of(node.inputs, [&](ValueId x) { return has_lanes(x); })) return repeat(node);
    if (ops::only_reshapes(node.op)) return reshape(node);
    const bool is_done = op.is<ops::Binary>() || op.is<ops::Where>() || op.is<ops::Expand>() ? broadcast(node)
                         : op.is<ops::Recurrent>() ? emit(node, {1, {}, {}, {}, 0, 1, 1, {}}, {2, 1, 1})
                                                   : carry(node);
    if (!is_done) repeat(node);
  }

  void reshape(const Node& node) {
    const ValueId x = node.inputs[0];
    const Ints sizes = sizes_of(node.outputs[0]);
    const int64_t before = elements_before(sizes_of(x), laid_[x.index].axis);
    size_t axis = 0;
    while (axis < sizes.size() && elements_before(sizes, axis) != before) ++axis;
    const bool stays = axis < sizes.size();
    if (!stays) axis = 0;
    laid_[node.outputs[0].index] = {reshaped(stays ? laid_[x.index].value : along(x, 0), widened(sizes, axis)), axis};
  }

  /// The lanes need an axis on which no input that has them is broadcast; if there is none, they get a new one.
  bool broadcast(const Node& node) {
    const bool expands = node.op.is<ops::Expand>();
    const ValueIds operands = expands ? ValueIds{node.inputs[0]} : node.inputs;
    const Ints own = sizes_of(node.outputs[0]);
    const auto size_at = [&](ValueId x, size_t from_end) {
      const Ints sizes = sizes_of(x);
      return from_end <= sizes.size() ? sizes[sizes.size() - from_end] : 1;
    };
    const auto suits = [&](size_t from_end) {
      return std::ranges::all_of(operands, [&](ValueId x) {
        return size_at(x, from_end) == (has_lanes(x) ? size_at(node.outputs[0], from_end) : 1);
      });
    };
    ValueId largest;
    for (const ValueId x : operands) {
      if (has_lanes(x) && (!largest || product(sizes_of(x)) > product(sizes_of(largest)))) largest = x;
    }
    if (!largest) return false;
    size_t from_end = sizes_of(largest).size() - laid_[largest.index].axis;
    if (!suits(from_end)) from_end = suits(own.size()) ? own.size() : own.size() + 1;
    const size_t rank = std::max(own.size(), from_end);

    ValueIds inputs;
    for (const ValueId x : operands) {
      inputs.push_back(has_lanes(x) ? along(x, rank - from_end, rank - sizes_of(x).size()) : copier_(x));
    }
    Ints sizes = own;
    sizes.insert(sizes.begin(), rank - own.size(), 1);
    if (expands) inputs.push_back(ops::integers(b_, widened(sizes, rank - from_end)));
    const size_t axis = own.size() - std::min(own.size(), from_end);
    laid_[node.outputs[0].index] = {reshaped(b_.emit(node.op, inputs), widened(own, axis)), axis};
    return true;
  }

  /// Tries the axes of the first input that has lanes, starting with the one that they lie along.
  bool carry(const Node& node) {
    const Inputs in = source_.facts(node.inputs);
    const auto first = static_cast<size_t>(std::ranges::find_if(node.inputs, [&](ValueId x) { return has_lanes(x); }) -
                                           node.inputs.begin());
    const Op& op = ops::unwrapped(node.op);
    const bool broadcasts = op.is<ops::MatMul>() || op.is<ops::LayerNorm>();
    if (in.rank(first) == 0) return node.inputs.size() == 1 && emit(node, {0}, LaneAxes(node.outputs.size(), 0));
    for (size_t turn = 0; turn < in.rank(first); ++turn) {
      const size_t start = laid_[node.inputs[first].index].axis;
      const auto carried = node.op.carried_axis(in, first, (start + turn) % in.rank(first));
      if (!carried) continue;
      const Dim& size = source_.shape(node.outputs[0])[*carried];
      LaneAxes axes(in.size());
      bool fits = true;
      for (size_t input = 0; input < in.size(); ++input) {
        const bool is_shared = !has_lanes(node.inputs[input]);
        for (size_t axis = 0; in.has(input) && axis < in.rank(input); ++axis) {
          if (node.op.carried_axis(in, input, axis) != carried) continue;
          if (is_shared && broadcasts && in.shape(input)[axis] == 1) continue;
          // Repeating weights would cost more than the lanes save.
          fits = fits && in.shape(input)[axis] == size && !(is_shared && broadcasts);
          axes[input] = axis;
        }
      }
      if (fits && emit(node, axes, LaneAxes(node.outputs.size(), carried))) return true;
    }
    return false;
  }

  /// Emits nothing unless the node takes its inputs so, and gives results to match.
  bool emit(const Node& node, const LaneAxes& input_axes, const LaneAxes& output_axes) {
    std::vector<Fact> facts(node.inputs.size());
    Inputs::Facts present;
    for (size_t i = 0; i < facts.size(); ++i) {
      const ValueId x = node.inputs[i];
      if (has_lanes(x) && !input_axes[i]) return false;
      if (x)
        facts[i] = input_axes[i] ? Fact{{source_.element(x), widened(sizes_of(x), *input_axes[i])}} : source_.fact(x);
      present.push_back(x ? &facts[i] : nullptr);
    }
    try {
      const Shapes shapes = node.op.shapes(Inputs(std::move(present)));
      for (size_t i = 0; i < shapes.size(); ++i) {
        if (shapes[i] != Shape(widened(sizes_of(node.outputs[i]), *output_axes[i]))) return false;
      }
    } catch (const Error&) {
      return false;
    }
    ValueIds inputs;
    for (size_t i = 0; i < facts.size(); ++i) {
      const ValueId x = node.inputs[i];
      inputs.push_back(!x ? x : input_axes[i] ? along(x, *input_axes[i]) : copier_(x));
    }
    const ValueIds outputs = b_.emit_all(node.op, std::move(inputs));
    for (size_t i = 0; i < outputs.size(); ++i) laid_[node.outputs[i].index] = {outputs[i], *output_axes[i]};
    return true;
  }

  void repeat(const Node& node) {
    std::vector<ValueIds> results(node.outputs.size());
    for (int64_t lane = 0; lane < lanes_; ++lane) {
      ValueIds inputs;
      for (const ValueId x : node.inputs) inputs.push_back(has_lanes(x) ? one_lane(x, lane) : x ? copier_(x) : x);
      const ValueIds outputs = b_.emit_all(node.op, std::move(inputs));
      for (size_t i = 0; i < outputs.size(); ++i) results[i].push_back(reshaped(outputs[i], sizes_of(node.outputs[i])));
    }
    for (size_t i = 0; i < results.size(); ++i) laid_[node.outputs[i].index] = {ops::concat(b_, results[i], 0), 0};
  }

  ValueId one_lane(ValueId value, int64_t lane) {
    const auto [all, axis] = laid_[value.index];
    const int64_t size = sizes_of(value)[axis];
    const ValueId own = ops::slice(b_, all, static_cast<int64_t>(axis), lane * size, (lane + 1) * size);
    return reshaped(own, source_.shape(value).sizes());
  }

  const Graph& source_;
  int64_t lanes_;
  LaneGraph result_;
  Copier copier_;
  Builder b_;
  std::vector<Laid> laid_;
};

}  // namespace

LaneGraph with_lanes(const Graph& graph, int64_t lanes) { return LaneBuilder(graph, lanes).run(); }

}  // namespace brink::stream
