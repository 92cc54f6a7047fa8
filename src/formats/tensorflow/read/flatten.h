#pragma once

#include <deque>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "formats/tensorflow/model.h"

// Rewrites that leave a list of nodes without calls and without cycles.
namespace brink::formats::tensorflow {

/// From a name to each of those that follow it.
using Successors = std::unordered_multimap<std::string_view, std::string_view>;
/// The names in `pending`, and all that follow them.
std::unordered_set<std::string_view> reached_from(std::vector<std::string_view> pending, const Successors& successors);

/// Throws InvalidModel if the library has no such function.
const FunctionDef& function_named(const Library& library, std::string_view name);

/// Its operator, which may be a function's name, and the functions in its attributes.
std::vector<std::string> functions_called_by(const NodeDef& node);
/// The functions that have a node of such an operator, or that call one which has.
std::set<std::string, std::less<>> functions_that_run(const Library& library, bool (*is_such)(std::string_view op));

/// `name`, with underscores after it for as long as a node has it.
std::string unused_name(const std::vector<NodeDef>& nodes, std::string name);

/// `function` with `prefix` before the names of its nodes and arguments.
FunctionDef with_prefix(FunctionDef function, const std::string& prefix);

/// Puts the body of each called function among the nodes, named "call/node", so that it can be cut and reported on.
void inline_calls(std::vector<NodeDef>& nodes, const Library& library);

/// Makes each loop of Enter, Merge, Switch, NextIteration and Exit nodes into one node, its LoopCond, with a function
/// for its condition and one for its body. The functions go into `storage`. The loop's own nodes stay, unread.
void gather_loops(std::vector<NodeDef>& nodes, std::deque<FunctionDef>& storage);

}  // namespace brink::formats::tensorflow
