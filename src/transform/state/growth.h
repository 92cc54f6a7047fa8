#pragma once

#include "brink/error.h"
#include "graph/graph.h"

// How a state's next value, `write`, follows from its present one, `read`, where that is a cache.
namespace brink {

/// The axis of `read` along which `write` is `read` with more appended, in at least one branch if it comes from an If.
/// On the way it may be taken apart and stacked again, transposed or converted.
std::optional<size_t> appended_axis(const Graph& graph, ValueId read, ValueId write);

/// Whether `write` comes from an If that takes `read`, and one branch gives an empty tensor for it. That is how a
/// merged decoder says that its encoder's cache stays as it is.
bool has_placeholder(const Graph& graph, ValueId read, ValueId write);

/// The node's operator, whose branches give each pair's `read` in place of such a placeholder for its `write`.
Op without_placeholders(const Graph& graph, const Node& node, std::span<const std::pair<ValueId, ValueId>> pairs);

std::optional<size_t> last_open_axis(const Shape& shape);
/// Suggests the shape for an input, with `size` along one axis. -1 leaves it open.
Remedy shape_remedy(const std::string& input, const Shape& shape, size_t axis, int64_t size);

}  // namespace brink
