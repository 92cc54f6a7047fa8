#include <algorithm>
#include <utility>

#include "api/extensions/extensions_access.h"
#include "api/in_file.h"
#include "api/model_access.h"
#include "api/model_summary.h"
#include "api/placement/device_choice.h"
#include "brink/placement.h"
#include "compile/compile.h"
#include "compile/schedule.h"
#include "compile/simplify_for.h"
#include "execute/stages/stages.h"
#include "graph/copier.h"
#include "graph/operators/control_flow.h"
#include "ops/movement/reshape.h"
#include "ops/movement/transpose.h"
#include "transform/weights/narrow_weights.h"

namespace brink {
namespace {

using Status = NodePlacement::Status;

/// What a turn reads from outside itself, constants aside.
std::optional<int64_t> bytes_read_by(const Graph& graph, std::span<const size_t> turn) {
  std::map<ValueId, int64_t> bytes;
  for (const size_t index : turn) {
    for (const ValueId input : graph.nodes()[index].inputs) {
      if (!input || is_weight(graph, input)) continue;
      const auto writer = graph.value(input).producer;
      if (writer && std::binary_search(turn.begin(), turn.end(), *writer)) continue;
      if (!graph.shape(input).is_static()) return std::nullopt;
      bytes[input] = checked_multiply(graph.shape(input).element_count().value(),
                                      static_cast<int64_t>(size_of(graph.element(input))));
    }
  }
  int64_t total = 0;
  for (const auto& [value, size] : bytes) total = checked_add(total, size);
  return total;
}

/// Turns the sites of a prepared graph into what they mean for the source nodes.
class Survey {
 public:
  Survey(const Placement& placement, PlacementReport& report) : placement_(&placement), report_(&report) {
    for (NodePlacement& node : std::exchange(report.nodes, {})) {
      const bool is_new = entries_.emplace(std::pair(node.name, node.op), Entry{report.nodes.size()}).second;
      if (is_new) report.nodes.push_back(std::move(node));
    }
  }

  void add_model(const Graph& graph) {
    std::vector<Site> sites = choose_sites(graph, *placement_);
    const auto is_open = [](const Site& site) { return site.is_open && site.kind == Site::Kind::device; };
    report_->is_provisional = std::any_of(sites.begin(), sites.end(), is_open);

    std::vector<std::optional<size_t>> pieces(sites.size());
    const std::vector<ops::UnsupportedNode> refused = refused_nodes(graph, *placement_);
    if (refused.empty()) {
      for (const std::vector<size_t>& turn : schedule(graph, sites)) {
        if (std::ranges::all_of(turn, [&](size_t index) { return sites[index].kind == Site::Kind::sizes; })) continue;
        for (const size_t index : turn) pieces[index] = report_->pieces.size();
        report_->pieces.push_back({device_of(sites[turn.front()]), bytes_read_by(graph, turn)});
      }
    }
    for (size_t i = 0; i < sites.size(); ++i) add_node(graph.nodes()[i], sites[i], pieces[i]);
    for (const ops::UnsupportedNode& node : refused) add_refusal(node.origin, node.reason);
  }

 private:
  /// Of the nodes that one source node became, the one with the greatest weight speaks for it.
  struct Entry {
    size_t index = 0;
    size_t weight = 0;
  };

  std::string device_of(const Site& site) const {
    return site.kind == Site::Kind::host ? kHostName : placement_->targets[site.target].name;
  }

  /// Changes of layout count least, and a fallback counts for more than what went as it should.
  size_t weight_of(const Node& node, const Site& site) const {
    const size_t count = placement_->targets.size();
    if (site.kind == Site::Kind::refused) return 2 * count + 2;
    if (site.kind == Site::Kind::host) return 2 * count + 1;
    return 1 + site.target + (node.op.is<ops::Transpose>() || ops::only_reshapes(node.op) ? 0 : count);
  }

  void add_node(const Node& node, const Site& site, std::optional<size_t> piece) {
    if (site.kind == Site::Kind::folded || site.kind == Site::Kind::sizes) return;
    for (const Origin& origin : node.origins) {
      const auto found = entries_.find({origin.name, origin.op});
      if (found == entries_.end() || found->second.weight >= weight_of(node, site)) continue;
      found->second.weight = weight_of(node, site);
      NodePlacement& placed = report_->nodes[found->second.index];
      placed = site.kind == Site::Kind::refused
                   ? NodePlacement{placed.name, placed.op, Status::unknown}
                   : NodePlacement{placed.name, placed.op, Status::placed, device_of(site), piece, site.reason};
      if (site.kind == Site::Kind::refused && origin != node.origins.front()) {
        placed.status = Status::unsupported;
        placed.reason = format("it is merged with {}: {}", describe(node), site.reason);
      }
    }
    for (const Graph* body : ops::bodies_of(node.op)) {
      const std::vector<Site> sites = choose_sites(*body, *placement_);
      for (size_t i = 0; i < sites.size(); ++i) add_node(body->nodes()[i], sites[i], piece);
    }
  }

