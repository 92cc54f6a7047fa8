// An ONNX subgraph reads outer tensors by name, and a body of the dialect reads only its inputs. So a BodyBuilder turns
// each captured tensor into a further input, or copies it if it is a constant. Scan becomes a Loop that takes one slice
// in each iteration. A loop that carries a sequence is unrolled.
#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/onnx/read/translations.h"
#include "graph/operators/control_flow.h"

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
    const auto pass = [&](ValueId& value) {
      const Tensor* known = outer_.constant(value);
      if (known == nullptr) arguments_.push_back(value);
      value = known != nullptr ? graph_->add_constant(*known)
                               : parameter(keeps_shapes ? outer_.fact(value).type : TensorType{outer_.element(value)});
    };
    for (auto& [name, operand] : bindings) {
      if (operand.tensor) pass(operand.tensor);
      if (operand.sequence) std::for_each(operand.sequence->begin(), operand.sequence->end(), pass);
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
Operands call(Builder& b, const Scope& scope, const GraphProto& graph, const Operands& arguments,
              const Bindings& visible, const std::string& prefix = {}) {
  if (graph.inputs.size() != arguments.size()) {
    throw InvalidModel("its subgraph takes {} inputs, but is given {}", graph.inputs.size(), arguments.size());
  }
  Bindings bindings;
  for (size_t i = 0; i < arguments.size(); ++i) bindings.emplace_back(graph.inputs[i].name, arguments[i]);
  for (const auto& binding : visible) {
    if (std::count(graph.captures.begin(), graph.captures.end(), binding.first) > 0) bindings.push_back(binding);
  }
  return inline_subgraph(b, scope, graph, bindings, prefix);
}

/// For a body that is chosen or repeated at run time.
ValueIds call_for_tensors(Builder& b, const Scope& scope, const GraphProto& graph, const ValueIds& arguments,
                          const Bindings& visible) {
  Operands operands;
  for (const ValueId argument : arguments) operands.push_back({argument});
  ValueIds tensors;
  for (const Operand& output : call(b, scope, graph, operands, visible)) {
    if (output.sequence) throw Unsupported("brink needs to know ahead of time which tensors a sequence holds");
    tensors.push_back(output.tensor);
  }
  return tensors;
}

ValueIds branch(NodeReader& n) {
  const GraphProto& then_graph = n.subgraph("then_branch");
  const GraphProto& else_graph = n.subgraph("else_branch");
  const ValueId condition = n.input(0);
  if (const Tensor* known = n.constant_value(condition); known != nullptr && known->size() == 1) {
    return n.results(call(n, n.scope(), real_at(*known, 0) != 0 ? then_graph : else_graph, {}, n.captures()));
  }
  ValueIds arguments;
  const auto import_body = [&](const GraphProto& graph, bool keeps_shapes) {
    BodyBuilder body(n);
    const Bindings visible = body.pass_in(n.captures(), keeps_shapes);
    arguments = body.arguments();
    return body.finish(call_for_tensors(body.builder(), n.scope(), graph, {}, visible));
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

void require_carried_outputs(size_t outputs, size_t carried) {
  if (outputs <= carried) throw InvalidModel("its body has too few outputs for the {} values that it carries", carried);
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
    require_carried_outputs(outputs.size(), carried.size());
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

/// A body may declare its counter and its condition as lists of one.
ValueId as_declared(Builder& b, const GraphProto& body, size_t input, ValueId control) {
  const bool is_list = input < body.inputs.size() && body.inputs[input].shape && body.inputs[input].shape->size() == 1;
  return is_list ? unsqueeze(b, control, {0}) : control;
}

double known_control(const NodeReader& n, ValueId control) {
  const Tensor* known = control ? n.constant_value(control) : nullptr;
  if (known == nullptr || known->size() != 1) {
    throw Unsupported(
        "it carries a sequence, so brink needs to know ahead of time how often it runs; "
        "fix the input sizes with {} if they decide that",
        Remedy::input_shape);
  }
  return real_at(*known, 0);
}

/// Sequences exist only during import, so a loop that carries one has its body emitted once for each iteration.
ValueIds unrolled_loop(NodeReader& n, const GraphProto& graph, Operands carried) {
  constexpr size_t kMostIterations = 1024;
  const double limit = n.optional_input(0) ? known_control(n, n.input(0)) : HUGE_VAL;
  std::vector<ValueIds> stacked(std::max(graph.outputs.size(), carried.size() + 1) - carried.size() - 1);
  ValueId condition = n.optional_input(1) ? n.input(1) : scalar(n, boolean, 1);
  for (size_t i = 0; static_cast<double>(i) < limit && known_control(n, condition) != 0; ++i) {
    if (i == kMostIterations) throw Unsupported("it carries a sequence through more than {} iterations", i);
    Operands arguments{{as_declared(n, graph, 0, scalar(n, i64, static_cast<double>(i)))},
                       {as_declared(n, graph, 1, scalar(n, boolean, 1))}};
    arguments.insert(arguments.end(), carried.begin(), carried.end());
    const Operands outputs =
        call(n, n.scope(), graph, arguments, n.captures(), format("{}/{}/", n.origins()[0].name, i));
    require_carried_outputs(outputs.size(), carried.size());
    condition = outputs[0].tensor;
    std::copy_n(outputs.begin() + 1, carried.size(), carried.begin());
    for (size_t j = 0; j < stacked.size(); ++j) {
      const ValueId item = outputs[1 + carried.size() + j].tensor;
      if (!item) throw InvalidModel("it cannot stack sequences");
      stacked[j].push_back(unsqueeze(n, item, {0}));
    }
  }
  for (const ValueIds& items : stacked) {
    if (items.empty()) throw Unsupported("it never runs, so its stacked outputs have no shape");
    carried.push_back({concat(n, items, 0)});
  }
  return n.results(carried);
}

ValueIds loop(NodeReader& n) {
  const GraphProto& graph = n.subgraph("body");
  Operands carried;
  for (size_t i = 2; i < n.proto().inputs.size(); ++i) carried.push_back(n.operand(i));
  if (std::any_of(carried.begin(), carried.end(),
                  [](const Operand& operand) { return operand.sequence.has_value(); })) {
    return unrolled_loop(n, graph, std::move(carried));
  }
  const Iteration iterate = [&](Builder& b, ValueIds parameters, const Bindings& visible) {
    for (size_t i = 0; i < 2; ++i) parameters[i] = as_declared(b, graph, i, parameters[i]);
    return call_for_tensors(b, n.scope(), graph, parameters, visible);
  };
  return emit_loop(n, n.optional_input(0), n.optional_input(1), n.inputs(2), n.captures(), iterate);
}

/// Emits one step from (states..., items...). Returns (states..., items...).
using Step = Iteration;

/// Steps through `sequences` along `axes`, backwards where `reversed` says so, and stacks the results along axis 0.
ValueIds emit_scan(Builder& b, const ValueIds& states, const ValueIds& sequences, const Ints& axes,
                   const Ints& reversed, const Bindings& captures, const Step& step) {
  Bindings invariants;
  for (const ValueId sequence : sequences) invariants.emplace_back("", Operand{sequence});
  invariants.insert(invariants.end(), captures.begin(), captures.end());
  const Iteration iterate = [&](Builder& inner, const ValueIds& parameters, const Bindings& visible) {
    ValueIds arguments(parameters.begin() + 2, parameters.end());
    for (size_t i = 0; i < sequences.size(); ++i) {
      const ValueId position = reversed[i] != 0 ? sub(inner, scalar(inner, i64, -1), parameters[0]) : parameters[0];
      arguments.push_back(gather(inner, visible[i].second.tensor, position, axes[i]));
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

/// x with its first axis moved to `axis`.
ValueId move_first_axis(Builder& b, ValueId x, int64_t axis) {
  if (axis == 0) return x;
  Ints order = first_integers(b.rank(x));
  std::rotate(order.begin(), order.begin() + 1, order.begin() + static_cast<int64_t>(Axis(axis).in(order.size())) + 1);
  return transpose(b, x, order);
}

/// See stack_lists_in_loops().
ValueIds stacked_list(NodeReader& n) {
  n.ignore({"new_axis"});
  const int64_t axis = n.integer("axis");
  return {move_first_axis(n, n.input(0), axis)};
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
    return call_for_tensors(b, n.scope(), graph, arguments, visible);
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
    stacked[i] = move_first_axis(n, stacked[i], output_axes[i]);
  }
  return outputs;
}

}  // namespace

void add_control_flow(Translations& table) {
  table["If"] = branch;
  table["Loop"] = loop;
  table["Scan"] = scan;
  table["brink.stacked.ConcatFromSequence"] = stacked_list;
}

}  // namespace brink::formats::onnx
