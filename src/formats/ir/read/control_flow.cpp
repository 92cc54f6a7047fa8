#include "graph/operators/control_flow.h"

#include <algorithm>

#include "formats/ir/read/iterated_cell.h"
#include "formats/ir/read/translator.h"
#include "graph/copier.h"

namespace brink::formats::ir {
namespace {

using namespace ops;
using B = Binary::Function;

/// Which value each Parameter of a body stands for.
using Bindings = std::map<size_t, ValueId>;

/// Reads `body` into the graph that `inner` builds, and returns the values of the given Result layers.
ValueIds read_into(Builder& inner, const NodeReader& n, const Subnetwork& body, const Bindings& bindings,
                   const std::vector<size_t>& results) {
  std::vector<std::pair<size_t, TensorType>> parameters;
  ValueIds arguments;
  for (const auto& [layer, value] : bindings) {
    parameters.emplace_back(layer, inner.fact(value).type);
    arguments.push_back(value);
  }
  const Graph graph = n.network.read_body(body, parameters, results);
  inner.graph().info.source_nodes = graph.info.source_nodes;
  return inline_graph(graph, inner.graph(), arguments);
}

ValueId add_input(Graph& graph, TensorType type) {
  return graph.add_input(format("input {}", graph.inputs().size()), std::move(type));
}
void add_output(Graph& graph, ValueId value) { graph.add_output(format("output {}", graph.outputs().size()), value); }

std::vector<size_t> linked_results(const NodeReader& n, const Subnetwork& body) {
  if (body.outputs.size() != n.layer.outputs.size()) {
    throw InvalidModel("it has {} outputs, but its body gives {}", n.layer.outputs.size(), body.outputs.size());
  }
  std::vector<size_t> results;
  for (const PortLink& link : body.outputs) results.push_back(link.body_layer);
  return results;
}

Body branch(const NodeReader& n, const Subnetwork& body) {
  const auto graph = std::make_shared<Graph>();
  Builder inner(*graph, n.b.origins());
  ValueIds arguments;
  for (const ValueId input : n.inputs) arguments.push_back(add_input(*graph, n.b.fact(input).type));
  Bindings bindings;
  for (const PortLink& link : body.inputs) bindings[link.body_layer] = arguments[link.port];
  for (const ValueId output : read_into(inner, n, body, bindings, linked_results(n, body))) add_output(*graph, output);
  return graph;
}

ValueIds if_layer(NodeReader& n) {
  // A body may take the condition too, so it is both that and the first argument.
  ValueIds inputs = n.inputs;
  inputs.insert(inputs.begin(), n[0]);
  return n.b.emit_all(If{branch(n, n.layer.bodies[0]), branch(n, n.layer.bodies[1])}, inputs);
}

/// Loop and TensorIterator. brink's Loop neither slices its inputs nor joins its outputs, so the body gathers each
/// iteration's part from the whole, and the stacked outputs are rearranged afterwards.
class LoopReader {
 public:
  explicit LoopReader(NodeReader& n) : s_(n), b_(n.b), body_(n.layer.bodies[0]), inner_(*graph_, n.b.origins()) {}

