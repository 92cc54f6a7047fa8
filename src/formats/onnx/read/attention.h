#pragma once

#include <functional>

#include "formats/onnx/read/node_reader.h"

// The parts that ONNX's and Microsoft's attention operators are spelled out in. The CPU gathers them again
// (transform/attention), so a change here must keep to a form that it knows. Heads are [N, heads, T, size].
namespace brink::formats::onnx {

/// From [N, T, heads * size], and back.
ValueId split_heads(Builder& b, ValueId x, int64_t heads);
ValueId merge_heads(Builder& b, ValueId x);
/// Repeats each head of keys or values for the group of query heads that share it.
ValueId shared_heads(Builder& b, ValueId x, ValueId queries);
/// A scale of 0 stands for the usual one.
ValueId attention_scores(Builder& b, ValueId queries, ValueId keys, float scale);
/// cap * tanh(scores / cap), unless the cap is 0.
ValueId soft_capped(Builder& b, ValueId scores, float cap);
/// The mask, cut or padded to as many columns as there are `keys`.
ValueId with_column_per_key(Builder& b, ValueId mask, ValueId keys, ValueId padding);
/// Rotary embedding of the first `width` elements of each head, or of all if that is 0. The tables are
/// [N, T, width / 2].
ValueId rotated_heads(Builder& b, ValueId x, ValueId cosines, ValueId sines, int64_t width, bool is_interleaved);

/// All of com.microsoft.Attention after its projection, by the node's attributes: the result, and the present cache if
/// the node has that output. `projected` is [N, T, queries + keys + values]. The other three may be none.
ValueIds attend_to_projections(NodeReader& n, ValueId projected, ValueId mask, ValueId past, ValueId bias);

/// The operands of com.microsoft.EmbedLayerNormalization. The node's inputs 0 and 1 are the words and the segments.
struct Embeddings {
  /// Gives rows of the table that is the node's input 2, 3 or 4, as floats.
  std::function<ValueId(size_t table, ValueId indices)> look_up;
  ValueId scale;
  ValueId bias;
  // These may be none.
  ValueId mask = {};
  ValueId positions = {};
};
/// Its three outputs.
ValueIds embed_and_normalize(NodeReader& n, const Embeddings& embeddings);

}  // namespace brink::formats::onnx
