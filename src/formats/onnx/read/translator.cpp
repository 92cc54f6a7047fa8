// One GraphTranslator imports one graph: the main one, a subgraph, or a function with the attributes of one call filled
// in. An inner graph is imported by itself, with the constants among its arguments known, and then copied into the
// outer.
#include "formats/onnx/read/translator.h"

#include <algorithm>
#include <unordered_set>

#include "base/errors.h"
#include "base/limits.h"
#include "formats/onnx/read/block_weights.h"
#include "formats/onnx/read/cutter.h"
#include "formats/onnx/read/ml/labels.h"
#include "formats/onnx/read/source_operator.h"
#include "formats/onnx/read/stacked_lists.h"
#include "formats/onnx/read/state.h"
#include "formats/onnx/read/translations.h"

namespace brink::formats::onnx {
namespace {

/// Nothing unless the file declares a tensor of a type that brink has.
std::optional<TensorType> tensor_type(const ValueInfoProto& info) {
  const auto element = find_element_type(info.data_type);
  if (!element) return std::nullopt;
  if (!info.shape || info.shape->size() > limits::kRank) return TensorType{*element};
  Dims dims;
  for (const auto& size : *info.shape) dims.push_back(size.value ? *size.value : Dim::symbol(std::string(size.symbol)));
  return TensorType{*element, dims};
}

[[noreturn]] void refuse_input(const ValueInfoProto& input) {
  if (input.is_container) throw Unsupported("the input '{}' is a sequence, map or optional, not a tensor", input.name);
  if (input.data_type == 0) throw InvalidModel("the input '{}' has no element type", input.name);
  throw Unsupported("the input '{}' holds {}, which brink lacks", input.name, describe_data_type(input.data_type));
}

/// A function's nodes with the attributes of one call filled in.
GraphProto with_attributes(GraphProto graph, const NodeProto& call, const FunctionProto& function) {
  for (NodeProto& node : graph.nodes) {
    std::vector<AttributeProto> attributes;
    for (AttributeProto& attribute : node.attributes) {
      if (attribute.reference.empty()) {
        if (attribute.graph) {
          attribute.graph = std::make_shared<const GraphProto>(with_attributes(*attribute.graph, call, function));
        }
        attributes.push_back(std::move(attribute));
        continue;
      }
      const AttributeProto* given = call.find(attribute.reference);
      for (const AttributeProto& fallback : function.defaults) {
        if (given == nullptr && fallback.name == attribute.reference) given = &fallback;
      }
      if (given != nullptr) attributes.emplace_back(*given).name = attribute.name;
    }
    node.attributes = std::move(attributes);
  }
  return graph;
}

ValueIds call_function(NodeReader& n, const FunctionProto& function) {
  GraphProto body = with_attributes(function.body, n.proto(), function);
  if (n.proto().inputs.size() > body.inputs.size() || n.output_count() > body.outputs.size()) {
    throw InvalidModel("the function has only {} inputs and {} outputs", body.inputs.size(), body.outputs.size());
  }
  Bindings arguments;
  for (size_t i = 0; i < body.inputs.size(); ++i) arguments.emplace_back(body.inputs[i].name, n.operand(i));
  body.outputs.clear();
  for (size_t i = 0; i < n.output_count(); ++i) {
    if (n.has_output(i)) body.outputs.push_back(function.body.outputs[i]);
  }
  Scope scope = n.scope();
  if (function.opset != 0) scope.opset = function.opset;
  const Operands wanted = inline_subgraph(n, scope, body, arguments, n.origins()[0].name + "/");
  Operands outputs;
  auto next = wanted.begin();
  for (size_t i = 0; i < n.output_count(); ++i) outputs.push_back(n.has_output(i) ? *next++ : Operand{});
  return n.results(outputs);
}

/// Values by name. None stands for an argument that was left out.
using NamedTensors = std::vector<std::pair<std::string, ValueId>>;

/// Only tensors pass between graphs. So a sequence goes in as its items, and a node added to `graph` lists them again.
NamedTensors with_sequences_unpacked(const Bindings& bindings, GraphProto& graph) {
  NamedTensors tensors;
  for (const auto& [name, operand] : bindings) {
    if (!operand.sequence) {
      tensors.emplace_back(name, operand.tensor);
      continue;
    }
    NodeProto& list = graph.nodes.emplace_back();
    list.op = "SequenceConstruct";
    list.outputs = {name};
    if (const auto& split = operand.split) {
      list.domain = "brink.split";
      list.attributes = {
          {.name = "axis", .type = AttributeProto::Type::integer, .integers = {split->axis}},
          {.name = "drops_axis", .type = AttributeProto::Type::integer, .integers = {split->drops_axis}}};
    }
    for (const ValueId item : *operand.sequence) {
      list.inputs.push_back(format("{}[{}]", name, list.inputs.size()));
      tensors.emplace_back(list.inputs.back(), item);
    }
  }
  return tensors;
}

class GraphTranslator final : public Translator {
 public:
  GraphTranslator(const Scope& scope, const GraphProto& graph) : scope_(scope), graph_(graph) {
    source_.name = graph.name;
    for (const InitializerProto& initializer : graph.initializers) {
      add_constant(initializer.name, [&initializer, &context = *scope.context] {
        if (initializer.is_sparse) return context.tensors.load_sparse(initializer.encoded);
        return context.tensors.load(initializer.encoded, context.packed_names.contains(initializer.name));
      });
    }
    for (const NodeProto& node : graph.nodes) {
      source_.nodes.push_back({{node.name, node.op}, node.inputs, node.outputs});
      for (std::string& name : node.captures()) source_.nodes.back().inputs.push_back(std::move(name));
    }
    for (const auto* infos : {&graph.value_infos, &graph.outputs}) {
      for (const ValueInfoProto& info : *infos) declared_[info.name] = &info;
    }
  }

