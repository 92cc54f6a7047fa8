// A hint is given only if following it helps. So each suggestion is carried out on the model and its options, as the
// user would, and the graph is walked again.
#include "transform/stream/hints.h"

#include <algorithm>

#include "graph/copier.h"
#include "graph/liveness.h"

namespace brink::stream {
namespace {

/// Each is a walk of the whole graph. The blockers after these get their hints once the first are out of the way.
constexpr int kMostHintTrials = 32;

/// As a reader cuts it: the inputs that these tensors do not need are gone too.
Graph ending_at(const Graph& graph, const std::vector<std::string>& names) {
  ValueIds results;
  for (const std::string& name : names) {
    const std::optional<ValueId> value = find_value(graph, name);
    if (!value) throw InvalidArgument("the model has no tensor '{}'", name);
    results.push_back(*value);
  }
  const std::vector<bool> is_live = live_values(graph, results);
  const auto needs = [&](ValueId value) -> bool { return is_live[value.index]; };
  Graph cut;
  Copier copier(graph, cut);
  for (const Port& port : graph.inputs()) {
    if (needs(port.value)) copier.bind(port.value, cut.add_input(port.name, graph.fact(port.value).type));
  }
  for (const Node& node : graph.nodes()) {
    if (std::ranges::any_of(node.outputs, needs)) copier.copy(node);
  }
  for (size_t i = 0; i < names.size(); ++i) cut.add_output(names[i], copier(results[i]));
  return cut;
}

Graph at_length(const Graph& graph, const StreamOptions& options, const std::string& input, int64_t frames) {
  const auto is_meant = [&](const TimeAxis& axis) { return axis.input.empty() || axis.input == input; };
  const int64_t time = std::ranges::find_if(options.axes, is_meant)->axis;
  std::vector<Fact> facts;
  for (const Port& port : graph.inputs()) {
    Shape& shape = facts.emplace_back(graph.fact(port.value)).type.shape;
    if (port.name != input) continue;
    Dims dims = shape.dims();
    dims[Axis(time).in(dims.size())] = frames;
    shape = dims;
  }
  return specialized(graph, facts);
}

std::vector<Blocker> blockers_after(const Graph& whole, StreamOptions options, const Suggestion& suggestion,
                                    const BlockerFinder& find_blockers) {
  switch (suggestion.kind) {
    case Suggestion::Kind::outputs:
      return find_blockers(ending_at(whole, suggestion.names), options);
    case Suggestion::Kind::length:
      return find_blockers(at_length(whole, options, suggestion.names[0], suggestion.number), options);
    case Suggestion::Kind::window:
      options.windows[suggestion.names[0]] = suggestion.number;
      break;
    case Suggestion::Kind::axis:
      options.axes.push_back({suggestion.names[0], suggestion.number});
      break;
    case Suggestion::Kind::advice:
      break;
  }
  return find_blockers(whole, options);
}

}  // namespace

std::vector<Hint> with_tried_hints(const Graph& whole, const StreamOptions& options,
                                   const std::vector<Blocker>& blockers, const BlockerFinder& find_blockers) {
  int trials = 0;
  // A node that follows a blocker is seen through a guess, and an earlier window may leave it nothing to mix.
  StreamOptions windowed = options;
  // A cut must stream. Any other change must get past its blocker, and bring no new one.
  const auto helps = [&](const Blocker& blocker, const Suggestion& suggestion) {
    if (suggestion.kind == Suggestion::Kind::advice) return true;
    if (++trials > kMostHintTrials) return false;
    const auto is_another_known = [&](const Blocker& left) {
      return suggestion.kind != Suggestion::Kind::outputs && left.subject != blocker.subject &&
             std::ranges::find(blockers, left.subject, &Blocker::subject) != blockers.end();
    };
    try {
      const StreamOptions& before = suggestion.kind == Suggestion::Kind::window ? windowed : options;
      return std::ranges::all_of(blockers_after(whole, before, suggestion, find_blockers), is_another_known);
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::cancelled) throw;
      return false;
    }
  };

  std::vector<Hint> lines;
  for (const Blocker& blocker : blockers) {
    std::vector<Hint> hints;
    for (const Suggestion& suggestion : blocker.suggestions) {
      if (!helps(blocker, suggestion)) continue;
      hints.push_back(suggestion.hint);
      if (suggestion.kind == Suggestion::Kind::window) windowed.windows[suggestion.names[0]] = suggestion.number;
    }
    lines.emplace_back("{}{}{}", blocker.cause, hints.empty() ? "" : "\n  hint: ", join(hints, ", or "));
  }
  return lines;
}

}  // namespace brink::stream
