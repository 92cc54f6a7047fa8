#include "compile/sites.h"

#include <algorithm>

#include "base/errors.h"
#include "execute/stages/stages.h"
#include "graph/operators/control_flow.h"
#include "graph/operators/custom.h"
#include "ops/elementwise/assertion.h"
#include "ops/movement/reshape.h"
#include "ops/movement/shape_of.h"
#include "ops/random/random.h"

namespace brink {
namespace {

class SiteChooser {
 public:
  SiteChooser(const Graph& graph, const Placement& placement, const SizeFlow& flow)
      : graph_(&graph), placement_(&placement), flow_(&flow) {}

  std::vector<Site> choose() {
    for (const Node& node : graph_->nodes()) {
      Site site = has_known_results(*graph_, node)           ? Site{Site::Kind::folded}
                  : flow_->is_size_arithmetic(sites_.size()) ? Site{Site::Kind::sizes}
                                                             : site_of(node);
      site.is_open = site.kind == Site::Kind::sizes || !are_static(*graph_, node.inputs) ||
                     !are_static(*graph_, node.outputs) || flow_->reads(node, Basis::sizes);
      for (size_t i = 0; site.kind != Site::Kind::host && i < node.inputs.size(); ++i) {
        const auto producer = flow_->waits_for(node, i) ? graph_->value(node.inputs[i]).producer : std::nullopt;
        if (producer) site.waits_for.push_back(*producer);
      }
      sites_.push_back(std::move(site));
    }
    if (placement_->targets.size() > 1) gather_strays();
    return std::move(sites_);
  }

 private:
  /// Whether the device could not be told the sizes of the node's results before it runs the node.
  bool has_data_dependent_size(const Node& node, const Device& device) const {
    if (are_static(*graph_, node.outputs)) return false;
    if (node.op.has_data_dependent_size()) return true;
    if (flow_->waits(node)) return !device.runs_programs();
    // Nothing tells whether the user's inference will answer once it has the sizes.
    if (node.op.is<ops::Custom>() && device.is_host()) return true;
    return are_static(*graph_, node.inputs) && !flow_->reads(node, Basis::sizes);
  }

  /// Devices that run programs need no kernel for a node whose sizes depend on the data.
  bool is_left_to_host(const Node& node) const {
    return !are_static(*graph_, node.outputs) && (node.op.has_data_dependent_size() || flow_->waits(node)) &&
           std::ranges::any_of(placement_->targets,
                               [](const Target& target) { return target.device->runs_programs(); });
  }

  std::optional<std::string> objection(size_t target, const Node& node) const {
    const Device& device = *placement_->targets[target].device;
    // What follows from sizes will be a constant by the time that the device has to run the node.
    return flow_->reads(node, Basis::sizes) ? device.early_objection(*graph_, node)
                                            : objection_of(device, *graph_, node);
  }

  Site site_of(const Node& node) const {
    if (const auto* opaque = node.op.as<ops::Opaque>()) return {Site::Kind::refused, 0, opaque->reason};
    if (!ops::bodies_of(node.op).empty()) return {Site::Kind::host, 0, "control flow runs on the host"};
    if (ops::random_source(node.op) != nullptr) return {Site::Kind::host, 0, "random numbers are drawn on the host"};
    if (node.op.is<ops::Assertion>()) {
      // Binding checks one on sizes, and it costs nothing afterwards.
      const bool is_bound = flow_->basis(node.inputs[1]) == Basis::sizes && placement_->targets[0].device->is_host();
      return is_bound ? Site{} : Site{Site::Kind::host, 0, "assertions run on the host"};
    }
    const auto pinned = pinned_target(node, *placement_);
    Site site = pinned ? pinned_site(node, *pinned) : first_site(node);
    if (const auto* custom = node.op.as<ops::Custom>();
        site.kind == Site::Kind::refused && !pinned && custom != nullptr && custom->host) {
      return {Site::Kind::host, 0, "its kernel is for the host"};
    }
    const bool is_for_host = site.kind == Site::Kind::refused
                                 ? is_left_to_host(node)
                                 : has_data_dependent_size(node, *placement_->targets[site.target].device);
    if (!is_for_host) return site;
    return {Site::Kind::host, 0, "the size of its result depends on the data, so it runs on the host"};
  }

  Site pinned_site(const Node& node, size_t target) const {
    const auto reason = objection(target, node);
    if (!reason) return {Site::Kind::device, target, "the affinity puts it there"};
    return {Site::Kind::refused, 0,
            format("the affinity puts it on {}: {}", placement_->targets[target].name, *reason)};
  }

  Site first_site(const Node& node) const {
    const std::vector<Target>& targets = placement_->targets;
    std::vector<std::string> reasons;
    for (size_t target = 0; target < targets.size(); ++target) {
      const auto reason = objection(target, node);
      if (!reason) return {Site::Kind::device, target, join(reasons, "; ")};
      reasons.push_back(targets.size() == 1 ? *reason : format("{}: {}", targets[target].name, *reason));
    }
    return {Site::Kind::refused, 0, join(reasons, "; ")};
  }

