// A FunctionTranslator imports the graph, or one call of a function. It first has calls inlined and each loop made into
// one node (flatten.h), and then describes the nodes as a SourceGraph. A control input becomes an input only where it
// ties a node to a branch (branches.h) or to an assertion (assertions.h). The functions of a loop, an If or a Case get
// a translator of their own each time that they are emitted.
#include "formats/tensorflow/read/translator.h"

#include <algorithm>
#include <unordered_set>

#include "base/errors.h"
#include "base/limits.h"
#include "formats/common/composite/calls.h"
#include "formats/common/import/input_ranks.h"
#include "formats/common/tf_ops/lists.h"
#include "formats/tensorflow/read/assertions.h"
#include "formats/tensorflow/read/branches.h"
#include "formats/tensorflow/read/cutter.h"
#include "formats/tensorflow/read/endpoints.h"
#include "formats/tensorflow/read/flatten.h"
#include "formats/tensorflow/read/node_reader.h"
#include "formats/tensorflow/read/operators.h"
#include "formats/tensorflow/read/source_operator.h"
#include "graph/copier.h"
#include "graph/operators/custom.h"

namespace brink::formats::tensorflow {
namespace {

using tf_ops::Call;

bool is_placeholder(const NodeDef& node) { return node.op == "Placeholder" || node.op == "PlaceholderV2"; }
bool is_switch(const NodeDef& node) { return node.op == "Switch" || node.op == "RefSwitch"; }
bool is_merge(const NodeDef& node) { return node.op == "Merge" || node.op == "RefMerge"; }

/// The Switches, and the nodes that only pass on whether their branch is taken.
std::unordered_set<std::string_view> find_pivots(const std::vector<NodeDef>& nodes) {
  Successors followers;
  std::vector<std::string_view> pending;
  for (const NodeDef& node : nodes) {
    if (is_switch(node)) pending.push_back(node.name);
    if (node.op != "Identity" && node.op != "NoOp" && node.op != "Const") continue;
    for (const Edge& input : node.inputs) followers.emplace(input.node, node.name);
    for (const std::string& control : node.controls) followers.emplace(control, node.name);
  }
  return reached_from(std::move(pending), followers);
}

/// What the graph and all its functions share.
struct Context {
  const MappedFile& file;
  const Library& library;
  std::string_view encoded_library;
  int64_t producer_version;
  ReadOptions body_options;
  AssertionFinder finder;
  CallBudget budget = {};
  std::deque<FunctionDef> loop_functions = {};
};

/// Imports the graph itself or one call of a function.
class FunctionTranslator final : public Translator {
 public:
  FunctionTranslator(Context& context, std::vector<NodeDef> nodes) : context_(context), nodes_(std::move(nodes)) {
    inline_calls(nodes_, context.library);
    gather_loops(nodes_, context.loop_functions);
    for (const NodeDef& node : nodes_) by_name_[node.name] = &node;
    context.finder.add_loops(nodes_);
    after_assertions_ = context.finder.followers(nodes_);
  }

  void add_argument(const std::string& name, const Fact& fact) {
    if (fact.constant) {
      constant_arguments_[name] = fact.constant;
      source_.constants.push_back(name);
    } else {
      source_.inputs.emplace_back(name, fact.type);
    }
  }

  /// `shapes` replace those of the inputs that they name.
  Graph import_model(const GraphInterface& interface, const ReadOptions& options, const InputShapes& shapes) {
    interface_ = interface;
    std::vector<Edge> named;
    for (const auto& [name, tensor] : interface.outputs)
      source_.outputs.emplace_back(name, named.emplace_back(tensor).name());
    for (const std::string& input : interface.inputs) named.push_back({input});
    for (const std::string& output : options.outputs) named.push_back(parse_edge(output));
    for (const InputChoice& input : options.inputs) named.push_back(parse_edge(input.name));
    describe_nodes(named);
    for (auto& [name, type] : source_.inputs) {
      if (const auto found = shapes.find(name); found != shapes.end()) type.shape = found->second;
    }
    if (after_assertions_.empty()) return without_dead_code(import_graph(source_, *this, options));
    const ReadOptions renamed = assertions_.guard_outputs(source_, options);
    source_nodes_.push_back(&last_node_);
    Graph graph = without_dead_code(import_graph(source_, *this, renamed));
    std::erase_if(graph.info.source_nodes, [](const Origin& node) { return node.name == Assertions::kLastNode; });
    return graph;
  }

