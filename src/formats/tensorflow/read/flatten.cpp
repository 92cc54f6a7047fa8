// TensorFlow 1 spells each variable of a loop as a cycle: Enter -> Merge -> Switch -> body -> NextIteration -> Merge,
// with an Exit on the Switch. The Enters name their loop, and from them the Merges, Switches and Exits are found in
// that order. The condition is then all that the LoopCond reads, and the body all that the NextIterations read, as far
// back as the loop's own variables.
#include "formats/tensorflow/read/flatten.h"

#include <algorithm>

#include "base/errors.h"
#include "base/limits.h"

namespace brink::formats::tensorflow {
namespace {

const FunctionDef* called_function(const NodeDef& node, const Library& library) {
  if (node.is_inlined) return nullptr;
  if (node.op == "PartitionedCall" || node.op == "StatefulPartitionedCall") {
    const std::vector<std::string> names = node.attribute("f").functions();
    return &function_named(library, names.empty() ? "" : names[0]);
  }
  const auto found = library.find(node.op);
  return found == library.end() ? nullptr : &found->second;
}

bool takes_a_variable(const NodeDef& node) {
  const auto lists_one = [&](std::string_view key) {
    return std::ranges::count(node.attribute(key).types(), DataType::resource) > 0;
  };
  return node.op.ends_with("VariableOp") || node.op.starts_with("Resource") || lists_one("Tin") ||
         (node.op.ends_with("While") && lists_one("T"));
}

/// Points the reads of `nodes` and `results` that `replacements` lists elsewhere.
void redirect(FunctionDef& function, const std::unordered_map<std::string, Edge>& replacements) {
  const auto follow = [&](Edge& edge) {
    if (const auto found = replacements.find(edge.node); found != replacements.end()) edge = found->second;
  };
  for (NodeDef& node : function.nodes) {
    std::for_each(node.inputs.begin(), node.inputs.end(), follow);
    std::erase_if(node.controls, [&](const std::string& name) { return replacements.contains(name); });
  }
  std::for_each(function.results.begin(), function.results.end(), follow);
}

/// One loop. Each Enter brings in a variable, which is an argument of both functions under the Enter's name.
struct LoopFrame {
  std::vector<std::string> variables;
  std::vector<Edge> initial;
  std::vector<Edge> next;
  /// What the Enters wait for.
  std::vector<std::string> controls;
  /// The variable that each Enter, Merge and Switch of the loop stands for.
  std::unordered_map<std::string, Edge> readers;
  NodeDef* loop = nullptr;
  Edge goes_on;
};

class LoopGatherer {
 public:
  explicit LoopGatherer(std::vector<NodeDef>& nodes) {
    for (NodeDef& node : nodes) by_name_[node.name] = &node;
    for (const std::string_view op : {"Enter", "Merge", "Switch", "Exit"}) {
      for (NodeDef& node : nodes) {
        if (node.op == op && !node.inputs.empty()) place(node);
      }
    }
  }

  void gather(std::deque<FunctionDef>& storage) {
    // All loops become single nodes first, so that the walk through an outer one steps over the inner ones.
    std::vector<std::pair<const LoopFrame*, size_t>> functions;
    for (auto& [name, frame] : frames_) {
      if (frame.loop == nullptr) continue;
      functions.emplace_back(&frame, storage.size());
      frame.loop->inputs = frame.initial;
      frame.loop->controls = frame.controls;
      frame.loop->loop_condition = &storage.emplace_back();
      frame.loop->loop_body = &storage.emplace_back();
    }
    for (const auto& [frame, index] : functions) {
      storage[index] = function_for(*frame, {frame->goes_on});
      storage[index + 1] = function_for(*frame, frame->next);
    }
  }

 private:
  struct Variable {
    LoopFrame* frame;
    size_t index;
  };

