// The attention operators of com.microsoft, as ONNX Runtime's CPU kernels compute them.
#include <cmath>

#include "formats/common/composite/calls.h"
#include "formats/onnx/read/attention.h"
#include "formats/onnx/read/translations.h"
#include "ops/elementwise/assertion.h"
#include "ops/indexing/scatter.h"
#include "ops/layers/matmul.h"
#include "ops/layers/normalization.h"
#include "ops/movement/expand.h"
#include "ops/movement/pad.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/movement/split.h"
#include "ops/reduction/softmax.h"

namespace brink::formats::onnx {
namespace {

using namespace ops;
using enum ElementType;
using B = Binary::Function;

struct Heads {
  ValueId queries;
  ValueId keys;
  ValueId values;
};

/// A mask that lists where each sequence ends, and then where each starts if it is twice as long as the batch. A third
/// form, of 3 * batch + 2 entries, also opens with the ends. Any other length fails to be reshaped.
ValueId keys_within_bounds(NodeReader& n, ValueId mask, ValueId keys, ValueId batch) {
  const ValueId length = size_of_axis(n, mask, 0);
  const ValueId twice = add(n, batch, batch);
  const ValueId has_starts = cast(n, binary(n, B::equal, length, twice), i64);
  const ValueId has_offsets = binary(n, B::equal, length, add(n, twice, add(n, batch, integers(n, {2}))));
  const ValueId used = n.emit(Slice{}, {mask, integers(n, {0}), where(n, has_offsets, batch, length)});
  const ValueId rows = reshape(n, used, concat(n, {add(n, has_starts, integers(n, {1})), batch}, 0));
  const auto row = [&](double index) { return lay_along(n, gather(n, rows, scalar(n, i64, index)), 0, 4); };
  return binary(n, B::logical_and, binary(n, B::less, keys, row(0)),
                binary(n, B::greater_or_equal, keys, mul(n, row(-1), has_starts)));
}

/// Which keys the mask of ONNX Runtime's attention leaves. Its form depends on its sizes, which may be open.
ValueId unmasked_keys(NodeReader& n, ValueId mask, ValueId keys, ValueId queries) {
  const size_t rank = n.rank(mask);
  if (rank == 0 || rank > 4) throw Unsupported("brink does not support a mask of shape {}", n.shape(mask));
  if (rank == 1) return keys_within_bounds(n, mask, keys, size_of_axis(n, queries, 0));
  if (rank == 4) {
    // Megatron's is a square for the longest text, of which the newest rows count.
    const ValueId total = shape_of(n, keys);
    const ValueId starts = concat(n, {sub(n, total, size_of_axis(n, queries, 2)), integers(n, {0})}, 0);
    mask = n.emit(Slice{}, {mask, starts, concat(n, {total, total}, 0), integers(n, {2, 3})});
  }
  const ValueId is_seen = binary(n, B::greater, mask, scalar(n, i64, 0));
  if (rank == 4) return is_seen;
  if (rank == 3) return unsqueeze(n, is_seen, {1});
  const ValueId is_dummy = binary(n, B::equal, size_of_axis(n, mask, 1), integers(n, {1}));
  return unsqueeze(n, binary(n, B::logical_or, is_seen, is_dummy), {1, 2});
}

/// What Attention and MultiHeadAttention share. `heads` gets the past keys and values, if there are any, put in front.
ValueId attend_with_padding(NodeReader& n, Heads& heads, const Heads& past, ValueId mask, ValueId bias) {
  if (past.keys) {
    heads.keys = concat(n, {past.keys, heads.keys}, 2);
    heads.values = concat(n, {past.values, heads.values}, 2);
  }
  ValueId scores = attention_scores(n, heads.queries, heads.keys, n.real("scale", 0));
  const ValueId masked = scalar_like(n, scores, n.real("mask_filter_value", -10000));
  const ValueId total = extent(n, heads.keys, 2);
  const ValueId keys = count_up(n, total);
  if (mask) {
    const ValueId is_seen = unmasked_keys(n, cast(n, mask, i64), keys, heads.queries);
    scores = add(n, scores, where(n, is_seen, scalar_like(n, scores, 0), masked));
  }
  if (bias) scores = add(n, scores, bias);
  if (n.flag("unidirectional")) {
    const ValueId count = extent(n, heads.queries, 2);
    // A single query sees all the keys, however many are new.
    const ValueId start = where(n, binary(n, B::equal, count, scalar(n, i64, 1)), total,
                                past.keys ? extent(n, past.keys, 2) : scalar(n, i64, 0));
    const ValueId last = add(n, count_along(n, count, 0, 2), start);
    scores = where(n, binary(n, B::less_or_equal, keys, last), scores, scalar_like(n, scores, -HUGE_VAL));
  }
  return merge_heads(n, n.emit(MatMul{}, {n.emit(Softmax{}, {scores}), heads.values}));
}

/// Self-attention with its projections, as ONNX Runtime's optimiser leaves it.
ValueIds projected_attention(NodeReader& n) {
  ValueId projected = n.emit(MatMul{}, {n.input(0), n.input(1)});
  if (const ValueId bias = n.optional_input(2)) projected = add(n, projected, bias);
  return attend_to_projections(n, projected, n.optional_input(3), n.optional_input(4), n.optional_input(5));
}

ValueIds multi_head_attention(NodeReader& n) {
  if (n.has_output(3)) throw Unsupported("brink does not give its scores");
  const int64_t count = n.integer("num_heads");
  // Each as [N, T, heads * size], but for keys and values that are projected already.
  ValueIds parts{n.input(0), unless_empty(n, n.optional_input(1)), unless_empty(n, n.optional_input(2))};
  for (size_t packed = 0; packed < 2; ++packed) {
    if (!parts[packed] || n.rank(parts[packed]) != 5) continue;
    const ValueId all = parts[packed];
    for (size_t i = packed; i < parts.size(); ++i) {
      const ValueId part = gather(n, all, scalar(n, i64, static_cast<double>(i - packed)), 3);
      parts[i] = n.emit(Reshape{.zero_copies = true}, {part, integers(n, {0, 0, -1})});
    }
  }
  if (!parts[1] || !parts[2]) throw InvalidModel("it has no keys or no values, and they are not packed");
  const ValueId bias = n.optional_input(3);
  ValueId start = integers(n, {0});
  for (ValueId& part : parts) {
    if (n.rank(part) == 4) continue;
    if (bias) {
      const ValueId end = add(n, start, size_of_axis(n, part, 2));
      part = add(n, part, n.emit(Slice{}, {bias, std::exchange(start, end), end}));
    }
    part = split_heads(n, part, count);
  }
  Heads heads{parts[0], parts[1], parts[2]};
  const Heads past = n.optional_input(6) ? Heads{{}, n.input(6), n.input(7)} : Heads{};
  const ValueId y = attend_with_padding(n, heads, past, n.optional_input(4), n.optional_input(5));
  return {y, heads.keys, heads.values};
}

/// The columns of a table of cosines or sines, as the width that it rotates.
int64_t rotated_width(NodeReader& n, ValueId table) {
  const auto columns = n.shape(table)[1].known();
  if (!columns) throw Unsupported("brink needs to know the width of its tables, of shape {}", n.shape(table));
  return checked_multiply(*columns, 2);
}

ValueIds contrib_rotary_embedding(NodeReader& n) {
  n.require("is_packed_batching", 0);
  n.ignore({"scale", "num_heads"});  // ONNX Runtime reads the scale, and does nothing with it.
  const int64_t width = n.integer("rotary_embedding_dim", 0);
  ValueId x = n.input(0);
  const bool has_merged_heads = n.rank(x) == 3;
  if (has_merged_heads && width > 0) {
    x = split_heads(n, x, n.integer("num_heads"));
  } else if (has_merged_heads) {
    x = n.emit(Reshape{.zero_copies = true}, {x, integers(n, {0, 0, -1, rotated_width(n, n.input(2))})});
    x = transpose(n, x, {0, 2, 1, 3});
  }
  ValueId positions = n.input(1);
  if (n.rank(positions) < 2) positions = add(n, count_along(n, extent(n, x, 2), 1, 2), as_scalar(n, positions));
  const ValueId y = rotated_heads(n, x, gather(n, n.input(2), positions), gather(n, n.input(3), positions), width,
                                  n.flag("interleaved"));
  return {has_merged_heads ? merge_heads(n, y) : y};
}

/// A cache of at least `total` rows, with the new ones from each sequence's `start` on, and zeros after them.
ValueId written_into_cache(Builder& b, ValueId past, ValueId rows, ValueId start, ValueId total) {
  const ValueId zero = scalar_like(b, past, 0);
  const ValueId missing = binary(b, B::max, sub(b, total, size_of_axis(b, past, 2)), integers(b, {0}));
  const ValueId pads = concat(b, {integers(b, Ints(6, 0)), missing, integers(b, {0})}, 0);
  ValueId cache = b.emit(Pad{}, {past, pads, zero});
  cache = where(b, binary(b, B::less, count_along(b, extent(b, cache, 2), 2, 4), start), cache, zero);
  const ValueId positions = add(b, count_along(b, extent(b, rows, 2), 2, 4), start);
  return b.emit(ScatterElements{2}, {cache, b.emit(Expand{}, {positions, shape_of(b, rows)}), rows});
}

/// `total`, unless the lengths would have a query attend to nothing, or to rows that nothing has written.
ValueId checked_total(Builder& b, ValueId past, ValueId rows, ValueId start, ValueId last, ValueId total) {
  const ValueId length = size_of_axis(b, past, 2);
  const ValueId count = size_of_axis(b, rows, 2);
  const auto within = [&](ValueId x, ValueId least, ValueId most) {
    return binary(b, B::logical_and, binary(b, B::less_or_equal, least, x), binary(b, B::less_or_equal, x, most));
  };
  const ValueId zero = scalar(b, i64, 0);
  const ValueId most = add(b, length, count);
  const ValueId fits = binary(b, B::logical_and, within(total, count, most),
                              binary(b, B::logical_and, within(start, zero, length), within(last, zero, most)));
  return b.emit(Assertion{"seqlens_k + 1 and total_sequence_length must count its queries, and else only past keys"},
                {total, fits});
}

/// GroupQueryAttention, once its new keys and values are in the cache.
struct GroupedHeads {
  float scale = 0;
  float softcap = 0;
  int64_t window = -1;
  /// The last position that each query sees.
  ValueId last = {};
  // These may be none. A sink is a score that takes its share of the softmax, and has no value.
  ValueId bias = {};
  ValueId sinks = {};