  /// The results go by their position, since two of them may be the same tensor.
  Graph import_function(const FunctionDef& function, bool with_verdict) {
    for (const Edge& result : function.results) {
      source_.outputs.emplace_back(std::to_string(source_.outputs.size()), result.name());
    }
    describe_nodes(function.results);
    if (with_verdict) {
      std::vector<std::string> effects = function.effects;
      std::erase_if(effects, [&](const std::string& name) { return !after_assertions_.contains(name); });
      assertions_.add_verdict(source_, effects);
      source_nodes_.push_back(&last_node_);
    }
    return without_dead_code(import_graph(source_, *this, context_.body_options));
  }

  ValueIds translate(size_t index, Builder& b, const ValueIds& inputs) override {
    const NodeDef& node = *source_nodes_[index];
    const SourceNode& source = source_.nodes[index];
    branches_.enter(source, b.graph());
    if (assertions_.is_last_node(index)) return {assertions_.translate_last_node(source_, branches_, b, inputs)};
    const ValueIds operands(inputs.begin(), inputs.begin() + static_cast<int64_t>(operand_count(node)));
    if (is_merge(node)) return branches_.translate_merge(source, b, operands);
    if (std::find(inputs.begin(), inputs.end(), ValueId{}) != inputs.end()) return ValueIds(source.outputs.size());

    NodeReader call(node, b, blocks_, operands, source.outputs.size());
    if (is_switch(node)) return branches_.translate_switch(source, b, call[0], call[1]);
    try {
      return context_.finder.asserts(node) ? translate_with_assertion(index, call) : translate_node(node, call);
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::unsupported || !branches_.is_inside_a_branch()) throw;
      throw Unsupported("{}; if an input chooses its branch, freeze that input, as in {}", error,
                        Remedy{Remedy::freeze, {"is_training", "0"}});
    }
  }

  std::shared_ptr<const ops::SourceOperator> source_operator(size_t index) override {
    const NodeDef& node = *source_nodes_[index];
    if (node.is_inlined || node.loop_body != nullptr || is_merge(node) || is_switch(node)) return nullptr;
    if (assertions_.is_last_node(index) || context_.finder.is_assert(node)) return nullptr;
    return std::make_shared<const ops::SourceOperator>(source_operator_of(node, context_.file));
  }

  ValueIds emit_custom(size_t index, Builder& b, const ops::Custom& custom, const ValueIds& inputs) override {
    const NodeDef& node = *source_nodes_[index];
    branches_.enter(source_.nodes[index], b.graph());
    if (std::ranges::find(inputs, ValueId{}) != inputs.end()) return ValueIds(source_.nodes[index].outputs.size());
    ops::Custom op = custom;
    op.declared.inputs.resize(node.inputs.size());
    // An operator of one fixed type has no attribute that names it.
    const std::vector<Shape> shapes = node.attribute("_output_shapes").shapes();
    for (size_t i = 0; i < std::min(shapes.size(), op.declared.outputs.size()) && !node.inputs.empty(); ++i) {
      if (!op.declared.outputs[i]) op.declared.outputs[i] = TensorType{b.element(inputs[0]), shapes[i]};
    }
    return b.emit_all(std::move(op), {inputs.begin(), inputs.begin() + std::ssize(node.inputs)});
  }

  std::unique_ptr<Cutter> cutter() override {
    return make_cutter({source_nodes_, by_name_, branches_, context_.encoded_library, context_.producer_version});
  }