  NodeDef* source(const NodeDef& node, size_t input, std::string_view op) const {
    const auto found = input < node.inputs.size() ? by_name_.find(node.inputs[input].node) : by_name_.end();
    return found != by_name_.end() && found->second->op == op ? found->second : nullptr;
  }

  const Variable* variable_of(const NodeDef* node) const {
    const auto found = variables_.find(node);
    return found == variables_.end() ? nullptr : &found->second;
  }

  void join(const NodeDef& node, Variable variable) {
    variables_[&node] = variable;
    variable.frame->readers[node.name] = {variable.frame->variables[variable.index]};
  }

  void place(NodeDef& node) {
    if (node.op == "Enter") {
      const std::vector<std::string> names = node.attribute("frame_name").texts();
      LoopFrame& frame = frames_[names.empty() ? "" : names[0]];
      frame.variables.push_back(node.name);
      frame.initial.push_back(node.inputs[0]);
      frame.next.push_back({node.name});
      frame.controls.insert(frame.controls.end(), node.controls.begin(), node.controls.end());
      join(node, {&frame, frame.variables.size() - 1});
    } else if (node.op == "Merge") {
      for (const size_t side : {0, 1}) {
        const Variable* variable = variable_of(source(node, side, "Enter"));
        const NodeDef* next = source(node, 1 - side, "NextIteration");
        if (variable == nullptr || next == nullptr || next->inputs.empty()) continue;
        variable->frame->next[variable->index] = next->inputs[0];
        join(node, *variable);
      }
    } else if (node.op == "Switch") {
      const Variable* variable = variable_of(source(node, 0, "Merge"));
      NodeDef* loop = source(node, 1, "LoopCond");
      if (variable == nullptr || loop == nullptr || loop->inputs.empty()) return;
      variable->frame->loop = loop;
      variable->frame->goes_on = loop->inputs[0];
      join(node, *variable);
    } else if (const Variable* variable = variable_of(source(node, 0, "Switch"))) {
      node.inputs = {{variable->frame->loop->name, variable->index}};
    }
  }

  FunctionDef function_for(const LoopFrame& frame, const std::vector<Edge>& results) {
    FunctionDef function{frame.variables, {}, results};
    std::vector<std::string> pending;
    for (const Edge& result : results) pending.push_back(result.node);
    std::unordered_set<const NodeDef*> seen;
    while (!pending.empty()) {
      const auto found = frame.readers.contains(pending.back()) ? by_name_.end() : by_name_.find(pending.back());
      pending.pop_back();
      if (found == by_name_.end() || !seen.insert(found->second).second) continue;
      if (++copied_ > limits::kNodes) throw Unsupported("the loops are past the limit of {} nodes", limits::kNodes);
      const NodeDef& node = function.nodes.emplace_back(*found->second);
      for (const Edge& input : node.inputs) pending.push_back(input.node);
      pending.insert(pending.end(), node.controls.begin(), node.controls.end());
    }
    redirect(function, frame.readers);
    return function;
  }

