#pragma once

#include "analysis/check/topology.h"

namespace brink::checking {

struct SharedName {
  std::string name;
  /// The Transpose that brings the tensor into the other side's layout, if one is known to be needed.
  Ints permutation = {};
};
/// From what one side calls its tensors, outputs and states to what both do. What it lacks is not compared.
using Naming = std::map<Key, SharedName>;

/// Which tensors of two models are the same.
struct Pairing {
  /// A layer that both sides have.
  struct Pair {
    /// The entry that each side computes.
    size_t tested = 0;
    size_t reference = 0;
    /// The tested entry that has its source node, and not a conversion to or from integers.
    size_t named = 0;
  };

  /// Throws if an input of the reference has no partner, or if nothing else has one.
  Pairing(const Topology& tested, const Topology& reference);

  /// By the shared names, which are the tested model's wherever it has them.
  std::map<Key, Pair> pairs;
  Naming tested_names;
  Naming reference_names;
  /// For each input of the reference, the tested input that feeds it.
  std::vector<size_t> input_sources;
  std::vector<std::string> warnings;
};

}  // namespace brink::checking