  ValueIds read() {
    if (s_.layer.is("Loop")) read_limits();
    iteration_ = add_input(*graph_, {ElementType::i64, {}});
    const ValueId running = add_input(*graph_, {ElementType::boolean, {}});
    bind_parameters();
    if (!limit_ && !condition_) throw InvalidModel("nothing ends the loop");

    std::vector<size_t> results = linked_results(s_, body_);
    results.insert(results.end(), carried_results_.begin(), carried_results_.end());
    if (body_.condition_result) results.push_back(*body_.condition_result);
    const ValueIds values = read_into(inner_, s_, body_, bindings_, results);

    ValueId goes_on = running;
    if (body_.condition_result) {
      // A loop that only its count can end has outputs of a known length.
      if (condition_ && single_number(b_, condition_) == 1 && single_number(inner_, values.back()) == 1 && limit_)
        condition_ = {};
      goes_on = reshape(inner_, values.back(), Ints{});
    }
    add_output(*graph_, goes_on);
    for (size_t i = 0; i < carried_results_.size(); ++i) add_output(*graph_, values[body_.outputs.size() + i]);
    std::vector<size_t> positions;
    for (const PortLink& link : body_.outputs) {
      positions.push_back(carried_position(link).value_or(graph_->outputs().size() - 1));
      if (!carried_position(link)) add_output(*graph_, values[link.port]);
    }

    arguments_.insert(arguments_.begin(), {limit_ ? reshape(b_, limit_, Ints{}) : limit_, condition_});
    const ValueIds outputs = b_.emit_all(Loop{graph_, carried_results_.size()}, arguments_);
    ValueIds finished;
    for (const PortLink& link : body_.outputs) {
      const ValueId output = outputs[positions[link.port]];
      finished.push_back(link.parts               ? joined(output, *link.parts)
                         : carried_position(link) ? output
                                                  : gather(b_, output, scalar(b_, ElementType::i64, -1)));
    }
    return finished;
  }

 private:
  /// A negative count means that there is none.
  void read_limits() {
    // Past brink's limit on iterations, yet within what OpenVINO counts to if the model is written again.
    constexpr int64_t kEndless = 1 << 30;
    condition_ = reshape(b_, s_[1], Ints{});
    if (single_number(b_, s_[0]).value_or(0) < 0) return;
    const ValueId count = s_.list(0);
    const auto sizes = b_.fact(count).dims();
    const bool is_size = sizes && sizes->size() == 1 && provably_at_most(0, sizes->front());
    limit_ =
        is_size ? count : where(b_, binary(b_, B::less, count, integers(b_, {0})), integers(b_, {kEndless}), count);
  }

  ValueId pass(ValueId outer, TensorType type) {
    arguments_.push_back(outer);
    return add_input(*graph_, std::move(type));
  }

  void bind_parameters() {
    for (const Subnetwork::BackEdge& edge : body_.back_edges) {
      const auto link = std::find_if(body_.inputs.begin(), body_.inputs.end(),
                                     [&](const PortLink& l) { return l.body_layer == edge.parameter; });
      if (edge.parameter == body_.iteration_parameter) continue;
      if (link == body_.inputs.end())
        throw InvalidModel("'{}' in its body has no first value", body_.layers[edge.parameter].name);
      bindings_[edge.parameter] = pass(s_[link->port], carried_type(s_[link->port], body_.layers[edge.parameter]));
      carried_results_.push_back(edge.result);
    }
    if (body_.iteration_parameter) {
      const Attributes& declared = body_.layers[*body_.iteration_parameter].data;
      const Shape shape = declared.shape("shape");
      const ValueId counter =
          cast(inner_, iteration_, declared.word("element_type") == "i32" ? ElementType::i32 : ElementType::i64);
      bindings_[*body_.iteration_parameter] =
          unsqueeze(inner_, counter, first_integers(shape.is_ranked() ? shape.rank() : 0));
    }
    for (const PortLink& link : body_.inputs) {
      if (bindings_.contains(link.body_layer)) continue;
      bindings_[link.body_layer] =
          link.parts ? part_of(s_[link.port], *link.parts) : pass(s_[link.port], b_.fact(s_[link.port]).type);
    }
  }

  /// The first value's own sizes, which follow a reshaped model, except where the body says that they vary.
  TensorType carried_type(ValueId first, const Layer& parameter) const {
    const Shape declared = parameter.data.shape("shape");
    const Shape& actual = b_.shape(first);
    if (!declared.is_ranked() || !actual.is_ranked() || declared.rank() != actual.rank())
      return {b_.element(first), declared};
    Dims dims = declared.dims();
    for (size_t i = 0; i < dims.size(); ++i) {
      if (dims[i].is_known()) dims[i] = actual[i];
    }
    return {b_.element(first), dims};
  }

