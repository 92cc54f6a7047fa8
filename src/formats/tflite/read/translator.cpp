// A SubgraphTranslator imports one use of a subgraph. It describes the operators as a SourceGraph, and keeps beside
// each node the action that emits it. Resource variables have no edges in the file, so they are followed through the
// operators in order: a read after an assignment is the assigned tensor, a read before any is a state, and the last
// assignment writes that state.
#include "formats/tflite/read/translator.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/common/import/input_ranks.h"
#include "formats/common/tf_ops/lists.h"
#include "formats/tflite/read/cutter.h"
#include "formats/tflite/read/flex_options.h"
#include "formats/tflite/read/node_reader.h"
#include "formats/tflite/read/source_operator.h"
#include "formats/tflite/read/translations.h"
#include "graph/copier.h"
#include "graph/evaluate.h"

namespace brink::formats::tflite {
namespace {

constexpr std::string_view kNestedVariables = "variables inside a loop or a branch are not supported";

/// What all subgraphs share.
struct Context {
  const std::vector<SubgraphDef>& subgraphs;
  const SubgraphDef& main;
  const MappedFile& file;
  ReadOptions body_options;
  tf_ops::FlexTranslation flex;
  CallBudget budget = {};
  /// The container and shared name behind the name of each variable.
  std::map<std::string, std::pair<std::string_view, std::string_view>> variables = {};

  /// The two parts of a VAR_HANDLE's name, joined. They are kept apart where other parts join to the same.
  std::string name_of_variable(const OperatorDef& handle) {
    const std::pair parts(handle.option<std::string_view>("container"), handle.option<std::string_view>("shared_name"));
    std::string name = format("{}{}", parts.first, parts.second);
    while (variables.emplace(name, parts).first->second != parts) name.insert(parts.first.size(), "/");
    return name;
  }

  const SubgraphDef& called_by(const OperatorDef& op, std::string_view option) const {
    const int64_t index = op.option<int64_t>(option);
    if (index < 1 || index >= std::ssize(subgraphs)) {
      throw InvalidModel("{} calls subgraph {}, but there are {}", op.name, index, subgraphs.size());
    }
    return subgraphs[index];
  }
};

/// A resource variable, as the operators of one subgraph go by in order.
struct Variable {
  /// The tensor with the value from before the subgraph ran; empty if nothing reads that.
  std::string earlier;
  /// The tensor with the latest value.
  std::string latest;
};

std::vector<std::string> names_of(const std::vector<const TensorDef*>& tensors) {
  std::vector<std::string> names;
  for (const TensorDef* tensor : tensors) names.push_back(tensor != nullptr ? tensor->name : "");
  return names;
}

/// Real zeros in the shape that the tensor was saved with.
Tensor zeros_like(const TensorDef& tensor) {
  const Quantization* quantization = tensor.quantization.get();
  if (quantization == nullptr) return {tensor.type().element, tensor.sizes};
  return filled(tensor.type().element, tensor.sizes, static_cast<double>(quantization->zero_points[0]));
}

/// Imports one use of a subgraph.
class SubgraphTranslator final : public Translator {
 public:
  SubgraphTranslator(Context& context, const SubgraphDef& subgraph) : context_(context), subgraph_(subgraph) {
    source_.name = subgraph.name;
    for (const TensorDef& tensor : subgraph.tensors) tensors_[tensor.name] = &tensor;
    describe_sources();
    for (const OperatorDef& op : subgraph.operators) describe(op);
  }

  /// `shapes` replace those of the inputs that they name.
  Graph import_as_model(const ModelDef& model, const ReadOptions& options, const InputShapes& shapes) {
    for (const TensorDef* input : subgraph_.inputs) {
      if (input->element()) {
        TensorType& type = source_.inputs.emplace_back(input->name, input->type()).second;
        if (const auto found = shapes.find(input->name); found != shapes.end()) type.shape = found->second;
      } else {
        add_node({{input->name, "input"}, {}, {input->name}}, [input](Builder& b, const ValueIds&) {
          return ValueIds{b.graph().add_input(input->name, input->type())};
        });
      }
    }
    for (const auto& [name, tensor] : model.outputs) source_.outputs.emplace_back(name, tensor->name);
    describe_state_writes();
    Graph graph = without_dead_code(import_graph(source_, *this, options));
    attach_quantization(graph);
    return graph;
  }

  ValueIds translate(size_t index, Builder& b, const ValueIds& inputs) override { return actions_[index](b, inputs); }

  std::shared_ptr<const ops::SourceOperator> source_operator(size_t index) override {
    const auto found = operators_.find(index);
    if (found == operators_.end()) return nullptr;
    return std::make_shared<const ops::SourceOperator>(source_operator_of(*found->second));
  }

