// The steps of an import, each in a file of this folder:
//   boundary       finds the inputs and outputs that the user named
//   node_order     walks back from those outputs, and sorts the nodes that it meets
//   node_importer  translates each of them; custom_node takes those for which the user has code
//   prune          drops what lay before the cuts, which was imported only to learn their types
#include "formats/common/import/import.h"

#include "base/errors.h"
#include "base/limits.h"
#include "formats/common/import/node_importer.h"
#include "formats/common/import/prune.h"
#include "formats/common/offload/cutter.h"
#include "formats/common/offload/pieces.h"
#include "graph/operators/custom.h"

namespace brink::formats {

ValueIds Translator::emit_custom(size_t, Builder& builder, const ops::Custom& op, const ValueIds& inputs) {
  return builder.emit_all(op, inputs);
}

std::unique_ptr<Cutter> Translator::cutter() { return nullptr; }

Graph import_graph(const SourceGraph& source, Translator& translator, const ReadOptions& options) {
  if (source.nodes.size() > limits::kNodes) {
    throw Unsupported("the model is past the limit of {} nodes", limits::kNodes);
  }
  const SourceIndex index(source);
  Boundary boundary(source, index, options);
  Graph graph;
  Builder builder(graph);
  const ImportContext context{source, index, boundary, translator, options, builder};
  const NodeOrder order = order_nodes(context);
  graph.info.name = source.name;
  for (const size_t node : order.needed) graph.info.source_nodes.push_back(index.origin(node));

  NodeImporter importer(context, order);
  if (const std::unique_ptr<Cutter> cutter = options.offloader != nullptr ? translator.cutter() : nullptr) {
    import_with_pieces(context, order, importer, *cutter);
  } else {
    for (const size_t node : order.nodes) importer.import_node(node);
  }

  for (const auto& [name, tensor] : boundary.outputs()) {
    const ValueId value = importer.read({tensor});
    if (!value) throw InvalidModel("the output '{}' is on a branch that never runs", name);
    graph.add_output(name, value);
  }
  return boundary.is_cut() ? pruned(graph, boundary) : std::move(graph);
}

}  // namespace brink::formats
