// The checkpoint's names are not the variables' own. What ties them is the part of the graph that a loader runs: a
// RestoreV2 lists the names, and each of its outputs is assigned to a variable. That holds for TensorFlow 1 and 2
// alike.
#include "formats/tensorflow/saved_model/variables.h"

#include <algorithm>

#include "base/errors.h"
#include "formats/tensorflow/read/flatten.h"

namespace brink::formats::tensorflow {
namespace {

/// The positions of the nodes that the roots need, each after all that it waits for, but for the back edges of loops.
std::vector<size_t> running_order(const std::vector<NodeDef>& nodes, const std::vector<std::string>& roots) {
  std::unordered_map<std::string_view, size_t> unseen;
  for (size_t i = 0; i < nodes.size(); ++i) unseen[nodes[i].name] = i;
  std::vector<size_t> order;
  std::vector<std::pair<size_t, size_t>> path;
  const auto enter = [&](const std::string& name) {
    if (const auto node = unseen.extract(name)) path.emplace_back(node.mapped(), 0);
  };
  for (const std::string& root : roots) {
    for (enter(root); !path.empty();) {
      const NodeDef& node = nodes[path.back().first];
      const size_t next = path.back().second++;
      if (next < node.controls.size()) {
        enter(node.controls[next]);
      } else if (next < node.controls.size() + node.inputs.size()) {
        enter(node.inputs[next - node.controls.size()].node);
      } else {
        order.push_back(path.back().first);
        path.pop_back();
      }
    }
  }
  return order;
}

/// The operator that gives the variable's new value, or nothing for any other node.
std::string_view arithmetic_of_assignment(const NodeDef& node) {
  if (node.inputs.size() != 2) return {};
  if (node.op == "Assign" || node.op == "AssignVariableOp") return "Identity";
  if (node.op == "AssignAdd" || node.op == "AssignAddVariableOp") return "AddV2";
  return node.op == "AssignSub" || node.op == "AssignSubVariableOp" ? "Sub" : "";
}

bool changes_a_variable(std::string_view op) {
  if (op.starts_with("Resource")) op.remove_prefix(8);
  return op.starts_with("Assign") || op.ends_with("Assign") || op.starts_with("Apply") ||
         op.starts_with("SparseApply") || (op.starts_with("Scatter") && op != "ScatterNd") || op == "CountUpTo";
}

/// Finds where a tensor comes from, behind the nodes that only pass it on.
class SourceFinder {
 public:
  explicit SourceFinder(const std::vector<NodeDef>& nodes) {
    for (const NodeDef& node : nodes) by_name_[node.name] = &node;
  }

  /// The node is null if there is none.
  std::pair<const NodeDef*, size_t> operator()(Edge edge) const {
    constexpr int kMostSteps = 256;
    for (int step = 0; step < kMostSteps && by_name_.contains(edge.node); ++step) {
      const NodeDef* node = by_name_.at(edge.node);
      if (!(node->is_inlined || node->op == "Identity") || edge.port >= node->inputs.size()) return {node, edge.port};
      edge = node->inputs[edge.port];
    }
    return {nullptr, 0};
  }

  /// Null unless the node changes a variable.
  const NodeDef* changed_by(const NodeDef& node) const {
    const NodeDef* target =
        changes_a_variable(node.op) && !node.inputs.empty() ? (*this)(node.inputs[0]).first : nullptr;
    return target != nullptr && is_variable(target->op) ? target : nullptr;
  }

 private:
  std::unordered_map<std::string_view, const NodeDef*> by_name_;
};

/// What each output of a RestoreV2 is.
std::vector<BundleKey> keys_read_by(const NodeDef& restore, const SourceFinder& source_of) {
  const auto texts = [&](size_t input) {
    const NodeDef* list = input < restore.inputs.size() ? source_of(restore.inputs[input]).first : nullptr;
    return list != nullptr ? list->attribute("value").tensor_texts() : std::vector<std::string>();
  };
  const std::vector<std::string> names = texts(1);
  if (names.size() > kMostPorts) throw Unsupported("it has more than {} variables", kMostPorts);
  // A constant's list leaves out repeats of its last value.
  std::vector<std::string> parts = texts(2);
  parts.resize(names.size(), parts.empty() ? std::string() : std::string(parts.back()));
  std::vector<BundleKey> keys;
  for (size_t i = 0; i < names.size(); ++i) keys.push_back({names[i], parts[i]});
  return keys;
}

/// Walks the nodes in the order in which they run, and knows each variable's value at that moment.
class AssignmentFollower {
 public:
  explicit AssignmentFollower(const Library& library)
      : changing_functions_(functions_that_run(library, changes_a_variable)) {}

