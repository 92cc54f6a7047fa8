#include <cmath>
#include <limits>

#include "formats/onnx/read/translations.h"
#include "ops/layers/matmul.h"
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

constexpr double kMasked = -std::numeric_limits<double>::infinity();

/// A size of 0 keeps the input's.
ValueId regrouped(NodeReader& n, ValueId x, const Ints& sizes) {
  return n.emit(Reshape{.zero_copies = true}, {x, integers(n, sizes)});
}

/// [N, T, heads * size] to [N, heads, T, size], and back.
ValueId split_heads(NodeReader& n, ValueId x, int64_t heads) {
  if (heads <= 0) throw InvalidModel("it has {} heads", heads);
  return transpose(n, regrouped(n, x, {0, 0, heads, -1}), {0, 2, 1, 3});
}

ValueId merge_heads(NodeReader& n, ValueId x) { return regrouped(n, transpose(n, x, {0, 2, 1, 3}), {0, 0, -1}); }

/// Repeats each head of keys or values for the group of query heads that share it.
ValueId shared_heads(NodeReader& n, ValueId x, ValueId queries) {
  if (n.shape(x)[1] == n.shape(queries)[1]) return x;
  const ValueId heads = size_of_axis(n, queries, 1);
  const ValueId repeats = concat(n, {div(n, heads, size_of_axis(n, x, 1)), integers(n, {1, 1})}, 0);
  const ValueId sizes = concat(n, {size_of_axis(n, x, 0), heads, slice(n, shape_of(n, x), 0, 2, 4)}, 0);
  return reshape(n, n.emit(Expand{}, {unsqueeze(n, x, {2}), repeats}), sizes);
}

/// A scale of 0 stands for the usual one.
ValueId attention_scores(NodeReader& n, ValueId queries, ValueId keys, float scale) {
  const ValueId size = cast(n, extent(n, queries, 3), n.element(queries));
  queries = scale != 0 ? scaled(n, queries, scale) : div(n, queries, unary(n, Unary::Function::sqrt, size));
  return n.emit(MatMul{.transpose_b = true}, {queries, keys});
}

/// What the mask, causality, the sliding window and the padding add to the scores; none if there is none of them.
ValueId attention_bias(NodeReader& n, ValueId scores) {
  const ValueId zero = scalar_like(n, scores, 0);
  const ValueId masked = scalar_like(n, scores, kMasked);
  ValueId bias = n.optional_input(3);
  if (bias) {
    bias = n.element(bias) == boolean ? where(n, bias, zero, masked) : cast(n, bias, n.element(scores));
    const ValueId missing = sub(n, size_of_axis(n, scores, 3), size_of_axis(n, bias, -1));
    bias = n.emit(
        Pad{},
        {bias, concat(n, {integers(n, Ints(2 * std::max<size_t>(n.rank(bias), 1) - 1, 0)), missing}, 0), masked});
  }
  const auto allow = [&](B comparison, ValueId x, ValueId y) {
    bias = where(n, binary(n, comparison, x, y), bias ? bias : zero, masked);
  };
  const ValueId keys = count_up(n, extent(n, scores, 3));
  ValueId queries = count_along(n, extent(n, scores, 2), 0, 2);
  if (const ValueId past = n.optional_input(4)) queries = add(n, queries, extent(n, past, 2));
  if (n.optional_input(6)) {
    const ValueId lengths = lay_along(n, n.input(6), 0, 4);
    queries = add(n, queries, sub(n, lengths, extent(n, scores, 2)));
    allow(B::less, keys, lengths);
  }
  if (n.flag("is_causal")) allow(B::less_or_equal, keys, queries);
  const int64_t left = n.integer("left_window_size", -1);
  const int64_t right = n.integer("right_window_size", -1);
  if (left >= 0) allow(B::less_or_equal, sub(n, queries, keys), integers(n, {left}));
  if (right >= 0) allow(B::less_or_equal, sub(n, keys, queries), integers(n, {right}));
  return bias;
}