  Graph import_main(const ReadOptions& options) {
    for (const ValueInfoProto& input : graph_.inputs) {
      if (const auto type = tensor_type(input)) {
        source_.inputs.emplace_back(input.name, *type);
      } else {
        // Only the nodes that read it are refused, so the rest of the model can still be cut out.
        add_constant(input.name, [&input]() -> Tensor { refuse_input(input); });
      }
    }
    for (const ValueInfoProto& output : graph_.outputs) source_.outputs.emplace_back(output.name, output.name);
    if (source_.outputs.empty() && options.outputs.empty()) {
      throw InvalidModel("the model has no outputs\n  hint: choose some with {}", Remedy::outputs);
    }
    order_state_accesses(graph_, source_);
    return import_graph(source_, *this, options);
  }

  /// The result takes one input for each value that this adds to `arguments`.
  Graph import_inner(const Graph& outer, const NamedTensors& bindings, ValueIds& arguments) {
    std::unordered_set<std::string> left_out;
    for (const auto& [name, value] : bindings) {
      if (!value) {
        left_out.insert(name);
      } else if (const Tensor* known = outer.constant(value)) {
        add_constant(name, [known] { return *known; });
      } else {
        source_.inputs.emplace_back(name, outer.fact(value).type);
        arguments.push_back(value);
      }
    }
    for (SourceNode& node : source_.nodes) {
      for (std::string& input : node.inputs) {
        if (left_out.contains(input)) input.clear();
      }
    }
    // Outputs go by position here, and one tensor may be several of them.
    for (const ValueInfoProto& output : graph_.outputs) {
      source_.outputs.emplace_back(format("{}", source_.outputs.size()), output.name);
    }
    return import_graph(source_, *this, scope_.context->body_options);
  }

  ValueIds translate(size_t index, Builder& builder, const ValueIds& inputs) override {
    if (++scope_.context->translated_nodes > limits::kNodes) {
      throw InvalidModel("with its functions expanded, the model is past the limit of {} nodes", limits::kNodes);
    }
    const NodeProto& node = graph_.nodes[index];
    NodeReader n(builder, scope_, node, inputs, sequences_);
    if (accesses_state(node))
      return {variables_.translate(n, node.outputs.empty() ? std::nullopt : declared_type(node.outputs[0]))};
    for (const FunctionProto& function : scope_.context->model.functions) {
      if (function.body.name == node.op && function.domain == node.domain && function.overload == node.overload) {
        return with_stand_ins(n, call_function(n, function));
      }
    }
    const Translation translation = find_translation(node);
    if (translation == nullptr) {
      throw Unsupported("{}{}", kNoSuchOperator, node.domain.empty() ? "" : format(" (domain '{}')", node.domain));
    }
    if (node.domain.empty() && scope_.opset < 1)
      throw InvalidModel("the model names no opset for the standard operators");
    ValueIds outputs = translation(n);
    n.finish();
    return with_stand_ins(n, std::move(outputs));
  }

  std::shared_ptr<const ops::SourceOperator> source_operator(size_t index) override {
    const NodeProto& node = graph_.nodes[index];
    if (std::ranges::any_of(node.inputs, [&](const std::string& name) { return sequences_.contains(name); })) {
      throw Unsupported("a custom operator takes tensors, not sequences");
    }
    return std::make_shared<const ops::SourceOperator>(source_operator_of(node, scope_.context->tensors));
  }

