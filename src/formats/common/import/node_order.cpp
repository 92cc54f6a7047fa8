#include "formats/common/import/node_order.h"

#include <algorithm>

#include "base/errors.h"

namespace brink::formats {
namespace {

/// The node that must run before `place` is read, if any.
std::optional<size_t> dependency(const ImportContext& context, const Place& place, bool through_cuts) {
  if (place.tensor.empty() || (!through_cuts && context.boundary.supplies(place))) return std::nullopt;
  const Definition* definition = context.index.find(place.tensor);
  if (definition != nullptr) {
    return definition->kind == Definition::Kind::node ? std::optional(definition->index) : std::nullopt;
  }
  if (!place.reading) throw InvalidModel("nothing in the model computes the output '{}'", place.tensor);
  throw InvalidModel("{} reads '{}', which nothing in the model defines",
                     describe(context.index.origin(place.reading->first)), place.tensor);
}

/// Walks depth first from each of `roots`, and lists every node after the ones that it reads.
std::vector<size_t> in_dependency_order(const ImportContext& context, const std::vector<size_t>& roots,
                                        bool through_cuts) {
  enum class Mark : std::uint8_t { unseen, open, done };
  std::vector<Mark> marks(context.source.nodes.size(), Mark::unseen);
  std::vector<size_t> order;
  std::vector<std::pair<size_t, size_t>> path;
  const auto enter = [&](size_t node) {
    if (marks[node] == Mark::open)
      throw InvalidModel("{} depends on its own result", describe(context.index.origin(node)));
    if (marks[node] == Mark::done) return;
    marks[node] = Mark::open;
    path.emplace_back(node, 0);
  };
  for (const size_t root : roots) {
    enter(root);
    while (!path.empty()) {
      const size_t node = path.back().first;
      const size_t port = path.back().second++;
      if (port == context.source.nodes[node].inputs.size()) {
        marks[node] = Mark::done;
        order.push_back(node);
        path.pop_back();
      } else if (const auto next = dependency(context, context.index.reading(node, port), through_cuts)) {
        enter(*next);
      }
    }
  }
  return order;
}

std::vector<size_t> schedule(const ImportContext& context, bool through_cuts) {
  std::vector<size_t> roots = context.source.effects;
  for (const auto& [name, tensor] : context.boundary.outputs()) {
    if (const auto node = dependency(context, {tensor}, through_cuts)) roots.push_back(*node);
  }
  // Walking again from every needed node keeps the file's own order wherever that is a valid one.
  std::vector<size_t> needed = in_dependency_order(context, roots, through_cuts);
  std::sort(needed.begin(), needed.end());
  return in_dependency_order(context, needed, through_cuts);
}

}  // namespace

NodeOrder order_nodes(const ImportContext& context) {
  const std::vector<size_t> needed = schedule(context, false);
  NodeOrder order{needed, needed, std::vector<bool>(context.source.nodes.size())};
  for (const size_t node : needed) order.is_needed[node] = true;
  if (!context.boundary.is_cut()) return order;
  try {
    order.nodes = schedule(context, true);
  } catch (const Error&) {
    // What lies before a cut is imported only to learn the cut's type, so it is allowed to be broken.
  }
  return order;
}

}  // namespace brink::formats
