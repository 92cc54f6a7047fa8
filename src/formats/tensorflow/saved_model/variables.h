#pragma once

#include "formats/tensorflow/saved_model/bundle.h"
#include "formats/tensorflow/saved_model/meta_graph.h"

namespace brink::formats::tensorflow {

/// Those that the roots need, through data or control inputs, in their own order, and with their calls inlined.
std::vector<NodeDef> nodes_for(const GraphDef& graph, const std::vector<std::string>& roots);

/// What a loader leaves in the variables, by their nodes' names. One whose value it computes is in neither list.
struct LoadedVariables {
  std::map<std::string, BundleKey> restored;
  /// Those that the init op sets afterwards, each with the Const's value.
  std::map<std::string, Attribute> constants;
};

LoadedVariables loaded_variables(const MetaGraph& meta);

/// Turns the assignments that run for `roots` into plain arithmetic, and has each later reader take their result.
/// Returns each variable that thereby carries a value to the next inference, with a new node that assigns it that
/// value. Throws Unsupported for a change to a variable that cannot be followed.
std::map<std::string, std::string> follow_assignments(GraphDef& graph, const std::vector<std::string>& roots);

}  // namespace brink::formats::tensorflow
