#pragma once

#include <map>

#include "graph/builder.h"

namespace brink::formats {

/// Translates SpaceToBatch and BatchToSpace for one graph. `block` has an entry for each axis from 1 on, as far as it
/// goes; `margins` holds [before, after] for each of those axes, in row-major order.
///
/// TensorFlow spells a dilated convolution as a plain one between the two. Where only convolutions and per-channel
/// work lie between them, batch_to_space() gives dilated convolutions of the original tensor, and leaves what was
/// emitted for the batched form unused.
class BlockTranslator {
 public:
  /// `fill` is the zero point of a quantised x.
  ValueId space_to_batch(Builder& b, ValueId x, const Ints& block, ValueId margins, ValueId fill = {});
  ValueId batch_to_space(Builder& b, ValueId x, const Ints& block, ValueId margins) const;

 private:
  struct Batched {
    ValueId source;
    Ints block;
    ValueId margins;
    ValueId fill;
    Origins origins;
  };

  /// Appends the nodes that lead from a batched tensor to `value`, each with the input that the tensor comes in by.
  const Batched* find_path(const Graph& graph, ValueId value, int& budget,
                           std::vector<std::pair<const Node*, size_t>>& path) const;

  std::map<ValueId, Batched> batched_;
};

}  // namespace brink::formats