  Tensor constant(const std::string& name) override {
    if (const auto found = constant_arguments_.find(name); found != constant_arguments_.end()) return found->second;
    const NodeDef& node = *by_name_.at(name);
    try {
      return has_saved_value(node) ? interface_.value_of(node) : node.attribute("value").tensor(context_.file);
    } catch (const Error& error) {
      throw with_context(error, format("the {} '{}'", has_saved_value(node) ? "variable" : "constant", name));
    }
  }

  std::optional<TensorType> declared_type(const std::string& name) const override {
    const Edge edge = parse_edge(name);
    const auto found = by_name_.find(edge.node);
    if (found == by_name_.end()) return std::nullopt;
    // Where brink knows the operator, its own inference is the better guide.
    const NodeDef& node = *found->second;
    if (node.op == "Complex") return std::nullopt;  // Its T is that of its inputs.
    if (context_.finder.is_assert(node)) return TensorType{ElementType::boolean, Shape()};
    if (node.op != "PlaceholderWithDefault" && translation_for(node.op) != nullptr) return std::nullopt;
    return stated_type(node, edge.port, context_.producer_version);
  }

 private:
  void describe_nodes(const std::vector<Edge>& named) {
    std::unordered_map<std::string_view, size_t> ports_read;
    const auto note = [&](const Edge& edge) { ports_read[edge.node] = std::max(ports_read[edge.node], edge.port + 1); };
    std::for_each(named.begin(), named.end(), note);
    for (const NodeDef& node : nodes_) std::for_each(node.inputs.begin(), node.inputs.end(), note);
    const std::unordered_set<std::string_view> pivots = find_pivots(nodes_);

    size_t tensors = 0;
    for (const NodeDef& node : nodes_) {
      SourceNode source{{node.name, node.op}};
      for (size_t i = 0; i < operand_count(node); ++i) source.inputs.push_back(node.inputs[i].name());
      for (const std::string& control : node.controls) {
        // No other control input can change a result, or prevent one.
        const bool matters = pivots.contains(control) || (after_assertions_.contains(control) && !is_placeholder(node));
        if (matters && !is_switch(*by_name_.at(control))) source.inputs.push_back(control);
      }
      const bool is_plain = source.inputs.empty() && element_type(node.type("dtype"));
      if ((is_plain && node.op == "Const") || (has_saved_value(node) && !interface_.states.contains(node.name))) {
        source_.constants.push_back(node.name);
      } else if (is_plain && is_placeholder(node)) {
        if (!ports_read.contains(node.name)) continue;
        source_.inputs.emplace_back(node.name, *stated_type(node, 0, context_.producer_version));
      } else {
        size_t count = output_count(node);
        if (count == 1 && !has_counted_outputs(node)) count = std::max(count, ports_read[node.name]);
        if (after_assertions_.contains(node.name)) count = std::max<size_t>(count, 1);
        if ((tensors += count) > 4 * limits::kNodes) throw Unsupported("the graph has too many tensors");
        for (size_t port = 0; port < count; ++port) source.outputs.push_back(Edge{node.name, port}.name());
        if (writes_state(node)) source_.effects.push_back(source_.nodes.size());
        source_.nodes.push_back(std::move(source));
        source_nodes_.push_back(&node);
      }
    }
  }

  bool has_saved_value(const NodeDef& node) const { return interface_.value_of && is_variable(node.op); }

  bool writes_state(const NodeDef& node) const {
    const auto found = node.inputs.empty() ? interface_.states.end() : interface_.states.find(node.inputs[0].node);
    return found != interface_.states.end() && found->second == node.name;
  }

  static bool has_counted_outputs(const NodeDef& node) { return node.op.starts_with("Split") || node.op == "Unpack"; }

  /// What an Assert would print is not computed.
  size_t operand_count(const NodeDef& node) const {
    return context_.finder.is_assert(node) ? std::min<size_t>(node.inputs.size(), 1) : node.inputs.size();
  }

