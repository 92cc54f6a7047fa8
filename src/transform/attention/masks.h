#pragma once

#include <map>

#include "transform/attention/patterns.h"

namespace brink::attention {

/// Which keys a query sees, as the inputs of ops::Attention that have these names. Each may be left out.
struct Sight {
  ValueId keep = {};
  ValueId positions = {};
  ValueId first = {};
  ValueId last = {};
};

/// A mask that is `fill` where a key is not seen, and elsewhere `bias` or 0.
struct Choice {
  Sight sight = {};
  double fill = 0;
  ValueId bias = {};
};

/// Takes the masks of one attention apart, so that none need be computed for each pair of a query and a key.
/// All that it emits is a function of those masks alone, and so is the same for each layer that shares them.
class MaskReader {
 public:
  /// `scores` is the shape before any mask. Each of `key_counts` is a way to say its last size.
  MaskReader(Patch& patch, Shape scores, Dims key_counts)
      : patch_(&patch), scores_(std::move(scores)), key_counts_(std::move(key_counts)) {}

  /// The mask without the Expands and leading axes of 1 that went into it, which broadcasting makes up for. With
  /// `may_crop`, also without a last Slice down to the number of keys. The other methods take what this gives.
  ValueId compacted(ValueId mask, bool may_crop);
  bool has_cropped() const { return has_cropped_; }
  bool has_lost_sizes() const { return !lost_sizes_.empty(); }
  /// As a view with the sizes that compacted() took off, wherever the scores may not have them anyway.
  ValueId expanded(ValueId mask) const;

  /// Narrows the sight to the keys where `condition`, of any type, is not zero; or where it is, unless `is_wanted`.
  void require(ValueId condition, bool is_wanted, Sight& sight, int depth = 0);
  /// For an additive mask that chooses between a number and something else.
  std::optional<Choice> choice_of(ValueId mask);

 private:
  /// sign * positions + the terms, which do not depend on the key.
  struct Sum {
    ValueId positions = {};
    int64_t sign = 0;
    std::vector<std::pair<int64_t, ValueId>> terms = {};
  };

  ValueId compact(ValueId mask, bool may_crop, int depth);
  bool crops_to_keys(const Node& node) const;
  void note_lost_sizes(ValueId sizes);
  ValueId as_positions(ValueId value);
  bool add_terms(ValueId value, int64_t sign, Sum& sum, int depth);
  bool bound(ValueId low, int64_t low_sign, ValueId high, int64_t gap, Sight& sight);
  bool require_order(const Match<ops::Binary>& comparison, bool is_wanted, Sight& sight);
  bool require_runs(const Tensor& holds, Sight& sight);

  Patch* patch_;
  Shape scores_;
  Dims key_counts_;
  std::map<std::pair<ValueId, bool>, ValueId> compacted_;
  ValueIds lost_sizes_;
  bool has_cropped_ = false;
};

}  // namespace brink::attention
