#pragma once

#include <set>

#include "analysis/check/stored.h"
#include "brink/check.h"
#include "graph/graph.h"

namespace brink::checking {

/// The tensors of a source model and how they feed each other, with the bodies of branches and loops laid out flat.
class Topology {
 public:
  /// One value. Values come in an order in which they can be computed.
  struct Entry {
    /// Those that no other computed value has.
    std::vector<std::string> names = {};
    /// The source node that computes it. It has no operator for an input, a state or a constant.
    Origin origin = {};
    std::vector<size_t> inputs = {};
    /// Empty unless it is static.
    Ints shape = {};
    /// None inside a body.
    ValueId value = {};
    /// The unit that it is a member of.
    std::optional<size_t> unit = {};
    /// Of a constant: that of the coarsest integers that it is computed from.
    Precision weights = Precision::full;
    /// Of a constant: the sum of the hashes of the tensors that it is computed from.
    size_t fingerprint = 0;
    bool is_constant = false;
    /// A convolution, matrix product or recurrent layer.
    bool is_product = false;
    /// The least change of its input may move an element by a whole level.
    bool rounds = false;
    /// A product that a device may compute on its input rounded to bytes.
    bool may_take_bytes = false;
    /// It depends on indices or a selection that were computed from floats, so a near tie can change all of it.
    bool is_decided = false;
  };

  /// The values that are compared as one tensor: a single one, or a QuantizeLinear's integers with the floats that
  /// stand for them on either side.
  struct Unit {
    std::vector<size_t> members;
    /// The member that is computed last and that a device would store.
    size_t result = 0;
    /// The names under which another model may have it, the likeliest first.
    std::vector<std::string> claims = {};
  };

  /// All that is computed between measured units and a value.
  struct Segment {
    std::vector<size_t> parents = {};
    /// The units inside it.
    std::vector<size_t> hidden = {};
    Origins covers = {};
    size_t products = 0;
    bool rounds = false;
    bool may_take_bytes = false;
    Precision weights = Precision::full;
    size_t fingerprint = 0;
  };

  /// A name, and the entry that it is.
  using Ports = std::vector<std::pair<std::string, size_t>>;

  /// `by_nodes` lets units claim the names of their nodes too, which mappings speak of.
  explicit Topology(const Graph& graph, const NameMapping& mapping = {}, bool by_nodes = false);
  /// Tensors of which only the names are known.
  Topology(const std::set<std::string>& tensors, const std::vector<std::string>& inputs,
           const std::vector<std::string>& outputs, const std::vector<std::string>& states);

  /// The entry for a tensor's name, or for a node's name with an optional ".N" or ":N" for its output.
  std::optional<size_t> find(const std::string& name) const;
  /// The unit of such a name. Throws, with the nearest names, if there is none.
  size_t unit_named(const std::string& name) const;
  /// Walks back from `entry`. A unit that is given as `own` does not end the walk.
  Segment segment(size_t entry, std::optional<size_t> own, const std::set<size_t>& measured) const;

  std::vector<Entry> entries;
  std::vector<Unit> units;
  Ports inputs;
  Ports outputs;
  /// With the entries that are their next values.
  Ports states;
  /// Whether most of its float weights were rounded to f16, whatever type they have now.
  bool has_half_weights = false;
  /// False if only names are known.
  bool has_nodes = false;

 private:
  class Reader;
  size_t add_unit(std::vector<size_t> members, size_t result);

  std::map<std::string, size_t, std::less<>> by_name_;
  /// The named results of each node.
  std::map<std::string, std::vector<size_t>, std::less<>> by_node_;
};

}  // namespace brink::checking
