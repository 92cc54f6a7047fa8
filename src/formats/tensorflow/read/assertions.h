#pragma once

#include <set>
#include <unordered_set>

#include "formats/common/import/source_index.h"
#include "formats/tensorflow/model.h"
#include "formats/tensorflow/read/branches.h"

namespace brink::formats::tensorflow {

/// Knows which nodes and functions can fail on purpose: Assert, CheckNumerics, EnsureShape, and what calls them.
class AssertionFinder {
 public:
  explicit AssertionFinder(const Library& library);

  /// Looks through the loops that gather_loops() has made of these nodes.
  void add_loops(const std::vector<NodeDef>& nodes);

  bool asserts(const NodeDef& node) const;
  /// The names of those nodes, and of all that run after one. A control input matters if it names one of these.
  std::unordered_set<std::string_view> followers(const std::vector<NodeDef>& nodes) const;
  /// Whether it is an Assert, or the If that tf.Assert wraps one in. Either needs only its first input.
  bool is_assert(const NodeDef& node) const { return node.op == "Assert" || guarded_function(node) != nullptr; }
  /// The first text among the data of such a node. `find` gives the node of a name, or null.
  std::string message_of(const NodeDef& node, const std::function<const NodeDef*(const std::string&)>& find) const;

 private:
  const FunctionDef* guarded_function(const NodeDef& node) const;

  const Library& library_;
  std::set<std::string, std::less<>> asserting_functions_;
  /// By their bodies.
  std::set<const FunctionDef*> asserting_loops_;
};

/// The assertions of a graph or of one call of a function.
///
/// They are not put in the way of the nodes that wait for them, which would hide constants and split fused layers.
/// One made-up last node reads all the results, and checks every assertion that TensorFlow would have run for those.
class Assertions {
 public:
  /// Adds that node to the graph, behind its first output. Returns `options` with the outputs' names as they now are.
  ReadOptions guard_outputs(SourceGraph& source, ReadOptions options);
  /// Adds it to a function, whose last result it becomes: a bool that is true unless an assertion has failed.
  /// `effects` are the nodes that run though no result needs them.
  void add_verdict(SourceGraph& source, const std::vector<std::string>& effects);
  bool is_last_node(size_t node) const { return last_node_ == node; }

  /// Notes that the source node requires `condition`, as ops::Assertion takes it.
  void require(size_t node, ValueId condition, std::string failure);
  ValueId translate_last_node(const SourceGraph& source, Branches& branches, Builder& b, const ValueIds& inputs) const;

  /// What the last node is called.
  static constexpr std::string_view kLastNode = "^assertions";

 private:
  struct Claim {
    ValueId condition;
    std::string failure;
  };

  void add_last_node(SourceGraph& source, std::vector<std::string> inputs);
  /// The nodes that the last one waits for, as far as the cuts.
  std::vector<bool> awaited_nodes(const SourceGraph& source, const SourceIndex& index,
                                  const std::vector<Place>& cuts) const;

  std::optional<size_t> last_node_;
  bool gives_verdict_ = false;
  std::vector<std::string> chosen_inputs_;
  std::map<size_t, Claim> claims_;
};

/// A loop's body and condition, for a loop whose last variable is the verdict so far. The given ones do not take that,
/// but give their own.
Callee carrying_verdict(Callee body);
Callee heeding_verdict(Callee condition);

/// Whether x has a shape that EnsureShape accepts, as bools.
ValueId has_shape(Builder& b, ValueId x, const Shape& shape);

}  // namespace brink::formats::tensorflow
