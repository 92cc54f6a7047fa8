#pragma once

#include "analysis/check/comparison.h"

namespace brink::checking {

/// The two models, and the limits that the user has set.
struct Case {
  const Topology& tested;
  const Topology& reference;
  const Pairing& pairing;
  const CheckOptions& options;
};

/// A layer, judged.
struct Finding {
  CheckedLayer layer;
  /// The entry of the tested model that it is.
  size_t entry = 0;
  Topology::Segment segment;
  /// The reference's nodes that are measured with it.
  Origins reference_covers = {};
  /// The coarsest precision that bears on its own error.
  Precision precision = Precision::full;

  /// The reference has other constants in it. An activation that saturates may hide what they do.
  bool has_other_weights = false;

  bool is_bad() const { return layer.fault != CheckedLayer::Fault::none; }
};
using Findings = std::map<Key, Finding>;

/// Judges each layer by its own error.
Findings judge(const Case& the_case, const Comparison& comparison);
/// If no layer is at fault but an output is far off, blames the layer where the error grows most.
void judge_drift(const Case& the_case, const Comparison& comparison, Findings& findings);

}  // namespace brink::checking