ValueIds attention(NodeReader& n) {
  const bool has_merged_heads = n.rank(n.input(0)) == 3;
  n.ignore({"q_num_heads", "kv_num_heads"});
  const auto heads = [&](size_t input, std::string_view count) {
    return has_merged_heads ? split_heads(n, n.input(input), n.integer(count)) : n.input(input);
  };
  const auto with_past = [&](size_t past, ValueId x) {
    return n.optional_input(past) ? concat(n, {n.input(past), x}, 2) : x;
  };
  const ValueId queries = heads(0, "q_num_heads");
  const ValueId keys = with_past(4, heads(1, "kv_num_heads"));
  const ValueId values = with_past(5, heads(2, "kv_num_heads"));
  const ElementType type = n.element(queries);

  const ValueId scores = attention_scores(n, queries, shared_heads(n, keys, queries), n.real("scale", 0));
  const float cap = n.real("softcap", 0);
  const ValueId capped =
      cap > 0 ? scaled(n, unary(n, Unary::Function::tanh, scaled(n, scores, 1.0 / cap)), cap) : scores;
  const ValueId bias = attention_bias(n, capped);
  const ValueId biased = bias ? add(n, capped, bias) : capped;
  const ElementType precision = element_type(n.integer("softmax_precision", data_type(type)));
  ValueId weights = cast(n, n.emit(Softmax{}, {cast(n, biased, precision)}), type);
  if (bias) {
    // A query that may see no key at all gives zeros, not NaN.
    const ValueId is_blind =
        binary(n, B::equal, reduce(n, Reduce::Function::max, bias, {-1}, true), scalar(n, type, kMasked));
    weights = where(n, is_blind, scalar(n, type, 0), weights);
  }
  const ValueId y = n.emit(MatMul{}, {cast(n, weights, n.element(values)), shared_heads(n, values, queries)});

  const ValueIds stages{scores, capped, biased, weights};
  const int64_t stage = n.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages))
    throw Unsupported("brink does not support qk_matmul_output_mode={}", stage);
  return {cast(n, has_merged_heads ? merge_heads(n, y) : y, type), keys, values, stages[stage]};
}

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
ValueId unmasked_keys(NodeReader& n, ValueId mask, ValueId keys, ValueId batch) {
  const size_t rank = n.rank(mask);
  if (rank == 0 || rank > 3) throw Unsupported("brink does not support a mask of shape {}", n.shape(mask));
  if (rank == 1) return keys_within_bounds(n, mask, keys, batch);
  const ValueId is_seen = binary(n, B::greater, mask, scalar(n, i64, 0));
  if (rank == 3) return unsqueeze(n, is_seen, {1});
  const ValueId is_dummy = binary(n, B::equal, size_of_axis(n, mask, 1), integers(n, {1}));
  return unsqueeze(n, binary(n, B::logical_or, is_seen, is_dummy), {1, 2});
}

/// ONNX Runtime's self-attention with its projections, as its optimiser leaves it in encoders.
ValueIds projected_attention(NodeReader& n) {
  n.require("do_rotary", 0);
  n.require("past_present_share_buffer", 0);
  n.ignore({"rotary_embedding_dim"});
  ValueId projected = n.emit(MatMul{}, {n.input(0), n.input(1)});
  if (const ValueId bias = n.optional_input(2)) projected = add(n, projected, bias);
  ValueIds parts =
      n.emit_all(Split{2, 3}, {projected, unless_empty(n, integers(n, n.integers("qkv_hidden_sizes", Ints{})))});
  for (ValueId& part : parts) part = split_heads(n, part, n.integer("num_heads"));

  ValueId scores = attention_scores(n, parts[0], parts[1], n.real("scale", 0));
  const ValueId zero = scalar_like(n, scores, 0);
  const ValueId masked = scalar_like(n, scores, n.real("mask_filter_value", -10000));
  const ValueId keys = count_up(n, extent(n, scores, 3));
  if (n.optional_input(3)) {
    const ValueId is_seen = unmasked_keys(n, cast(n, n.input(3), i64), keys, size_of_axis(n, n.input(0), 0));
    scores = add(n, scores, where(n, is_seen, zero, masked));
  }
  if (const ValueId bias = n.optional_input(5)) scores = add(n, scores, bias);
  if (n.flag("unidirectional")) {
    scores =
        where(n, binary(n, B::less_or_equal, keys, unsqueeze(n, keys, {1})), scores, scalar_like(n, scores, kMasked));
  }
  return {merge_heads(n, n.emit(MatMul{}, {n.emit(Softmax{}, {scores}), parts[2]}))};
}

ValueIds rotary_embedding(NodeReader& n) {
  const bool has_merged_heads = n.rank(n.input(0)) == 3;
  n.ignore({"num_heads"});
  const ValueId x = has_merged_heads ? split_heads(n, n.input(0), n.integer("num_heads")) : n.input(0);
  const auto table = [&](size_t input) {
    return unsqueeze(n, n.optional_input(3) ? gather(n, n.input(input), n.input(3)) : n.input(input), {1});
  };
  const ValueId cosines = table(1);
  const ValueId sines = table(2);
  const int64_t rotated = n.integer("rotary_embedding_dim", 0);
  const ValueId front = rotated > 0 ? slice(n, x, 3, 0, rotated) : x;
  const bool is_interleaved = n.flag("interleaved");
  const ValueIds pair = is_interleaved
                            ? ValueIds{slice(n, front, 3, 0, INT64_MAX, 2), slice(n, front, 3, 1, INT64_MAX, 2)}
                            : n.emit_all(Split{3, 2}, {front});
  const ValueId real = sub(n, mul(n, pair[0], cosines), mul(n, pair[1], sines));
  const ValueId imaginary = add(n, mul(n, pair[0], sines), mul(n, pair[1], cosines));
  ValueId y = is_interleaved
                  ? regrouped(n, concat(n, {unsqueeze(n, real, {4}), unsqueeze(n, imaginary, {4})}, 4), {0, 0, 0, -1})
                  : concat(n, {real, imaginary}, 3);
  if (rotated > 0) y = concat(n, {y, slice(n, x, 3, rotated, INT64_MAX)}, 3);
  return {has_merged_heads ? merge_heads(n, y) : y};
}

}  // namespace

void add_attention(Translations& table) {
  table["Attention"] = attention;
  table["RotaryEmbedding"] = rotary_embedding;
  table["com.microsoft.Attention"] = projected_attention;
}

}  // namespace brink::formats::onnx