  std::unique_ptr<Cutter> cutter() override {
    const auto index = static_cast<size_t>(&subgraph_ - context_.subgraphs.data());
    return make_cutter({context_.file.bytes(), index, subgraph_, operators_, tensors_});
  }

  Tensor constant(const std::string& name) override {
    if (const auto found = constant_arguments_.find(name); found != constant_arguments_.end()) return found->second;
    try {
      return stored_tensor(*tensors_.at(name), context_.file);
    } catch (const Error& error) {
      throw with_context(error, format("the constant '{}'", name));
    }
  }

  std::optional<TensorType> declared_type(const std::string& name) const override {
    const auto found = tensors_.find(name);
    if (found == tensors_.end() || !found->second->element()) return std::nullopt;
    return found->second->type();
  }

 private:
  bool is_main() const { return &subgraph_ == &context_.main; }

  void add_node(SourceNode node, Callee action) {
    source_.nodes.push_back(std::move(node));
    actions_.push_back(std::move(action));
  }

  /// The tensors that are neither inputs nor computed: constants, and the states of recurrent operators.
  void describe_sources() {
    std::unordered_set<const TensorDef*> provided(subgraph_.inputs.begin(), subgraph_.inputs.end());
    for (const OperatorDef& op : subgraph_.operators) provided.insert(op.outputs.begin(), op.outputs.end());
    for (const TensorDef& tensor : subgraph_.tensors) {
      if (provided.contains(&tensor)) continue;
      if (!tensor.is_variable) {
        source_.constants.push_back(tensor.name);
        continue;
      }
      add_node({{tensor.name, "variable"}, {}, {tensor.name}}, [this, &tensor](Builder& b, const ValueIds&) {
        if (!is_main()) throw Unsupported("state inside a loop or a branch is not supported");
        return ValueIds{b.graph().add_state(tensor.name, zeros_like(tensor))};
      });
    }
  }

  void describe(const OperatorDef& op) {
    const std::string_view name = op.builtin != nullptr ? op.name : "";
    if (name == "CALL_ONCE") {
      initializers_.push_back(&context_.called_by(op, "body"));
    } else if (name == "ASSIGN_VARIABLE") {
      if (op.inputs.size() != 2 || op.inputs[1] == nullptr) throw InvalidModel("an ASSIGN_VARIABLE has no value");
      variables_[variable_name(op)].latest = op.inputs[1]->name;
    } else if (op.outputs.empty()) {
      // It could be there only for an effect, and the only effect that brink has is on variables.
      if (name == "IF" || name == "WHILE")
        throw Unsupported("an {} that only changes variables is not supported", name);
    } else if (name == "READ_VARIABLE") {
      describe_read(op);
    } else {
      if (name == "VAR_HANDLE") handles_[op.outputs[0]] = context_.name_of_variable(op);
      operators_[source_.nodes.size()] = &op;
      add_node({{op.outputs[0]->name, std::string(op.name)}, names_of(op.inputs), names_of(op.outputs)},
               [this, &op](Builder& b, const ValueIds& inputs) { return translate_node(op, b, inputs); });
    }
  }

  std::string variable_name(const OperatorDef& op) const {
    const auto found = op.inputs.empty() ? handles_.end() : handles_.find(op.inputs[0]);
    if (found == handles_.end()) throw Unsupported(kNestedVariables);
    return found->second.empty() ? found->first->name : found->second;
  }

  void describe_read(const OperatorDef& op) {
    const std::string name = variable_name(op);
    const TensorDef& result = *op.outputs[0];
    const Origin origin{result.name, std::string(op.name)};
    Variable& variable = variables_[name];
    if (!variable.latest.empty()) {
      add_node({origin, {variable.latest}, {result.name}}, [](Builder&, const ValueIds& inputs) { return inputs; });
      return;
    }
    variable = {result.name, result.name};
    add_node({origin, {}, {result.name}}, [this, name, &result](Builder& b, const ValueIds&) {
      if (!is_main()) throw Unsupported("the variable is read before it has a value");
      const Tensor initial = initial_value(name, result);
      const bool changes = variables_.at(name).latest != result.name;
      return ValueIds{changes ? b.graph().add_state(name, initial) : b.constant(initial)};
    });
  }

  void describe_state_writes() {
    for (const auto& [name, variable] : variables_) {
      if (variable.earlier.empty() || variable.earlier == variable.latest) continue;
      source_.effects.push_back(source_.nodes.size());
      add_node({{name + "/assign", "ASSIGN_VARIABLE"}, {variable.earlier, variable.latest}, {}},
               [](Builder& b, const ValueIds& inputs) {
                 update_state(b, inputs[0], inputs[1]);
                 return ValueIds{};
               });
    }
  }

