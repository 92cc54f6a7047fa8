#include "plan/sites.h"

#include <algorithm>

#include "graph/operators/control_flow.h"
#include "graph/operators/custom.h"
#include "ops/elementwise/assertion.h"
#include "ops/indexing/non_zero.h"
#include "ops/indexing/unique.h"
#include "ops/movement/reshape.h"
#include "ops/movement/shape_of.h"
#include "ops/vision/non_max_suppression.h"
#include "plan/stages.h"

namespace brink {
namespace {

/// What a value is computed from, at most.
enum class Basis : std::uint8_t { constants, sizes, data };

class SiteChooser {
 public:
  SiteChooser(const Graph& graph, const Placement& placement)
      : graph_(&graph), placement_(&placement), bases_(graph.value_count()), deferred_(graph.value_count()) {
    for (const Port& port : graph.inputs()) bases_[port.value.index] = Basis::data;
    for (const State& state : graph.states()) bases_[state.read.index] = Basis::data;
  }

  std::vector<Site> choose() {
    for (const Node& node : graph_->nodes()) {
      const Basis basis = basis_of(node);
      const bool is_folded = basis == Basis::sizes || has_known_results(node);
      Site& site = sites_.emplace_back(is_folded ? Site{Site::Kind::folded} : site_of(node));
      site.is_deferred = basis == Basis::sizes || !are_static(*graph_, node.inputs) ||
                         any_input(node, [&](size_t value) { return deferred_[value]; });
      for (const ValueId output : node.outputs) {
        bases_[output.index] = basis;
        deferred_[output.index] = site.is_deferred;
      }
    }
    if (placement_->targets.size() > 1) gather_strays();
    return std::move(sites_);
  }

 private:
  static bool any_input(const Node& node, const std::function<bool(size_t)>& test) {
    return std::any_of(node.inputs.begin(), node.inputs.end(), [&](ValueId id) { return id && test(id.index); });
  }
  bool reads(const Node& node, Basis basis) const {
    return any_input(node, [&](size_t value) { return bases_[value] == basis; });
  }

  bool has_known_results(const Node& node) const {
    return !node.outputs.empty() && graph_->facts(node.outputs).all_constant();
  }

  Basis basis_of(const Node& node) const {
    if (has_known_results(node)) return Basis::constants;
    if (node.op.is<ops::ShapeOf>() && !are_static(*graph_, node.inputs)) return Basis::sizes;
    if (reads(node, Basis::data)) return Basis::data;
    return !reads(node, Basis::sizes) ? Basis::constants : node.op.is_foldable() ? Basis::sizes : Basis::data;
  }

  bool has_data_dependent_size(const Node& node) const {
    if (are_static(*graph_, node.outputs)) return false;
    return (are_static(*graph_, node.inputs) && !reads(node, Basis::sizes)) || node.op.is<ops::NonZero>() ||
           node.op.is<ops::NonMaxSuppression>() || node.op.is<ops::Unique>();
  }

  std::optional<std::string> objection(size_t target, const Node& node) const {
    const Device& device = *placement_->targets[target].device;
    // What follows from sizes will be a constant by the time that the device has to run the node.
    return reads(node, Basis::sizes) ? device.early_objection(*graph_, node) : objection_of(device, *graph_, node);
  }

  Site site_of(const Node& node) const {
    if (const auto* opaque = node.op.as<ops::Opaque>()) return {Site::Kind::refused, 0, opaque->reason};
    if (!ops::bodies_of(node.op).empty()) return {Site::Kind::host, 0, "control flow runs on the host"};
    if (node.op.is<ops::Assertion>()) return {Site::Kind::host, 0, "assertions run on the host"};
    const auto pinned = pinned_target(node, *placement_);
    Site site = pinned ? pinned_site(node, *pinned) : first_site(node);
    if (const auto* custom = node.op.as<ops::Custom>();
        site.kind == Site::Kind::refused && !pinned && custom != nullptr && custom->host) {
      return {Site::Kind::host, 0, "its kernel is for the host"};
    }
    if (site.kind == Site::Kind::refused || !has_data_dependent_size(node)) return site;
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

  /// A node that does no work of its own is not worth two transfers, and a weight has to reach its kernel as a
  /// constant.
  void gather_strays() {
    const auto readers = readers_by_node(*graph_);
    for (size_t index = sites_.size(); index-- > 0;) {
      const Node& node = graph_->nodes()[index];
      Site& site = sites_[index];
      if (site.kind != Site::Kind::device || node.outputs.empty() || pinned_target(node, *placement_)) continue;
      const bool is_weight = bases_[node.outputs[0].index] == Basis::constants;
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
  // By value index.
  std::vector<Basis> bases_;
  std::vector<bool> deferred_;

  std::vector<Site> sites_;
};

}  // namespace

bool are_static(const Graph& graph, const ValueIds& values) {
  return std::all_of(values.begin(), values.end(), [&](ValueId id) { return !id || graph.shape(id).is_static(); });
}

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
  return SiteChooser(graph, placement).choose();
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
    throw Unsupported("{}\n  hint: -d HETERO:{},CPU runs on the processor what the device cannot", error.what(),
                      join(names, ","));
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
