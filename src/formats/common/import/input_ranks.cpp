#include "formats/common/import/input_ranks.h"

#include "base/errors.h"
#include "graph/copier.h"

namespace brink::formats {
namespace {

/// Each trial infers the whole graph again, so a graph with very many such inputs is left as it is.
constexpr size_t kMostUnrankedInputs = 16;
/// Leaves room below the limit on ranks for the axes that nodes add.
constexpr size_t kHighestTriedRank = 8;

std::vector<Fact> input_facts(const Graph& graph, const std::map<std::string, Shape>& shapes) {
  std::vector<Fact> facts;
  for (const Port& port : graph.inputs()) {
    facts.push_back({graph.fact(port.value).type});
    if (const auto found = shapes.find(port.name); found != shapes.end()) facts.back().type.shape = found->second;
  }
  return facts;
}

bool is_ruled_out(const Graph& graph, const std::vector<Fact>& inputs) {
  try {
    specialized(graph, inputs);
    return false;
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::internal) throw;
    return error.kind() == Error::Kind::invalid_model;
  }
}

std::optional<size_t> only_rank(const Graph& graph, std::vector<Fact> inputs, size_t input) {
  std::optional<size_t> found;
  for (size_t rank = 0; rank <= kHighestTriedRank; ++rank) {
    inputs[input].type.shape = Shape::unknown(rank);
    if (is_ruled_out(graph, inputs)) continue;
    if (found) return std::nullopt;
    found = rank;
  }
  return found;
}

}  // namespace

std::map<std::string, Shape> settled_input_shapes(const Graph& graph) {
  std::vector<Fact> inputs = input_facts(graph, {});
  std::vector<size_t> open;
  for (size_t input = 0; input < inputs.size(); ++input) {
    if (!inputs[input].type.shape.is_ranked()) open.push_back(input);
  }
  std::map<std::string, Shape> shapes;
  const auto settles = [&](size_t input) {
    const auto rank = only_rank(graph, inputs, input);
    if (rank) shapes[graph.inputs()[input].name] = inputs[input].type.shape = Shape::unknown(*rank);
    return rank.has_value();
  };
  // One input's rank may settle another's.
  for (bool goes_on = open.size() <= kMostUnrankedInputs; goes_on;) goes_on = std::erase_if(open, settles) > 0;
  return shapes;
}

Graph import_with_settled_ranks(const ReadOptions& options, const std::function<Graph(const InputShapes&)>& import) {
  Graph first = import({});
  if (options.offloader != nullptr) return first;
  const InputShapes shapes = settled_input_shapes(first);
  if (shapes.empty()) return first;
  first = {};
  return import(shapes);
}

Graph with_input_ranks(Graph graph) {
  const auto shapes = settled_input_shapes(graph);
  return shapes.empty() ? std::move(graph) : specialized(graph, input_facts(graph, shapes));
}

}  // namespace brink::formats