  ValueIds translate_with_assertion(size_t index, Call& n) {
    const NodeDef& node = *source_nodes_[index];
    const auto require = [&](ValueId condition, std::string_view what, const std::string& message) {
      assertions_.require(index, condition, format("{}{}{}", what, message.empty() ? "" : ": ", message));
    };
    const ValueId passed = ops::scalar(n.b, ElementType::boolean, 1);
    if (context_.finder.is_assert(node)) {
      const auto find = [&](const std::string& name) { return by_name_.contains(name) ? by_name_.at(name) : nullptr; };
      require(ops::cast(n.b, n[0], ElementType::boolean), "the assertion fails",
              context_.finder.message_of(node, find));
      return ValueIds(n.output_count, passed);
    }
    if (node.op.starts_with("CheckNumerics")) {
      require(n[0], "its input holds NaN or infinity", n.text("message", ""));
      return {n[0]};
    }
    if (node.op == "EnsureShape") {
      const std::vector<Shape> shapes = node.attribute("shape").shapes();
      Shape shape = shapes.empty() ? Shape::unranked() : shapes[0];
      const std::string failure = format("its input does not have the shape {}", shape);
      if (shape.is_ranked() && is_complex(node.type("T"))) {
        Dims dims = shape.dims();
        dims.emplace_back(2);
        shape = dims;
      }
      require(has_shape(n.b, n[0], shape), failure, "");
      return {n[0]};
    }
    // A loop carries the verdict of its functions along, and any other node gives it, after the results.
    if (node.loop_body != nullptr || node.op.ends_with("While")) n.inputs.push_back(passed);
    ValueIds outputs = translate_node(node, n);
    require(outputs.back(), "an assertion inside it fails", "");
    if (outputs.size() > 1) outputs.pop_back();
    return outputs;
  }

  ValueIds translate_node(const NodeDef& node, Call& n) {
    const std::string_view op = std::string_view(node.op).substr(node.op.starts_with("Stateless") ? 9 : 0);
    if (node.is_inlined) return n.inputs.empty() ? translation_for("NoOp")(n) : n.inputs;
    if (node.loop_body != nullptr || op == "While") {
      const bool asserts = context_.finder.asserts(node);
      const Callee condition = op == "While" ? callee(node, "cond") : callee(*node.loop_condition, asserts);
      const Callee body = op == "While" ? callee(node, "body") : callee(*node.loop_body, asserts);
      return asserts ? translate_loop(node, n, heeding_verdict(condition), carrying_verdict(body))
                     : translate_loop(node, n, condition, body);
    }
    if (op == "If" || op == "Case") {
      const ValueId choice = n[0];
      const ValueIds arguments(n.inputs.begin() + 1, n.inputs.end());
      if (op == "Case") return translate_case_from(0, node, n.b, n.inputs);
      return emit_if(n.b, choice, arguments, callee(node, "then_branch"), callee(node, "else_branch"));
    }
    if (has_saved_value(node)) return {n.b.graph().add_state(node.name, interface_.value_of(node))};
    if (writes_state(node)) {
      // The user may have made the variable an input.
      const std::vector<State>& states = n.b.graph().states();
      if (std::ranges::find(states, n[0], &State::read) != states.end()) n.b.graph().write_state(n[0], n[1]);
      return {};
    }
    if (op == "Const") return {n.b.constant(node.attribute("value").tensor(context_.file))};
    if (is_placeholder(node)) supported_type(node.type("dtype"));

    ValueIds outputs = translate_operator(node, n.b, blocks_, n.inputs, n.output_count);
    if (op == "TensorListReserve" || op == "EmptyTensorList" || op == "TensorArrayV3") {
      new_lists_.push_back(outputs.back());
    }
    return outputs;
  }