  void add_refusal(const Origin& origin, const std::string& reason) {
    const auto found = entries_.find({origin.name, origin.op});
    NodePlacement& node = found != entries_.end() ? report_->nodes[found->second.index] : report_->nodes.emplace_back();
    node = {.name = origin.name, .op = origin.op, .status = Status::unsupported, .reason = reason};
  }

  const Placement* placement_;
  PlacementReport* report_;
  /// By name and operator, since a model may give one name to several nodes.
  std::map<std::pair<std::string, std::string>, Entry> entries_;
};

/// A device may judge a node only by its real sizes, and any will do for most verdicts. Nothing if no input is open, or
/// if the model does not take these.
std::optional<Graph> with_trial_sizes(const Graph& graph, const Placement& placement) {
  constexpr int64_t kTrialSize = 256;  // Every stride of a network divides it.
  std::vector<Fact> facts;
  bool is_open = false;
  for (const Port& port : graph.inputs()) {
    TensorType& type = facts.emplace_back(Fact{graph.fact(port.value).type}).type;
    if (!type.shape.is_ranked()) return std::nullopt;
    is_open = is_open || !type.shape.is_static();
    Ints sizes;
    for (const Dim& dim : type.shape.dims()) {
      sizes.push_back(dim.known().value_or(sizes.empty() && type.shape.rank() > 1 ? 1 : kTrialSize));
    }
    type.shape = sizes;
  }
  if (!is_open || !refused_nodes(graph, placement).empty()) return std::nullopt;
  try {
    return simplify_for(specialized(graph, facts), placement);
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::internal) throw;
    return std::nullopt;
  }
}

void survey_plan(const Graph& prepared, const Placement& placement, PlacementReport& report) {
  const auto trial = report.device == kHostName ? std::nullopt : with_trial_sizes(prepared, placement);
  Survey(placement, report).add_model(trial ? *trial : prepared);
  if (!trial) return;
  report.is_provisional = true;
  for (PlacementPiece& piece : report.pieces) piece.input_bytes.reset();
}

/// REFERENCE evaluates every node in turn, control flow and all.
void survey_reference(const Graph& graph, const Placement& placement, PlacementReport& report) {
  Survey(placement, report).add_model(graph);
  report.is_provisional = false;
  if (!report.pieces.empty()) report.pieces = {{report.device}};
  for (NodePlacement& node : report.nodes) {
    if (node.status != Status::placed) continue;
    node = {node.name, node.op, node.status, report.device, node.piece ? std::optional<size_t>(0) : std::nullopt};
  }
}

}  // namespace

std::string to_string(NodePlacement::Status status) {
  constexpr std::array kWords{"placed", "folded", "unsupported", "unknown"};
  return kWords.at(static_cast<size_t>(status));
}

PlacementReport query_placement(const Model& model, std::string_view device, const CompileOptions& options) {
  const DeviceChoice choice(device, options);
  std::vector<std::string> unused;
  const Model extended = ExtensionsAccess::for_devices(model, choice, unused);
  return in_file(ModelAccess::path(model), [&] {
    const Graph& graph = ModelAccess::graph(extended);
    PlacementReport report{choice.name()};
    for (const auto& [name, op] : source_nodes_of(graph)) report.nodes.push_back({name, op, Status::folded});
    const DeviceSet set = choice.open(graph, true);
    if (choice.is_reference()) {
      survey_reference(graph, set.placement, report);
    } else {
      survey_plan(prepared_for(graph, set.placement), set.placement, report);
    }
    report.notices = set.notices();
    report.notices.insert(report.notices.end(), unused.begin(), unused.end());
    return report;
  });
}

std::vector<UnsupportedOperation> Model::unsupported(std::string_view device) const {
  std::vector<UnsupportedOperation> operations;
  for (const NodePlacement& node : query_placement(*this, device).nodes) {
    if (node.status == Status::unsupported) operations.push_back({node.name, node.op, node.reason});
  }
  return operations;
}

}  // namespace brink
