#include <algorithm>

#include "base/numbers.h"
#include "formats/onnx/import/translations.h"
#include "ops/control_flow.h"

namespace brink::formats::onnx {
namespace {

using namespace ops;
using enum ElementType;

/// A body under construction, and the outer values that it takes as its last inputs.
class BodyBuilder {
 public:
  explicit BodyBuilder(const Builder& outer) : outer_(outer.graph()), builder_(*graph_, outer.origins()) {}

  Builder& builder() { return builder_; }
  ValueId parameter(TensorType type) {
    return graph_->add_input(format("in{}", graph_->inputs().size()), std::move(type));
  }

  /// The same names for values of the body: constants of its own, or further inputs.
  Bindings pass_in(Bindings bindings, bool keeps_shapes = true) {
    for (auto& [name, value] : bindings) {
      if (!value) continue;
      const Tensor* known = outer_.constant(value);
      if (known == nullptr) arguments_.push_back(value);
      value = known != nullptr ? graph_->add_constant(*known)
                               : parameter(keeps_shapes ? outer_.fact(value).type : TensorType{outer_.element(value)});
    }
    return bindings;
  }

  const ValueIds& arguments() const { return arguments_; }

  Body finish(const ValueIds& outputs) {
    for (size_t i = 0; i < outputs.size(); ++i) graph_->add_output(format("out{}", i), outputs[i]);
    return graph_;
  }

