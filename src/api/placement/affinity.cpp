#include "api/placement/affinity.h"

#include <algorithm>
#include <set>

#include "api/model_summary.h"
#include "base/errors.h"
#include "base/wildcard.h"
#include "compile/sites.h"
#include "graph/operators/control_flow.h"

namespace brink {
namespace {

size_t target_named(const std::string& device, const std::string& node, std::span<const Target> targets) {
  std::vector<std::string> names;
  for (const Target& target : targets) {
    if (lower_case(target.name) == lower_case(trim(device))) return names.size();
    names.push_back(target.name);
  }
  throw InvalidArgument(
      "the affinity puts '{}' on '{}', which is not among the devices chosen: {}\n"
      "  hint: list every device that it names, as in HETERO:{},{}",
      node, device, join(names, ", "), join(names, ","), trim(device));
}

[[noreturn]] void refuse_unknown_node(const std::string& name, const Graph& graph, const std::set<std::string>& nodes) {
  const auto tensor = find_value(graph, name);
  const Node* producer = tensor ? graph.producer(*tensor) : nullptr;
  const auto nearest = nearest_names(name, std::vector<std::string>(nodes.begin(), nodes.end()));
  const Hint hint = producer != nullptr ? Hint("that is a tensor, which comes from {}", describe(*producer))
                    : nearest.empty()   ? Hint("{} lists the nodes", Remedy::list_placement)
                                        : Hint("the nearest are {}", quoted_list(nearest));
  throw InvalidArgument("the affinity names '{}', but the model has no such node\n  hint: {}", name, hint);
}

/// The nodes in the body of a branch or loop follow it, unless they are named themselves.
void pass_into_bodies(const Graph& graph, std::map<std::string, size_t>& pins) {
  for (const Node& node : graph.nodes()) {
    for (const Graph* body : ops::bodies_of(node.op)) {
      if (const auto pin = pins.find(main_origin(node).name); pin != pins.end()) {
        for (const Origin& inner : body->info.source_nodes) pins.emplace(inner.name, pin->second);
      }
      pass_into_bodies(*body, pins);
    }
  }
}

}  // namespace

std::map<std::string, size_t> resolve_affinity(const std::map<std::string, std::string>& affinity, const Graph& graph,
                                               std::span<const Target> targets) {
  std::set<std::string> nodes;
  for (const Origin& origin : source_nodes_of(graph)) nodes.insert(origin.name);

  std::map<std::string, size_t> pins;
  std::vector<std::pair<std::string, size_t>> patterns;
  for (const auto& [name, device] : affinity) {
    const size_t target = target_named(device, name, targets);
    if (nodes.contains(name)) {
      pins.emplace(name, target);
    } else {
      patterns.emplace_back(name, target);
    }
  }
  pass_into_bodies(graph, pins);

  std::stable_sort(patterns.begin(), patterns.end(),
                   [](const auto& a, const auto& b) { return a.first.size() > b.first.size(); });
  for (const auto& [pattern, target] : patterns) {
    bool is_used = false;
    for (const std::string& node : nodes) {
      if (!matches_wildcard(pattern, node)) continue;
      pins.emplace(node, target);
      is_used = true;
    }
    if (!is_used) refuse_unknown_node(pattern, graph, nodes);
    pass_into_bodies(graph, pins);
  }
  return pins;
}

}  // namespace brink
