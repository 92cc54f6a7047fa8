#include "offload/session.h"

#include "base/errors.h"
#include "graph/copier.h"
#include "graph/operators/opaque.h"
#include "offload/kernel.h"

namespace brink::offload {

Graph Session::read(const std::function<Graph()>& read_once) {
  if (!(options_.timeout_seconds > 0)) {
    throw InvalidArgument("the offload timeout must be above 0 seconds, not {}", options_.timeout_seconds);
  }
  while (true) {
    has_grown_ = false;
    Graph graph = read_once();
    // Pieces take copies of the nodes that make their constants.
    if (!cuts_.empty()) graph = without_dead_code(std::move(graph));
    if (selection_.has_auto()) force_unsupported(graph);
    if (has_grown_) continue;
    // The patterns that made a converted model's pieces are the natural way to allow them, and match nothing now.
    if (!has_stored_pieces_) selection_.require_all_used();
    return graph;
  }
}

void Session::force_unsupported(const Graph& graph) {
  const std::vector<ops::UnsupportedNode> unsupported = ops::unsupported_nodes(graph);
  for (const ops::UnsupportedNode& node : unsupported) {
    force(node.origin);
    // The nodes of an ONNX function have the names of its callers in front only once they are imported.
    const std::string& name = node.origin.name;
    for (size_t slash = name.find('/'); slash != std::string::npos; slash = name.find('/', slash + 1)) {
      forced_in_bodies_.emplace(name.substr(slash + 1), node.origin.op);
    }
  }
  if (!unsupported.empty() || has_grown_) return;
  // What a blocked node waited for was dead code, so it failed by itself.
  for (const Node& node : graph.nodes()) {
    if (node.op.is<ops::Opaque>() && !node.origins.empty()) return force(node.origins.front());
  }
}

bool Session::is_forced(const Origin& node, bool is_in_body) const {
  const Key key{node.name, node.op};
  return forced_.contains(key) || (is_in_body && forced_in_bodies_.contains(key));
}

void Session::force(const Origin& node) { has_grown_ = forced_.emplace(node.name, node.op).second || has_grown_; }

const std::shared_ptr<FrameworkProcess>& Session::process_of(const Framework& framework) {
  std::shared_ptr<FrameworkProcess>& process = processes_[&framework];
  if (!process) process = std::make_shared<FrameworkProcess>(framework, options_);
  return process;
}

Session::Made Session::make(const Framework& framework, const Excerpt& excerpt, std::span<const TensorType> inputs,
                            const Origins& nodes) {
  formats::OffloadNode piece{.framework = &framework, .nodes = nodes};
  for (const TensorType& input : inputs) piece.input_types.push_back(input.element);
  Key key{excerpt.description, format("{}", piece.input_types)};
  auto found = cuts_.find(key);
  if (found == cuts_.end()) {
    CutModel cut = process_of(framework)->cut(excerpt, inputs);
    piece.model = Tensor::copy_of(ElementType::u8, {std::ssize(cut.bytes)}, std::as_bytes(std::span(cut.bytes)));
    Cut made{piece.model, std::move(cut.foreign_inputs), std::move(cut.foreign_outputs),
             make_kernel(piece, process_of(framework))};
    found = cuts_.emplace(std::move(key), std::move(made)).first;
  }
  const Cut& cut = found->second;
  piece.model = cut.model;
  return {{.source = std::make_shared<const ops::SourceOperator>(formats::as_operator(piece)), .host = cut.kernel},
          cut.foreign_inputs,
          cut.foreign_outputs};
}

ops::Custom Session::revive(std::shared_ptr<const ops::SourceOperator> stored) {
  has_stored_pieces_ = true;
  const formats::OffloadNode piece = formats::as_offload_node(*stored);
  return {.source = std::move(stored), .host = make_kernel(piece, process_of(*piece.framework))};
}

}  // namespace brink::offload