  void visit(NodeDef& node) {
    if (is_variable(node.op)) handles_[node.name] = &node;
    const NodeDef* first = node.inputs.empty() ? nullptr : variable_at(node.inputs[0]);
    // A variable of TensorFlow 1 is read through an Identity that shares its memory.
    const bool is_alias = node.op == "Identity" && first != nullptr &&
                          (first->op == "VarHandleOp" || (node.name.ends_with("/read") && node.controls.empty()));
    if (is_alias || node.is_inlined || node.op == "IdentityN" || node.op.ends_with("While")) {
      for (size_t port = 0; port < node.inputs.size(); ++port) {
        if (const NodeDef* variable = variable_at(node.inputs[port])) handles_[Edge{node.name, port}.name()] = variable;
      }
      if (is_alias || node.is_inlined) return;
    }

    const std::string_view arithmetic = first != nullptr ? arithmetic_of_assignment(node) : "";
    if (arithmetic.empty()) refuse_any_change(node);
    if (arithmetic == "Identity") node.inputs.erase(node.inputs.begin());
    for (Edge& input : node.inputs) input = value_of(input);
    if (arithmetic.empty()) return;
    node.op = arithmetic;
    latest_[first->name] = {node.name};
  }

  /// Notes a reading. Returns the tensor to read instead, if `edge` is a variable that has changed.
  Edge value_of(const Edge& edge) {
    const NodeDef* variable = variable_at(edge);
    if (variable == nullptr) return edge;
    if (const auto found = latest_.find(variable->name); found != latest_.end()) return found->second;
    read_unchanged_.insert(variable->name);
    return edge;
  }

  /// The last value of each variable that was read before it changed.
  std::map<std::string, Edge> carried() const {
    std::map<std::string, Edge> values = latest_;
    std::erase_if(values, [&](const auto& entry) { return !read_unchanged_.contains(entry.first); });
    return values;
  }

 private:
  const NodeDef* variable_at(const Edge& edge) const {
    const auto found = handles_.find(edge.name());
    return found == handles_.end() ? nullptr : found->second;
  }

  void refuse_any_change(const NodeDef& node) const {
    const auto is_changing = [&](const std::string& name) { return changing_functions_.contains(name); };
    if (!changes_a_variable(node.op) && std::ranges::none_of(functions_called_by(node), is_changing)) return;
    throw Unsupported(
        "node '{}' ({}) changes a part of a variable, trains one, or changes one inside a loop or a branch, and brink "
        "follows only whole assignments outside those\n  hint: choose a signature for inference with {}, or export one "
        "that takes and returns its state",
        node.name, node.op, Remedy::signature);
  }

  std::set<std::string, std::less<>> changing_functions_;
  /// The variable that each tensor stands for.
  std::unordered_map<std::string, const NodeDef*> handles_;
  std::map<std::string, Edge> latest_;
  std::set<std::string> read_unchanged_;
};

}  // namespace

std::vector<NodeDef> nodes_for(const GraphDef& graph, const std::vector<std::string>& roots) {
  std::vector<size_t> needed = running_order(graph.nodes, roots);
  std::ranges::sort(needed);
  std::vector<NodeDef> nodes;
  for (const size_t node : needed) nodes.push_back(graph.nodes[node]);
  inline_calls(nodes, graph.library);
  return nodes;
}

LoadedVariables loaded_variables(const MetaGraph& meta) {
  LoadedVariables loaded;
  const std::vector<NodeDef> nodes = nodes_for(meta.graph, {meta.restore_node});
  const SourceFinder source_of(nodes);
  std::map<const NodeDef*, std::vector<BundleKey>> keys;
  for (const NodeDef& node : nodes) {
    const NodeDef* variable = source_of.changed_by(node);
    if (variable == nullptr || arithmetic_of_assignment(node) != "Identity") continue;
    const auto [restore, port] = source_of(node.inputs[1]);
    if (restore == nullptr || restore->op != "RestoreV2") continue;
    if (!keys.contains(restore)) keys[restore] = keys_read_by(*restore, source_of);
    if (port < keys[restore].size()) loaded.restored[variable->name] = keys[restore][port];
  }

  const std::vector<NodeDef> later = nodes_for(meta.graph, meta.init_nodes);
  const SourceFinder in_later(later);
  std::set<const NodeDef*> changed;
  for (const NodeDef& node : later) {
    const NodeDef* variable = in_later.changed_by(node);
    if (variable == nullptr) continue;
    loaded.restored.erase(variable->name);
    loaded.constants.erase(variable->name);
    const bool is_first = changed.insert(variable).second;
    const NodeDef* value = arithmetic_of_assignment(node) == "Identity" ? in_later(node.inputs[1]).first : nullptr;
    if (is_first && value != nullptr && value->op == "Const")
      loaded.constants[variable->name] = value->attribute("value");
  }
  return loaded;
}

std::map<std::string, std::string> follow_assignments(GraphDef& graph, const std::vector<std::string>& roots) {
  AssignmentFollower follower(graph.library);
  for (const size_t node : running_order(graph.nodes, roots)) {
    follower.visit(graph.nodes[node]);
    if (std::ranges::find(roots, graph.nodes[node].name) != roots.end()) follower.value_of({graph.nodes[node].name});
  }
  const std::map<std::string, Edge> carried = follower.carried();
  std::map<std::string, std::string> assignments;
  for (const auto& [variable, value] : carried) {
    assignments[variable] = unused_name(graph.nodes, variable + "/assign");
    graph.nodes.push_back({assignments[variable], "AssignVariableOp", {Edge{variable}, value}});
  }
  return assignments;
}

}  // namespace brink::formats::tensorflow