  /// The target of all these nodes, if they have one and the same.
  std::optional<size_t> common_target(std::span<const size_t> nodes) const {
    const auto is_like_first = [&](size_t node) {
      return sites_[node].kind == Site::Kind::device && sites_[node].target == sites_[nodes[0]].target;
    };
    if (nodes.empty() || !std::all_of(nodes.begin(), nodes.end(), is_like_first)) return std::nullopt;
    return sites_[nodes[0]].target;
  }

  /// A tensor is measured where it lies, and sizes are worked out where they are needed.
  size_t target_of_size_arithmetic(const Node& node, std::vector<size_t> neighbours) const {
    const auto writer = node.op.is<ops::ShapeOf>() ? graph_->value(node.inputs[0]).producer : std::nullopt;
    if (writer && sites_[*writer].kind == Site::Kind::device) return sites_[*writer].target;
    std::erase_if(neighbours, [&](size_t reader) { return sites_[reader].kind == Site::Kind::host; });
    return neighbours.empty() ? placement_->targets.size() - 1 : sites_[neighbours.front()].target;
  }

  /// A node that does no work of its own is not worth two transfers, and a weight has to reach its kernel as a
  /// constant.
  void gather_strays() {
    const auto readers = readers_by_node(*graph_);
    for (size_t index = sites_.size(); index-- > 0;) {
      const Node& node = graph_->nodes()[index];
      Site& site = sites_[index];
      if (site.kind == Site::Kind::sizes) site.target = target_of_size_arithmetic(node, readers[index]);
      if (site.kind != Site::Kind::device || node.outputs.empty() || pinned_target(node, *placement_)) continue;
      const bool is_weight = flow_->basis(node.outputs[0]) == Basis::constants;
      if (!is_weight && !ops::only_reshapes(node.op)) continue;

      std::vector<size_t> neighbours = readers[index];
      if (const auto writer = is_weight ? std::nullopt : graph_->value(node.inputs[0]).producer) {
        neighbours.push_back(*writer);
      }
      const auto target = common_target(neighbours);
      if (!target || *target == site.target || objection(*target, node)) continue;
      site.target = *target;
      site.reason = is_weight ? "it only unpacks a weight, and stays with the node that reads it"
                              : "it only changes a shape, and stays with the nodes around it";
    }
  }

  const Graph* graph_;
  const Placement* placement_;
  const SizeFlow* flow_;
  std::vector<Site> sites_;
};

}  // namespace

std::optional<size_t> pinned_target(const Node& node, const Placement& placement) {
  if (!placement.affinity) return std::nullopt;
  for (const Origin& origin : node.origins) {
    const auto found = placement.affinity->find(origin.name);
    if (found != placement.affinity->end()) return found->second;
  }
  return std::nullopt;
}

std::optional<std::string> objection_of(const Device& device, const Graph& graph, const Node& node) {
  const bool is_static = are_static(graph, node.inputs) && are_static(graph, node.outputs);
  return is_static ? device.objection(graph, node) : device.early_objection(graph, node);
}

std::vector<Site> choose_sites(const Graph& graph, const Placement& placement) {
  return choose_sites(graph, placement, SizeFlow(graph, {}, placement.computes_masks()));
}

std::vector<Site> choose_sites(const Graph& graph, const Placement& placement, const SizeFlow& flow) {
  return SiteChooser(graph, placement, flow).choose();
}

void refuse_on(const Placement& placement, std::span<const ops::UnsupportedNode> nodes) {
  try {
    ops::refuse(nodes);
  } catch (const Error& error) {
    std::vector<std::string> names;
    for (const Target& target : placement.targets) {
      if (target.name == kHostName) throw;
      names.push_back(target.name);
    }
    throw Unsupported("{}\n  hint: {} runs on the processor what the device cannot", error,
                      Remedy{Remedy::device, {format("HETERO:{},CPU", join(names, ","))}});
  }
}

void require_sites(const Graph& graph, const Placement& placement, std::span<const Site> sites) {
  std::vector<ops::UnsupportedNode> refused;
  for (size_t i = 0; i < sites.size(); ++i) {
    if (sites[i].kind == Site::Kind::refused) refused.push_back({main_origin(graph.nodes()[i]), sites[i].reason});
  }
  refuse_on(placement, refused);
}

Origin main_origin(const Node& node) {
  return node.origins.empty() ? Origin{"", std::string(node.op.name())} : node.origins.front();
}

std::vector<std::vector<size_t>> readers_by_node(const Graph& graph) {
  std::vector<std::vector<size_t>> readers(graph.nodes().size());
  for (size_t index = 0; index < readers.size(); ++index) {
    for (const ValueId input : graph.nodes()[index].inputs) {
      if (const auto writer = input ? graph.value(input).producer : std::nullopt) readers[*writer].push_back(index);
    }
  }
  return readers;
}

}  // namespace brink