  std::unique_ptr<Cutter> cutter() override { return make_cutter(scope_, graph_, source_, *this); }

  const Sequences& sequences() const { return sequences_; }

  Tensor constant(const std::string& name) override { return constants_.at(name)(); }

  std::optional<TensorType> declared_type(const std::string& name) const override {
    const auto found = declared_.find(name);
    return found == declared_.end() ? std::nullopt : tensor_type(*found->second);
  }

 private:
  void add_constant(const std::string& name, std::function<Tensor()> load) {
    if (constants_.insert_or_assign(name, std::move(load)).second) source_.constants.push_back(name);
  }

  /// Each output of a graph needs a value, so a sequence that leaves an inner graph gets one that nothing reads.
  ValueIds with_stand_ins(NodeReader& n, ValueIds outputs) const {
    for (size_t i = 0; i < std::min(outputs.size(), n.output_count()); ++i) {
      const std::string& name = n.proto().outputs[i];
      const auto has_name = [&](const ValueInfoProto& output) { return output.name == name; };
      if (!sequences_.contains(name) || std::none_of(graph_.outputs.begin(), graph_.outputs.end(), has_name)) continue;
      if (scope_.depth == 0) throw Unsupported("a graph's outputs must be tensors, not sequences");
      outputs[i] = n.constant(Tensor(ElementType::f32, {0}));
    }
    return outputs;
  }

  Scope scope_;
  const GraphProto& graph_;
  SourceGraph source_;
  std::unordered_map<std::string, std::function<Tensor()>> constants_;
  std::unordered_map<std::string_view, const ValueInfoProto*> declared_;
  Sequences sequences_;
  Variables variables_;
};

}  // namespace

Operands inline_subgraph(Builder& builder, const Scope& outer, const GraphProto& graph, const Bindings& bindings,
                         const std::string& prefix) {
  if (outer.depth >= limits::kSubgraphDepth) {
    throw Unsupported("functions and subgraphs nest deeper than the limit of {}", limits::kSubgraphDepth);
  }
  Graph& target = builder.graph();
  ValueIds arguments;
  const Scope scope{outer.context, outer.opset, outer.depth + 1};
  GraphProto body = graph;
  stack_lists_in_loops(body);
  const NamedTensors tensors = with_sequences_unpacked(bindings, body);
  GraphTranslator translator(scope, body);
  const Graph inner = translator.import_inner(target, tensors, arguments);

  // Unlike inline_graph(), this keeps the inner graph's names for its inputs off the values of the outer one.
  ValueIds copies(inner.value_count());
  for (size_t i = 0; i < arguments.size(); ++i) copies[inner.inputs()[i].value.index] = arguments[i];
  const auto copy_of = [&](ValueId value) {
    if (value && !copies[value.index]) copies[value.index] = target.add_constant(inner.fact(value).constant);
    return value ? copies[value.index] : value;
  };
  const auto prefixed = [&](Origins origins) {
    for (Origin& origin : origins) origin.name.insert(0, prefix);
    return origins;
  };
  for (const Node& node : inner.nodes()) {
    ValueIds inputs;
    for (const ValueId input : node.inputs) inputs.push_back(copy_of(input));
    const Node& copy = target.add_node(node.op, std::move(inputs), prefixed(node.origins));
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      copies[node.outputs[i].index] = copy.outputs[i];
      for (const SourceName& name : inner.value(node.outputs[i]).names) {
        target.add_name(copy.outputs[i], {prefix + name.name});
      }
    }
  }
  for (Origin& origin : prefixed(inner.info.source_nodes)) target.info.source_nodes.push_back(std::move(origin));
  Operands outputs(graph.outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto found = translator.sequences().find(graph.outputs[i].name);
    if (found == translator.sequences().end()) {
      outputs[i].tensor = copy_of(inner.outputs()[i].value);
      continue;
    }
    outputs[i] = found->second;
    for (ValueId& item : *outputs[i].sequence) item = copy_of(item);
  }
  return outputs;
}

Graph import_model(ModelProto model, const MappedFile& file, const ReadOptions& options) {
  stack_lists_in_loops(model.graph);
  const Labels labels(model.graph);
  ModelContext context{model, TensorLoader(file), options.for_body(), names_read_packed(model.graph, options)};
  Graph graph = GraphTranslator({&context, model.opset}, model.graph).import_main(options);
  graph.info.metadata = model.metadata;
  labels.describe_outputs(graph);
  return graph;
}

}  // namespace brink::formats::onnx