  /// This iteration's part of `whole`. The loop ends when the parts do.
  ValueId part_of(ValueId whole, const PortLink::Parts& parts) {
    if (parts.size < 1 || (parts.stride != parts.size && parts.stride != -parts.size)) {
      throw Unsupported("brink cannot step by {} through parts of {}", parts.stride, parts.size);
    }
    const bool backwards = parts.stride < 0;
    const auto bound = [](int64_t position) {
      return position == -1 ? INT64_MAX : position < 0 ? position + 1 : position;
    };
    whole = slice(b_, whole, parts.axis, bound(backwards ? parts.end : parts.start),
                  bound(backwards ? parts.start : parts.end));
    const ValueId count = div(b_, size_of_axis(b_, whole, parts.axis), integers(b_, {parts.size}));
    limit_ = limit_ && s_.layer.is("Loop") ? binary(b_, B::min, limit_, count) : count;

    // Negative positions count from the end.
    const ValueId first = add(inner_, mul(inner_, iteration_, integers(inner_, {parts.stride})),
                              integers(inner_, {backwards ? parts.stride : 0}));
    const ValueId positions = add(inner_, first, count_up(inner_, integers(inner_, {parts.size})));
    return gather(inner_, pass(whole, b_.fact(whole).type), positions, parts.axis);
  }

  /// The last value of a carried tensor is an output of the Loop already.
  std::optional<size_t> carried_position(const PortLink& link) const {
    const auto found = std::find(carried_results_.begin(), carried_results_.end(), link.body_layer);
    if (link.parts || found == carried_results_.end()) return std::nullopt;
    return found - carried_results_.begin();
  }

  /// Merges the iterations, which lie along a new first axis, into the parts' axis.
  ValueId joined(ValueId stacked, const PortLink::Parts& parts) {
    if (parts.stride < 0) stacked = slice(b_, stacked, 0, -1, INT64_MIN, -1);
    if (parts.axis == 0 && parts.size == 1) return squeeze(b_, stacked, {1});
    const auto axis = static_cast<int64_t>(Axis(parts.axis).in(b_.rank(stacked) - 1));
    Ints order = first_integers(b_.rank(stacked));
    std::rotate(order.begin(), order.begin() + 1, order.begin() + axis + 1);
    stacked = transpose(b_, stacked, order);
    if (b_.shape(stacked)[axis + 1] == 1) return squeeze(b_, stacked, {axis + 1});
    const ValueId sizes = shape_of(b_, stacked);
    const ValueId length = mul(b_, list_element(b_, sizes, axis), list_element(b_, sizes, axis + 1));
    return reshape(b_, stacked,
                   joined_lists(b_, {slice(b_, sizes, 0, 0, axis), length, slice(b_, sizes, 0, axis + 2, INT64_MAX)}));
  }

  NodeReader& s_;
  Builder& b_;
  const Subnetwork& body_;
  std::shared_ptr<Graph> graph_ = std::make_shared<Graph>();
  Builder inner_;
  ValueId limit_;
  ValueId condition_;
  ValueId iteration_;
  /// The carried tensors, then the invariant ones.
  ValueIds arguments_;
  Bindings bindings_;
  std::vector<size_t> carried_results_;
};

ValueIds tensor_iterator(NodeReader& n) {
  const ValueIds whole = read_iterated_cell(n);
  return whole.empty() ? LoopReader(n).read() : whole;
}

}  // namespace

Translations control_flow_translations() {
  return {
      {"Assign", [](NodeReader& n) { return n.network.variables().assign(n); }},
      {"If", if_layer},
      {"Loop", [](NodeReader& n) { return LoopReader(n).read(); }},
      {"ReadValue", [](NodeReader& n) { return n.network.variables().read(n); }},
      {"TensorIterator", tensor_iterator},
  };
}

}  // namespace brink::formats::ir