 private:
  const Graph& outer_;
  std::shared_ptr<Graph> graph_ = std::make_shared<Graph>();
  Builder builder_;
  ValueIds arguments_;
};

ValueIds joined(ValueIds first, const ValueIds& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// Runs `graph` on `arguments` and on those of `visible` that it captures.
ValueIds call(Builder& b, const Scope& scope, const GraphProto& graph, const ValueIds& arguments,
              const Bindings& visible) {
  if (graph.inputs.size() != arguments.size()) {
    throw InvalidModel("its subgraph takes {} inputs, but is given {}", graph.inputs.size(), arguments.size());
  }
  Bindings bindings;
  for (size_t i = 0; i < arguments.size(); ++i) bindings.emplace_back(graph.inputs[i].name, arguments[i]);
  for (const auto& binding : visible) {
    if (std::count(graph.captures.begin(), graph.captures.end(), binding.first) > 0) bindings.push_back(binding);
  }
  return inline_subgraph(b, scope, graph, bindings);
}

ValueIds branch(NodeReader& n) {
  const GraphProto& then_graph = n.subgraph("then_branch");
  const GraphProto& else_graph = n.subgraph("else_branch");
  const ValueId condition = n.input(0);
  if (const Tensor* known = n.constant_value(condition); known != nullptr && known->size() == 1) {
    return call(n, n.scope(), real_at(*known, 0) != 0 ? then_graph : else_graph, {}, n.captures());
  }
  ValueIds arguments;
  const auto import_body = [&](const GraphProto& graph, bool keeps_shapes) {
    BodyBuilder body(n);
    const Bindings visible = body.pass_in(n.captures(), keeps_shapes);
    arguments = body.arguments();
    return body.finish(call(body.builder(), n.scope(), graph, {}, visible));
  };
  const auto body_of = [&](const GraphProto& graph) {
    try {
      return import_body(graph, true);
    } catch (const Error& error) {
      // A branch may be meant for other shapes than these. Then it fails only if it is taken.
      if (error.kind() != Error::Kind::invalid_model) throw;
      return import_body(graph, false);
    }
  };
  const If op{body_of(then_graph), body_of(else_graph)};
  return n.emit_all(op, joined({condition}, arguments));
}

/// Emits one iteration from (iteration, condition, carried...) and the values passed in. Returns a Loop body's outputs.
using Iteration = std::function<ValueIds(Builder&, const ValueIds&, const Bindings&)>;

ValueIds emit_loop(Builder& b, ValueId limit, ValueId condition, const ValueIds& carried, const Bindings& invariants,
                   const Iteration& iterate) {
  // The body must hold for every iteration. So sizes are left open, and ranks too for those that turn out to change.
  std::vector<TensorType> types;
  for (const ValueId value : carried) {
    types.push_back({b.element(value), b.shape(value).is_ranked() ? Shape::unknown(b.rank(value)) : Shape::unranked()});
  }
  while (true) {
    BodyBuilder body(b);
    Builder& inner = body.builder();
    ValueIds parameters{body.parameter({i64, Shape()}), body.parameter({boolean, Shape()})};
    for (const TensorType& type : types) parameters.push_back(body.parameter(type));
    ValueIds outputs = iterate(inner, parameters, body.pass_in(invariants));
    if (outputs.size() <= carried.size()) {
      throw InvalidModel("its body has too few outputs for the {} values that it carries", carried.size());
    }
    bool is_settled = true;
    for (size_t i = 0; i < types.size(); ++i) {
      if (compatible(types[i].shape, inner.shape(outputs[i + 1]))) continue;
      types[i].shape = Shape::unranked();
      is_settled = false;
    }
    if (!is_settled) continue;
    outputs[0] = as_scalar(inner, outputs[0]);
    const ValueIds controls{limit ? as_scalar(b, limit) : limit, condition ? as_scalar(b, condition) : condition};
    return b.emit_all(Loop{body.finish(outputs), carried.size()}, joined(joined(controls, carried), body.arguments()));
  }
}

ValueIds loop(NodeReader& n) {
  const GraphProto& graph = n.subgraph("body");
  const Iteration iterate = [&](Builder& b, ValueIds parameters, const Bindings& visible) {
    // A body may declare its counter and its condition as lists of one.
    for (size_t i = 0; i < std::min<size_t>(2, graph.inputs.size()); ++i) {
      if (graph.inputs[i].shape && graph.inputs[i].shape->size() == 1) parameters[i] = unsqueeze(b, parameters[i], {0});
    }
    return call(b, n.scope(), graph, parameters, visible);
  };
  return emit_loop(n, n.optional_input(0), n.optional_input(1), n.inputs(2), n.captures(), iterate);
}

/// Emits one step from (states..., items...). Returns (states..., items...).
using Step = Iteration;

/// Steps through `sequences` along `axes`, backwards where `reversed` says so, and stacks the results along axis 0.
ValueIds emit_scan(Builder& b, const ValueIds& states, const ValueIds& sequences, const Ints& axes,
                   const Ints& reversed, const Bindings& captures, const Step& step) {
  Bindings invariants;
  for (const ValueId sequence : sequences) invariants.emplace_back("", sequence);
  invariants.insert(invariants.end(), captures.begin(), captures.end());
  const Iteration iterate = [&](Builder& inner, const ValueIds& parameters, const Bindings& visible) {
    ValueIds arguments(parameters.begin() + 2, parameters.end());
    for (size_t i = 0; i < sequences.size(); ++i) {
      const ValueId position = reversed[i] != 0 ? sub(inner, scalar(inner, i64, -1), parameters[0]) : parameters[0];
      arguments.push_back(gather(inner, visible[i].second, position, axes[i]));
    }
    return joined({parameters[1]},
                  step(inner, arguments, Bindings(visible.begin() + std::ssize(sequences), visible.end())));
  };
  return emit_loop(b, extent(b, sequences[0], axes[0]), {}, states, invariants, iterate);
}

Ints one_for_each(NodeReader& n, std::string_view name, size_t count) {
  Ints values = n.integers(name, Ints(count, 0));
  if (values.size() != count) throw InvalidModel("'{}' is {}, but should have {} entries", name, values, count);
  return values;
}

ValueIds scan(NodeReader& n) {
  const bool is_batched = n.opset() < 9;
  const ValueIds inputs = n.inputs(is_batched ? 1 : 0);
  const int64_t count = n.integer("num_scan_inputs");
  if (count < 1 || count > std::ssize(inputs)) throw InvalidModel("it scans {} of its {} inputs", count, inputs.size());
  const GraphProto& graph = n.subgraph("body");
  const Ints axes = one_for_each(n, "scan_input_axes", count);
  const Ints reversed = one_for_each(n, is_batched ? "directions" : "scan_input_directions", count);
  const Step step = [&](Builder& b, const ValueIds& arguments, const Bindings& visible) {
    return call(b, n.scope(), graph, arguments, visible);
  };
  const Step whole_sequence = [&](Builder& b, const ValueIds& values, const Bindings& visible) {
    const auto first_sequence = values.end() - count;
    return emit_scan(b, {values.begin(), first_sequence}, {first_sequence, values.end()}, axes, reversed, visible,
                     step);
  };
  if (is_batched) {
    const Ints zeros(inputs.size(), 0);
    return emit_scan(n, {}, inputs, zeros, zeros, n.captures(), whole_sequence);
  }

  ValueIds outputs = whole_sequence(n, inputs, n.captures());
  const std::span<ValueId> stacked = std::span(outputs).subspan(inputs.size() - count);
  const Ints output_axes = one_for_each(n, "scan_output_axes", stacked.size());
  const Ints prepended = one_for_each(n, "scan_output_directions", stacked.size());
  for (size_t i = 0; i < stacked.size(); ++i) {
    if (prepended[i] != 0) stacked[i] = slice(n, stacked[i], 0, -1, INT64_MIN, -1);
    if (output_axes[i] == 0) continue;
    Ints order = first_integers(n.rank(stacked[i]));
    const auto axis = static_cast<int64_t>(Axis(output_axes[i]).in(order.size()));
    std::rotate(order.begin(), order.begin() + 1, order.begin() + axis + 1);
    stacked[i] = transpose(n, stacked[i], order);
  }
  return outputs;
}

}  // namespace

void add_control_flow(Translations& table) {
  table["If"] = branch;
  table["Loop"] = loop;
  table["Scan"] = scan;
}

}  // namespace brink::formats::onnx