  std::unordered_map<std::string, NodeDef*> by_name_;
  std::map<std::string, LoopFrame> frames_;
  std::unordered_map<const NodeDef*, Variable> variables_;
  size_t copied_ = 0;
};

}  // namespace

std::unordered_set<std::string_view> reached_from(std::vector<std::string_view> pending, const Successors& successors) {
  std::unordered_set<std::string_view> reached;
  while (!pending.empty()) {
    const std::string_view name = pending.back();
    pending.pop_back();
    if (!reached.insert(name).second) continue;
    for (auto [at, end] = successors.equal_range(name); at != end; ++at) pending.push_back(at->second);
  }
  return reached;
}

const FunctionDef& function_named(const Library& library, std::string_view name) {
  const auto found = library.find(name);
  if (found == library.end())
    throw InvalidModel("the function '{}' is called, but is not in the graph's library", name);
  return found->second;
}

std::vector<std::string> functions_called_by(const NodeDef& node) {
  std::vector<std::string> names{node.op};
  if (!node.op.ends_with("If") && !node.op.ends_with("Case") && !node.op.ends_with("While") &&
      !node.op.ends_with("Call")) {
    return names;
  }
  for (const std::string_view key : {"f", "then_branch", "else_branch", "branches", "cond", "body"}) {
    for (std::string& name : node.attribute(key).functions()) names.push_back(std::move(name));
  }
  return names;
}

std::set<std::string, std::less<>> functions_that_run(const Library& library, bool (*is_such)(std::string_view op)) {
  Successors callers;
  std::vector<std::string_view> direct;
  for (const auto& [name, function] : library) {
    for (const NodeDef& node : function.nodes) {
      if (is_such(node.op)) direct.push_back(name);
      for (const std::string& called : functions_called_by(node)) {
        if (const auto found = library.find(called); found != library.end()) callers.emplace(found->first, name);
      }
    }
  }
  std::set<std::string, std::less<>> names;
  for (const std::string_view name : reached_from(std::move(direct), callers)) names.emplace(name);
  return names;
}

std::string unused_name(const std::vector<NodeDef>& nodes, std::string name) {
  while (std::ranges::find(nodes, name, &NodeDef::name) != nodes.end()) name += '_';
  return name;
}

FunctionDef with_prefix(FunctionDef function, const std::string& prefix) {
  for (std::string& argument : function.arguments) argument.insert(0, prefix);
  for (Edge& result : function.results) result.node.insert(0, prefix);
  for (std::string& effect : function.effects) effect.insert(0, prefix);
  for (NodeDef& node : function.nodes) {
    node.name.insert(0, prefix);
    for (Edge& input : node.inputs) input.node.insert(0, prefix);
    for (std::string& control : node.controls) control.insert(0, prefix);
  }
  return function;
}

void inline_calls(std::vector<NodeDef>& nodes, const Library& library) {
  std::unordered_set<std::string> names;
  for (const NodeDef& node : nodes) names.insert(node.name);
  std::vector<size_t> depths(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    const FunctionDef* callee = called_function(nodes[i], library);
    if (callee == nullptr) continue;
    NodeDef& call = nodes[i];
    if (depths[i] >= limits::kSubgraphDepth || nodes.size() + callee->nodes.size() > limits::kNodes) {
      throw Unsupported("function calls are past the limits of {} deep and {} nodes", limits::kSubgraphDepth,
                        limits::kNodes);
    }
    if (call.inputs.size() != callee->arguments.size()) {
      throw InvalidModel("node '{}' gives {} arguments to a function that takes {}", call.name, call.inputs.size(),
                         callee->arguments.size());
    }
    std::string prefix = call.name + "/";
    const auto is_taken = [&](const NodeDef& node) { return names.contains(prefix + node.name); };
    while (std::any_of(callee->nodes.begin(), callee->nodes.end(), is_taken)) prefix += "call/";

    FunctionDef body = with_prefix(*callee, prefix);
    std::unordered_map<std::string, Edge> arguments;
    for (size_t k = 0; k < call.inputs.size(); ++k) arguments[body.arguments[k]] = call.inputs[k];
    redirect(body, arguments);
    call.inputs = body.results;
    call.is_inlined = true;
    // A node that reads nothing would not know which loop or branch it is in, and one that takes a variable would
    // not know which assignments come before it.
    const std::vector<std::string> controls = call.controls;
    call.controls.insert(call.controls.end(), body.effects.begin(), body.effects.end());
    for (NodeDef& node : body.nodes) {
      if (node.inputs.empty() || takes_a_variable(node))
        node.controls.insert(node.controls.end(), controls.begin(), controls.end());
      names.insert(node.name);
      nodes.push_back(std::move(node));
    }
    depths.resize(nodes.size(), depths[i] + 1);
  }
}

void gather_loops(std::vector<NodeDef>& nodes, std::deque<FunctionDef>& storage) {
  LoopGatherer(nodes).gather(storage);
}

}  // namespace brink::formats::tensorflow