  ValueIds attend(Builder& b, const Heads& heads) const {
    const auto [queries, keys, values] = heads;
    ValueId scores = soft_capped(b, attention_scores(b, queries, shared_heads(b, keys, queries), scale), softcap);
    if (bias) scores = add(b, scores, with_column_per_key(b, bias, keys, scalar_like(b, scores, 0)));
    const ValueId positions = count_up(b, extent(b, keys, 2));
    ValueId is_seen = binary(b, B::less_or_equal, positions, last);
    if (window >= 0) {
      const ValueId is_near = binary(b, B::greater, positions, sub(b, last, integers(b, {window})));
      is_seen = binary(b, B::logical_and, is_seen, is_near);
    }
    scores = where(b, is_seen, scores, scalar_like(b, scores, -HUGE_VAL));
    if (sinks) {
      const ValueId sizes = concat(b, {slice(b, shape_of(b, queries), 0, 0, 3), integers(b, {1})}, 0);
      scores = concat(b, {scores, b.emit(Expand{}, {lay_along(b, sinks, 1, 4), sizes})}, 3);
    }
    ValueId weights = b.emit(Softmax{}, {scores});
    if (sinks) weights = slice(b, weights, 3, 0, -1);
    return {merge_heads(b, b.emit(MatMul{}, {weights, shared_heads(b, values, queries)})), keys, values};
  }
};

/// Whether the cache grows by the new rows or has room for them shows only as the model runs, and so does whether the
/// sequences have one length. The usual case has a branch of its own, in which a state can grow in place.
ValueIds attend_with_cache(NodeReader& n, const GroupedHeads& grouped, const Heads& heads, ValueId start,
                           ValueId total) {
  const ValueId length = size_of_axis(n, n.input(3), 2);
  const ValueId gaps =
      reduce(n, Reduce::Function::max, unary(n, Unary::Function::abs, sub(n, start, length)), {0, 1, 2, 3}, false);
  const ValueId appends = binary(n, B::logical_and, binary(n, B::equal, gaps, scalar(n, i64, 0)),
                                 binary(n, B::equal, total, add(n, length, size_of_axis(n, heads.keys, 2))));
  ValueIds arguments{heads.queries, heads.keys, heads.values, n.input(3), n.input(4), grouped.last, start, total};
  for (const ValueId more : {grouped.bias, grouped.sinks}) {
    if (more) arguments.push_back(more);
  }
  const auto branch = [&](bool is_appended) -> Callee {
    return [&grouped, is_appended](Builder& b, const ValueIds& in) {
      const ValueId checked = is_appended ? in[7] : checked_total(b, in[3], in[1], in[6], in[5], in[7]);
      const auto present = [&](ValueId past, ValueId rows) {
        return is_appended ? concat(b, {past, rows}, 2) : written_into_cache(b, past, rows, in[6], checked);
      };
      GroupedHeads inner = grouped;
      inner.last = in[5];
      if (inner.bias) inner.bias = in[8];
      if (inner.sinks) inner.sinks = in.back();
      return inner.attend(b, {in[0], present(in[3], in[1]), present(in[4], in[2])});
    };
  };
  return emit_if(n, appends, arguments, branch(true), branch(false));
}

Heads grouped_heads_of(NodeReader& n) {
  const int64_t count = n.integer("num_heads");
  const int64_t shared = n.integer("kv_num_heads");
  if (count <= 0 || shared <= 0 || count % shared != 0)
    throw InvalidModel("{} heads cannot share {} heads of keys and values", count, shared);
  if (n.optional_input(1)) {
    return {split_heads(n, n.input(0), count), split_heads(n, n.input(1), shared), split_heads(n, n.input(2), shared)};
  }
  const ValueId all = split_heads(n, n.input(0), checked_add(count, checked_multiply(shared, 2)));
  const ValueIds parts = n.emit_all(Split{1, 3}, {all, integers(n, {count, shared, shared})});
  return {parts[0], parts[1], parts[2]};
}

ValueIds group_query_attention(NodeReader& n) {
  for (const char* name : {"qk_output", "sliding_window_cache", "kv_cache_bit_width"}) n.require(name, 0);
  for (const char* name : {"k_quant_type", "v_quant_type"}) n.choice<int>(name, "NONE", {"NONE"});
  n.ignore({"rotary_interleaved", "qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon"});
  Heads heads = grouped_heads_of(n);
  const ValueId count = size_of_axis(n, heads.queries, 2);
  const ValueId total = reshape(n, cast(n, n.input(6), i64), Ints{1});
  // The position of each sequence's last token. A prompt may be padded after it, and starts at 0 all the same.
  const ValueId ends = reshape(n, cast(n, n.input(5), i64), Ints{-1, 1, 1, 1});
  const ValueId is_prompt = binary(n, B::equal, total, count);
  const ValueId start = where(n, is_prompt, scalar(n, i64, 0), sub(n, ends, sub(n, count, scalar(n, i64, 1))));
  const ValueId positions = add(n, start, count_along(n, count, 2, 4));

  const ValueId given = n.optional_input(9);
  if (const ValueId cosines = n.optional_input(7), sines = n.optional_input(8); n.flag("do_rotary")) {
    if (!cosines || !sines) throw InvalidModel("it has do_rotary, but no tables of cosines and sines");
    ValueId rows = squeeze(n, positions, {1, 3});
    if (given) {
      const ValueId offset = gather(n, reshape(n, given, Ints{-1}), scalar(n, i64, 0));
      rows = where(n, is_prompt, add(n, rows, offset), given);
    }
    for (ValueId* x : {&heads.queries, &heads.keys}) {
      *x = rotated_heads(n, *x, gather(n, cosines, rows), gather(n, sines, rows), rotated_width(n, cosines),
                         n.flag("rotary_interleaved"));
    }
  }

  GroupedHeads grouped{.scale = n.real("scale", 0),
                       .softcap = n.real("softcap", 0),
                       .window = n.integer("local_window_size", -1),
                       .last = n.flag("causal", true) ? binary(n, B::min, positions, ends) : ends,
                       .bias = n.optional_input(10),
                       .sinks = n.optional_input(11)};
  if (n.integer("smooth_softmax", 0) == 1 && !grouped.sinks)
    grouped.sinks = unsqueeze(n, scalar_like(n, heads.queries, 0), {0});
  if (n.optional_input(3)) return attend_with_cache(n, grouped, heads, start, total);
  heads.queries = n.emit(Assertion{"it has no past keys, so total_sequence_length must be the number of its queries"},
                         {heads.queries, is_prompt});
  return grouped.attend(n, heads);
}

ValueIds embed_layer_norm(NodeReader& n) {
  return embed_and_normalize(
      n, {.look_up = [&](size_t table, ValueId indices) { return gather(n, n.input(table), indices); },
          .scale = n.input(5),
          .bias = n.input(6),
          .mask = n.optional_input(7),
          .positions = n.optional_input(8)});
}

}  // namespace

ValueIds attend_to_projections(NodeReader& n, ValueId projected, ValueId mask, ValueId past, ValueId bias) {
  n.require("do_rotary", 0);
  n.require("past_present_share_buffer", 0);
  n.ignore({"rotary_embedding_dim"});
  ValueIds parts =
      n.emit_all(Split{2, 3}, {projected, unless_empty(n, integers(n, n.integers("qkv_hidden_sizes", Ints{})))});
  for (ValueId& part : parts) part = split_heads(n, part, n.integer("num_heads"));
  Heads heads{parts[0], parts[1], parts[2]};
  const auto half = [&](int64_t index) {
    return past ? squeeze(n, slice(n, past, 0, index, index + 1), {0}) : ValueId{};
  };
  const ValueId y = attend_with_padding(n, heads, {{}, half(0), half(1)}, mask, bias);
  if (!n.has_output(1)) return {y};
  return {y, concat(n, {unsqueeze(n, heads.keys, {0}), unsqueeze(n, heads.values, {0})}, 0)};
}

ValueIds embed_and_normalize(NodeReader& n, const Embeddings& embeddings) {
  n.ignore({"mask_index_type"});
  const ValueId words = n.input(0);
  const ValueId positions = embeddings.positions ? embeddings.positions : count_along(n, extent(n, words, 1), 1, 2);
  ValueId sum = add(n, embeddings.look_up(2, words), embeddings.look_up(3, positions));
  if (const ValueId segments = n.optional_input(1)) sum = add(n, sum, embeddings.look_up(4, segments));
  const ValueId y = n.emit(LayerNorm{-1, n.real("epsilon", 1e-12F)}, {sum, embeddings.scale, embeddings.bias});
  if (!embeddings.mask) return {y, fill(n, scalar(n, i32, 0), size_of_axis(n, words, 0)), sum};
  const ValueId is_word = binary(n, B::equal, embeddings.mask, scalar_like(n, embeddings.mask, 1));
  return {y, reduce(n, Reduce::Function::sum, cast(n, is_word, i32), {1}, false), sum};
}

void add_contrib_attention(Translations& table) {
  table["com.microsoft.Attention"] = projected_attention;
  table["com.microsoft.EmbedLayerNormalization"] = embed_layer_norm;
  table["com.microsoft.GroupQueryAttention"] = group_query_attention;
  table["com.microsoft.MultiHeadAttention"] = multi_head_attention;
  table["com.microsoft.RotaryEmbedding"] = contrib_rotary_embedding;
}

}  // namespace brink::formats::onnx
