#pragma once

#include "graph/graph.h"

// A file has no way to say that a tensor is a source tensor with its axes in another order, so its name says it:
// "relu@0312" is Transpose(relu, [0, 3, 1, 2]).
namespace brink::formats {

/// The names for a value in a written file: those that it equals as it stands, and else those of other layouts.
std::vector<std::string> names_to_write(const Value& value);
/// What such a name stands for. Nothing for any other name.
std::optional<SourceName> parse_transposed_name(std::string_view name);

}  // namespace brink::formats
