#include "formats/onnx/read/attention.h"

#include <cmath>
#include <limits>

#include "formats/onnx/read/translations.h"
#include "ops/layers/matmul.h"
#include "ops/movement/expand.h"
#include "ops/movement/pad.h"
#include "ops/movement/reshape.h"
#include "ops/movement/split.h"
#include "ops/reduction/softmax.h"

namespace brink::formats::onnx {
namespace {

using namespace ops;
using enum ElementType;
using B = Binary::Function;

constexpr double kMasked = -std::numeric_limits<double>::infinity();

/// A size of 0 keeps the input's.
ValueId regrouped(Builder& b, ValueId x, const Ints& sizes) {
  return b.emit(Reshape{.zero_copies = true}, {x, integers(b, sizes)});
}

/// What the mask, causality, the sliding window and the padding add to the scores; none if there is none of them.
ValueId attention_bias(NodeReader& n, ValueId query_heads, ValueId key_heads) {
  const ValueId zero = scalar_like(n, query_heads, 0);
  const ValueId masked = scalar_like(n, query_heads, kMasked);
  ValueId bias = n.optional_input(3);
  if (bias) {
    bias = n.element(bias) == boolean ? where(n, bias, zero, masked) : cast(n, bias, n.element(query_heads));
    bias = with_column_per_key(n, bias, key_heads, masked);
  }
  const auto allow = [&](B comparison, ValueId x, ValueId y) {
    bias = where(n, binary(n, comparison, x, y), bias ? bias : zero, masked);
  };
  const ValueId keys = count_up(n, extent(n, key_heads, 2));
  ValueId queries = count_along(n, extent(n, query_heads, 2), 0, 2);
  if (const ValueId past = n.optional_input(4)) queries = add(n, queries, extent(n, past, 2));
  if (n.optional_input(6)) {
    const ValueId lengths = lay_along(n, n.input(6), 0, 4);
    queries = add(n, queries, sub(n, lengths, extent(n, query_heads, 2)));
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
  const ValueId capped = soft_capped(n, scores, n.real("softcap", 0));
  const ValueId bias = attention_bias(n, queries, keys);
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

ValueIds rotary_embedding(NodeReader& n) {
  const bool has_merged_heads = n.rank(n.input(0)) == 3;
  n.ignore({"num_heads"});
  const ValueId x = has_merged_heads ? split_heads(n, n.input(0), n.integer("num_heads")) : n.input(0);
  const auto table = [&](size_t input) {
    return n.optional_input(3) ? gather(n, n.input(input), n.input(3)) : n.input(input);
  };
  const ValueId y =
      rotated_heads(n, x, table(1), table(2), n.integer("rotary_embedding_dim", 0), n.flag("interleaved"));
  return {has_merged_heads ? merge_heads(n, y) : y};
}

}  // namespace

ValueId split_heads(Builder& b, ValueId x, int64_t heads) {
  if (heads <= 0) throw InvalidModel("it has {} heads", heads);
  return transpose(b, regrouped(b, x, {0, 0, heads, -1}), {0, 2, 1, 3});
}

ValueId merge_heads(Builder& b, ValueId x) { return regrouped(b, transpose(b, x, {0, 2, 1, 3}), {0, 0, -1}); }

ValueId shared_heads(Builder& b, ValueId x, ValueId queries) {
  if (b.shape(x)[1] == b.shape(queries)[1]) return x;
  const ValueId heads = size_of_axis(b, queries, 1);
  const ValueId repeats = concat(b, {div(b, heads, size_of_axis(b, x, 1)), integers(b, {1, 1})}, 0);
  const ValueId sizes = concat(b, {size_of_axis(b, x, 0), heads, slice(b, shape_of(b, x), 0, 2, 4)}, 0);
  return reshape(b, b.emit(Expand{}, {unsqueeze(b, x, {2}), repeats}), sizes);
}

ValueId attention_scores(Builder& b, ValueId queries, ValueId keys, float scale) {
  const ValueId size = cast(b, extent(b, queries, 3), b.element(queries));
  queries = scale != 0 ? scaled(b, queries, scale) : div(b, queries, unary(b, Unary::Function::sqrt, size));
  return b.emit(MatMul{.transpose_b = true}, {queries, keys});
}

ValueId soft_capped(Builder& b, ValueId scores, float cap) {
  return cap > 0 ? scaled(b, unary(b, Unary::Function::tanh, scaled(b, scores, 1.0 / cap)), cap) : scores;
}

ValueId with_column_per_key(Builder& b, ValueId mask, ValueId keys, ValueId padding) {
  const ValueId missing = sub(b, size_of_axis(b, keys, 2), size_of_axis(b, mask, -1));
  const ValueId others = integers(b, Ints(2 * std::max<size_t>(b.rank(mask), 1) - 1, 0));
  return b.emit(Pad{}, {mask, concat(b, {others, missing}, 0), padding});
}

ValueId rotated_heads(Builder& b, ValueId x, ValueId cosines, ValueId sines, int64_t width, bool is_interleaved) {
  cosines = unsqueeze(b, cosines, {1});
  sines = unsqueeze(b, sines, {1});
  const bool is_partial = width > 0 && b.shape(x)[3] != width;
  const ValueId front = is_partial ? slice(b, x, 3, 0, width) : x;
  const ValueIds pair = is_interleaved
                            ? ValueIds{slice(b, front, 3, 0, INT64_MAX, 2), slice(b, front, 3, 1, INT64_MAX, 2)}
                            : b.emit_all(Split{3, 2}, {front});
  const ValueId real = sub(b, mul(b, pair[0], cosines), mul(b, pair[1], sines));
  const ValueId imaginary = add(b, mul(b, pair[0], sines), mul(b, pair[1], cosines));
  const ValueId y = is_interleaved ? regrouped(b, concat(b, {unsqueeze(b, real, {4}), unsqueeze(b, imaginary, {4})}, 4),
                                               {0, 0, 0, -1})
                                   : concat(b, {real, imaginary}, 3);
  return is_partial ? concat(b, {y, slice(b, x, 3, width, INT64_MAX)}, 3) : y;
}

void add_attention(Translations& table) {
  table["Attention"] = attention;
  table["RotaryEmbedding"] = rotary_embedding;
  add_contrib_attention(table);
}

}  // namespace brink::formats::onnx