  /// What the subgraphs that run once leave in a variable, or else zeros.
  Tensor initial_value(const std::string& name, const TensorDef& read) {
    for (auto subgraph = initializers_.rbegin(); subgraph != initializers_.rend(); ++subgraph) {
      const Graph graph = context_.budget.call((*subgraph)->tensors.size(), [&] {
        SubgraphTranslator translator(context_, **subgraph);
        if (const auto found = translator.variables_.find(name); found != translator.variables_.end()) {
          translator.source_.outputs.emplace_back(name, found->second.latest);
        }
        return import_graph(translator.source_, translator);
      });
      if (!graph.outputs().empty()) return evaluate(graph, {})[0];
    }
    return zeros_like(read);
  }

  ValueIds translate_node(const OperatorDef& op, Builder& b, const ValueIds& inputs) {
    const std::string_view name = op.builtin != nullptr ? op.name : "";
    if (name == "VAR_HANDLE") throw Unsupported(kNestedVariables);
    if (context_.flex != nullptr && op.name.starts_with("Flex") && !op.custom_options.empty()) {
      NodeReader call(op, b, blocks_, inputs);
      return context_.flex(flex_node(op.custom_options), call);
    }
    if (name != "IF" && name != "WHILE" && name != "CALL" && name != "STABLEHLO_COMPOSITE") {
      return translate_operator(op, b, blocks_, inputs);
    }
    if (name == "WHILE") {
      std::vector<size_t> lists;
      for (size_t i = 0; i < op.inputs.size(); ++i) {
        if (op.inputs[i] != nullptr && op.inputs[i]->stored_type == StoredType::variant) lists.push_back(i);
      }
      return tf_ops::emit_while_with_lists(b, inputs, lists, callee(op, "condition"), callee(op, "body"));
    }
    if (name != "IF") return callee(op, "body")(b, inputs);
    if (inputs.empty()) throw InvalidModel("it has no condition");
    return emit_if(b, inputs[0], {inputs.begin() + 1, inputs.end()}, callee(op, "then"), callee(op, "else"));
  }

  Callee callee(const OperatorDef& op, std::string_view option) {
    return [&context = context_, &subgraph = context_.called_by(op, option)](Builder& b, const ValueIds& arguments) {
      if (arguments.size() != subgraph.inputs.size()) {
        throw InvalidModel("it gives {} arguments to a subgraph that takes {}", arguments.size(),
                           subgraph.inputs.size());
      }
      ValueIds varying;
      const Graph graph = context.budget.call(subgraph.tensors.size() + subgraph.operators.size(), [&] {
        SubgraphTranslator translator(context, subgraph);
        if (!translator.variables_.empty()) throw Unsupported(kNestedVariables);
        SourceGraph& source = translator.source_;
        for (size_t i = 0; i < arguments.size(); ++i) {
          const std::string& name = subgraph.inputs[i]->name;
          if (const Tensor* constant = b.constant_value(arguments[i])) {
            translator.constant_arguments_[name] = *constant;
            source.constants.push_back(name);
          } else {
            source.inputs.emplace_back(name, b.fact(arguments[i]).type);
            varying.push_back(arguments[i]);
          }
        }
        for (const TensorDef* output : subgraph.outputs) {
          source.outputs.emplace_back(std::to_string(source.outputs.size()), output->name);
        }
        return import_graph(source, translator, context.body_options);
      });
      return inline_graph(graph, b.graph(), varying);
    };
  }

  void attach_quantization(Graph& graph) const {
    for (ValueId value{0}; std::cmp_less(value.index, graph.value_count()); ++value.index) {
      for (const SourceName& name : graph.value(value).names) {
        const auto found = tensors_.find(name.name);
        if (found != tensors_.end() && found->second->quantization && !is_float(graph.element(value))) {
          graph.set_quantization(value, found->second->quantization);
        }
      }
    }
  }

  Context& context_;
  const SubgraphDef& subgraph_;
  std::unordered_map<std::string_view, const TensorDef*> tensors_;
  std::unordered_map<std::string, Tensor> constant_arguments_;
  SourceGraph source_;
  /// What emits each of source_.nodes.
  std::vector<Callee> actions_;
  /// The operator behind those of source_.nodes that have one.
  std::unordered_map<size_t, const OperatorDef*> operators_;
  /// The variable that each handle stands for.
  std::unordered_map<const TensorDef*, std::string> handles_;
  std::map<std::string, Variable> variables_;
  std::vector<const SubgraphDef*> initializers_;
  BlockTranslator blocks_;
};

}  // namespace

Graph import_model(const ModelDef& model, const MappedFile& file, const ReadOptions& options,
                   tf_ops::FlexTranslation flex) {
  Graph graph = import_with_settled_ranks(options, [&](const InputShapes& shapes) {
    Context context{model.subgraphs, model.subgraphs[model.main], file, options.for_body(), flex};
    return SubgraphTranslator(context, context.main).import_as_model(model, options, shapes);
  });
  graph.info.signatures = model.signatures;
  graph.info.signature = model.signature;
  return graph;
}

}  // namespace brink::formats::tflite