  /// `inputs` are the index and then the arguments. An index that is out of range takes the last branch.
  ValueIds translate_case_from(size_t branch, const NodeDef& node, Builder& b, const ValueIds& inputs) {
    const size_t count = node.attribute("branches").functions().size();
    if (count > limits::kSubgraphDepth) throw Unsupported("it has more than {} branches", limits::kSubgraphDepth);
    const Callee chosen = [&](Builder& inner, const ValueIds& values) {
      return callee(node, "branches", branch)(inner, ValueIds(values.begin() + 1, values.end()));
    };
    if (branch + 1 >= count) return chosen(b, inputs);
    const Callee later = [&](Builder& inner, const ValueIds& values) {
      return translate_case_from(branch + 1, node, inner, values);
    };
    const ValueId number = ops::scalar_like(b, inputs[0], static_cast<double>(branch));
    return emit_if(b, ops::binary(b, ops::Binary::Function::equal, inputs[0], number), inputs, chosen, later);
  }

  ValueIds translate_loop(const NodeDef& node, Call& n, const Callee& condition, const Callee& body) {
    // The loops of TensorFlow 1 do not state their types.
    const std::vector<DataType> types = node.attribute("T").types();
    std::vector<size_t> lists;
    for (size_t i = 0; i < n.inputs.size(); ++i) {
      const bool is_stated = i < types.size() && types[i] == DataType::variant;
      if (is_stated || std::ranges::find(new_lists_, n.inputs[i]) != new_lists_.end()) lists.push_back(i);
    }
    return tf_ops::emit_while_with_lists(n.b, n.inputs, lists, condition, body);
  }

  Callee callee(const NodeDef& node, std::string_view attribute, size_t index = 0) {
    const std::vector<std::string> names = node.attribute(attribute).functions();
    if (index >= names.size()) throw InvalidModel("it names no function for '{}'", attribute);
    return callee(
        with_prefix(function_named(context_.library, names[index]), format("{}/{}/", node.name, names[index])),
        context_.finder.asserts(node));
  }

  /// See Assertions::add_verdict().
  Callee callee(FunctionDef function, bool with_verdict) {
    return [&context = context_, function = std::move(function), with_verdict](Builder& b, const ValueIds& arguments) {
      if (arguments.size() != function.arguments.size()) {
        throw InvalidModel("it gives {} arguments to a function that takes {}", arguments.size(),
                           function.arguments.size());
      }
      ValueIds variables;
      const Graph graph = context.budget.call(function.nodes.size(), [&] {
        FunctionTranslator translator(context, function.nodes);
        for (size_t i = 0; i < arguments.size(); ++i) {
          translator.add_argument(function.arguments[i], b.fact(arguments[i]));
          if (b.constant_value(arguments[i]) == nullptr) variables.push_back(arguments[i]);
        }
        return translator.import_function(function, with_verdict);
      });
      return inline_graph(graph, b.graph(), variables);
    };
  }

  Context& context_;
  /// Empty for a function.
  GraphInterface interface_;
  std::vector<NodeDef> nodes_;
  std::unordered_map<std::string_view, const NodeDef*> by_name_;
  std::unordered_map<std::string, Tensor> constant_arguments_;
  SourceGraph source_;
  /// The node behind each of source_.nodes.
  std::vector<const NodeDef*> source_nodes_;
  Branches branches_;
  Assertions assertions_;
  std::unordered_set<std::string_view> after_assertions_;
  const NodeDef last_node_{std::string(Assertions::kLastNode), "NoOp"};
  BlockTranslator blocks_;
  ValueIds new_lists_;
};

}  // namespace

Graph import_model(const GraphDef& graph, const GraphInterface& interface, const MappedFile& file,
                   const ReadOptions& options) {
  return import_with_settled_ranks(options, [&](const InputShapes& shapes) {
    Context context{file,
                    graph.library,
                    graph.encoded_library,
                    graph.producer_version,
                    options.for_body(),
                    AssertionFinder(graph.library)};
    return FunctionTranslator(context, graph.nodes).import_model(interface, options, shapes);
  });
}

}  // namespace brink::formats::tensorflow
