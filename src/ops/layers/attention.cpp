#include "ops/layers/attention.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/errors.h"
#include "ops/core/attribute_text.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"

namespace brink::ops {
namespace {

/// An input of Attention, broadcast to [..., rows, columns] without being copied that often.
class AttentionOperand {
 public:
  /// An input that was left out is `absent` throughout. `group` heads share each of its own.
  AttentionOperand(const Inputs& in, size_t input, size_t rank, double absent = 0, int64_t group = 1)
      : values_(in.has(input) ? to_reals(in[input]) : std::vector{absent}), strides_(rank), group_(group) {
    const Ints shape = in.has(input) ? Ints(in[input].shape()) : Ints();
    const Ints strides = row_major_strides(shape);
    for (size_t axis = 0; axis < shape.size(); ++axis)
      strides_[rank - shape.size() + axis] = shape[axis] == 1 ? 0 : strides[axis];
  }

  /// `matrix` is an index into the leading axes.
  double at(const Ints& matrix, int64_t row, int64_t column) const {
    int64_t offset = row * strides_[matrix.size()] + column * strides_.back();
    for (size_t axis = 0; axis < matrix.size(); ++axis)
      offset += matrix[axis] / (axis + 1 == matrix.size() ? group_ : 1) * strides_[axis];
    return values_[offset];
  }

 private:
  std::vector<double> values_;
  Ints strides_;
  int64_t group_;
};

void scores_to_weights(std::vector<double>& scores, Attention::Guard guard) {
  const bool is_masked = std::ranges::all_of(scores, [](double score) { return score == -HUGE_VAL; });
  const double largest = scores.empty() ? 0 : std::ranges::max(scores);
  for (double& score : scores) score = std::exp(score - largest);
  const double total = std::accumulate(scores.begin(), scores.end(), 0.0);
  const bool is_zero =
      guard == Attention::Guard::nan ? std::isnan(total) : guard == Attention::Guard::masked && is_masked;
  for (double& score : scores) score = is_zero ? 0 : score / total;
}

}  // namespace

ElementTypes Attention::element_types(const Inputs& in) const {
  for (const size_t input : {kPositions, kFirst, kLast}) {
    if (in.has(input) && in.element(input) != ElementType::i64) throw InvalidModel("input {} is not i64", input);
  }
  if (in.has(kKeep) && in.element(kKeep) != ElementType::boolean) throw InvalidModel("its mask is not bool");
  common_type(in, {kQueries, kKeys, kValues, kBias});
  return {float_type(in)};
}

Shapes Attention::shapes(const Inputs& in) const {
  for (const size_t input : {kQueries, kKeys, kValues}) require_rank_from(in, input, group > 1 ? 3 : 2);
  require_rank(in, kPositions, 1);
  const auto from_end = [&](size_t input, size_t axis) -> const Dim& { return in.shape(input)[in.rank(input) - axis]; };
  const auto as_scores = [&](size_t input, const Dim& rows, const Dim& columns) {
    Dims dims = dims_between(in.shape(input), 0, in.rank(input) - 2);
    if (input != kQueries && group > 1) dims.back() = dims.back() * group;
    dims.push_back(rows);
    dims.push_back(columns);
    return Shape(std::move(dims));
  };
  agreed(from_end(kQueries, 1), from_end(kKeys, 1), "the sizes of a query and of a key");
  const Dim& length = from_end(kValues, 2);
  Shape scores = broadcast(as_scores(kQueries, from_end(kQueries, 2), 1), as_scores(kKeys, 1, from_end(kKeys, 2)));
  for (size_t input = kBias; input < in.size(); ++input) {
    if (!in.has(input) || in.rank(input) == 0) continue;
    const Shape& mask = in.shape(input);
    if (input >= kFirst) agreed(from_end(input, 1), 1, "the columns of a bound and 1");
    const bool is_cropped = crops_masks && input < kFirst && from_end(input, 1) != 1;
    scores =
        broadcast(scores, is_cropped ? with_size(mask, mask.rank() - 1, min_dim(from_end(input, 1), length)) : mask);
  }
  agreed(scores.dims().back(), length, "the numbers of keys and of values");
  return one_shape(broadcast(with_size(scores, scores.rank() - 1, 1), as_scores(kValues, 1, from_end(kValues, 1))));
}

// Two products, and a softmax. Keys that a kernel need not look at count too.
Dim Attention::flops(const Inputs& in, const Shapes& out) const {
  const Shape& values = in.shape(kValues);
  const Dim sizes = in.shape(kQueries).dims().back() + values.dims().back();
  return size_between(out[0], 0, out[0].rank() - 1) * values[values.rank() - 2] * (sizes * 2 + 5);
}

std::string Attention::attributes() const {
  return AttributeText()
      .add("scale", scale, 1)
      .add("softcap", softcap, 0)
      .add("group", group, 1)
      .add("fill", fill, Attention{}.fill)
      .flag("adds_product", adds_product)
      .flag("adds_bias", adds_bias)
      .flag("crops_masks", crops_masks)
      .choice("guard", guard, {"none", "masked", "nan"})
      .text();
}

void Attention::evaluate(const Inputs& in, Outputs& out) const {
  Tensor& y = out[0];
  if (y.size() == 0) return;
  const size_t rank = y.rank();
  const AttentionOperand q(in, kQueries, rank);
  const AttentionOperand k(in, kKeys, rank, 0, group);
  const AttentionOperand v(in, kValues, rank, 0, group);
  const AttentionOperand bias(in, kBias, rank);
  const AttentionOperand keep(in, kKeep, rank, 1);
  const AttentionOperand positions(in, kPositions, rank);
  const AttentionOperand first(in, kFirst, rank, -HUGE_VAL);
  const AttentionOperand last(in, kLast, rank, HUGE_VAL);

  const auto score = [&](const Ints& matrix, int64_t query, int64_t key) {
    double product = 0;
    for (int64_t i = 0; i < in[kQueries].shape().back(); ++i) product += q.at(matrix, query, i) * k.at(matrix, key, i);
    product = softcap != 0 ? softcap * std::tanh(product * scale / softcap) : product * scale;
    const double position = positions.at(matrix, 0, key);
    const bool is_seen = keep.at(matrix, query, key) != 0 && first.at(matrix, query, 0) <= position &&
                         position <= last.at(matrix, query, 0);
    const double sum = (is_seen || adds_product ? product : 0) + (is_seen ? 0 : fill) +
                       (is_seen || adds_bias ? bias.at(matrix, query, key) : 0);
    // Models rely on a huge mask to round the product away, and on two of them to overflow.
    return y.type() == ElementType::f64 ? sum : static_cast<float>(sum);
  };

  const Ints matrices(y.shape().begin(), y.shape().end() - 2);
  std::vector<double> weights(in[kValues].shape()[in.rank(kValues) - 2]);
  std::vector<double> results;
  Ints matrix(matrices.size());
  do {
    for (int64_t query = 0; query < y.shape()[rank - 2]; ++query) {
      for (int64_t key = 0; key < std::ssize(weights); ++key) weights[key] = score(matrix, query, key);
      scores_to_weights(weights, guard);
      for (int64_t i = 0; i < y.shape().back(); ++i) {
        double& sum = results.emplace_back();
        for (int64_t key = 0; key < std::ssize(weights); ++key) sum += weights[key] * v.at(matrix, key, i);
      }
    }
  } while (advance(matrix, matrices));
  store(y, 0, results.data(), y.size());
}

}  // namespace brink::ops
