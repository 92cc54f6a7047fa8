// Rotary embedding comes in two spellings: x cos + turned(x) sin over whole rows, and (a cos - b sin, b cos + a sin)
// over the two members of the pairs, which are joined afterwards. In both, the members are halves or alternate
// elements.
#include "graph/operators/build.h"
#include "ops/core/checks.h"
#include "ops/layers/rotary_embedding.h"
#include "ops/movement/concat.h"
#include "ops/movement/slice.h"
#include "ops/movement/split.h"
#include "transform/attention/patterns.h"

namespace brink::attention {
namespace {

/// Evenly spaced elements from each row of `whole`.
struct Columns {
  ValueId whole;
  int64_t start = 0;
  int64_t count = 0;
  int64_t step = 1;

  bool operator==(const Columns&) const = default;
};

/// 0 unless it is known.
int64_t row_size(const Patch& patch, ValueId value) {
  return has_rank_from(patch, value, 1) ? size_from_end(patch, value, 1).known().value_or(0) : 0;
}

std::optional<Columns> columns_of(const Patch& patch, ValueId value) {
  const Node* node = patch.graph().producer(value);
  if (node == nullptr || node->inputs.empty() || row_size(patch, value) == 0) return std::nullopt;
  const ValueId whole = node->inputs[0];
  if (!whole || row_size(patch, whole) == 0) return std::nullopt;
  Columns columns{whole, 0, row_size(patch, value)};
  const size_t last = patch.rank(whole) - 1;
  if (const auto* split = node->op.as<ops::Split>(); split != nullptr && split->axis.in(last + 1) == last) {
    for (auto part = node->outputs.begin(); *part != value; ++part) {
      if (row_size(patch, *part) == 0) return std::nullopt;
      columns.start += row_size(patch, *part);
    }
    return columns;
  }
  const Inputs inputs = patch.graph().facts(node->inputs);
  const auto ranges = node->op.is<ops::Slice>() && inputs.all_ranked() ? ops::Slice::ranges(inputs) : std::nullopt;
  if (!ranges || !ranges->back().start.is_known()) return std::nullopt;
  for (size_t axis = 0; axis < last; ++axis) {
    if (!node->op.carried_axis(inputs, 0, axis)) return std::nullopt;
  }
  return Columns{whole, ranges->back().start.value(), columns.count, ranges->back().step};
}

/// The first and the second members of all the pairs.
struct Pairs {
  ValueId first;
  ValueId second;
  bool interleaved = false;
};

/// The two inputs of a Concat along the last axis.
std::optional<Pairs> side_by_side(const Patch& patch, ValueId value) {
  const auto concat = patch.producer<ops::Concat>(value);
  if (!concat || concat.node->inputs.size() != 2 || !has_rank_from(patch, value, 1)) return std::nullopt;
  if (concat.op->axis.in(patch.rank(value)) + 1 != patch.rank(value)) return std::nullopt;
  return Pairs{concat.input(0), concat.input(1)};
}

/// What the rows of `value` are joined from: by a Concat, or by stacking them along a new last axis and flattening
/// that.
std::optional<Pairs> joined_pairs(const Patch& patch, ValueId value, Covered& nodes) {
  const Node* node = patch.graph().producer(value);
  if (node == nullptr) return std::nullopt;
  nodes.push_back(node);
  if (!node->op.only_reshapes()) return side_by_side(patch, value);
  auto pairs = side_by_side(patch, node->inputs[0]);
  if (!pairs || !has_rank_from(patch, node->inputs[0], 2)) return std::nullopt;
  nodes.push_back(patch.graph().producer(node->inputs[0]));
  for (ValueId* member : {&pairs->first, &pairs->second}) {
    const Node* unsqueeze = patch.graph().producer(*member);
    if (unsqueeze == nullptr || !unsqueeze->op.only_reshapes() || !has_rank_from(patch, unsqueeze->inputs[0], 1))
      return std::nullopt;
    Dims sizes = patch.shape(unsqueeze->inputs[0]).dims();
    sizes.push_back(1);
    if (patch.shape(*member) != sizes) return std::nullopt;
    nodes.push_back(unsqueeze);
    *member = unsqueeze->inputs[0];
  }
  Dims flat = patch.shape(node->inputs[0]).dims();
  flat.pop_back();
  flat.back() = flat.back() * 2;
  pairs->interleaved = true;
  return reshaping_to(patch, value, flat) != nullptr ? pairs : std::nullopt;
}

/// The tensor whose rows start with these pairs, if there is one.
ValueId source_of(const Patch& patch, const Pairs& pairs) {
  const auto first = columns_of(patch, pairs.first);
  if (!first || first->start != 0 || first->step != (pairs.interleaved ? 2 : 1)) return {};
  const Columns second{first->whole, pairs.interleaved ? 1 : first->count, first->count, first->step};
  const bool is_all = row_size(patch, first->whole) == 2 * first->count;
  return is_all && columns_of(patch, pairs.second) == second ? first->whole : ValueId{};
}

/// Both ways to read a product that nothing else needs as data times a table; none if it is no such product.
std::vector<std::pair<ValueId, ValueId>> factors_of(const Patch& patch, ValueId value) {
  const auto product = patch.sole_producer<ops::Binary>(value);
  if (!computes(product, ops::Binary::Function::mul)) return {};
  return {{product.input(0), product.input(1)}, {product.input(1), product.input(0)}};
}

/// What `x` is multiplied by to give `value`, if that has rows of the same size.
ValueId table_of(const Patch& patch, ValueId value, ValueId x) {
  for (const auto& [data, table] : factors_of(patch, value)) {
    if (data == x && row_size(patch, table) == row_size(patch, x)) return table;
  }
  return {};
}

ValueIds rotation_of_rows(Patch& patch) {
  for (const size_t side : {0, 1}) {
    for (const auto& [turned, sines] : factors_of(patch, patch.input(side))) {
      Covered nodes;
      const auto joined = joined_pairs(patch, turned, nodes);
      const auto negation = joined ? patch.producer<ops::Unary>(joined->first) : Match<ops::Unary>{};
      if (!computes(negation, ops::Unary::Function::neg)) continue;
      const ValueId x = source_of(patch, {joined->second, negation.input(0), joined->interleaved});
      const ValueId cosines = x ? table_of(patch, patch.input(1 - side), x) : ValueId{};
      if (!cosines || row_size(patch, sines) != row_size(patch, x)) continue;
      nodes.push_back(negation.node);
      for (const ValueId part : {joined->second, negation.input(0), patch.input(0), patch.input(1)})
        nodes.push_back(patch.graph().producer(part));
      cover(patch, std::move(nodes));
      return {patch.emit(ops::RotaryEmbedding{joined->interleaved}, {x, cosines, sines})};
    }
  }
  return {};
}

/// A table with a column for each pair, as one with a column for each element.
ValueId doubled(Patch& patch, ValueId table, bool interleaved) {
  if (!interleaved) return ops::concat(patch, {table, table}, -1);
  const ValueId column = ops::unsqueeze(patch, table, {-1});
  const ValueId leading = ops::slice(patch, ops::shape_of(patch, table), 0, 0, -1);
  return ops::reshape(patch, ops::concat(patch, {column, column}, -1),
                      ops::concat(patch, {leading, ops::integers(patch, {2 * row_size(patch, table)})}, 0));
}

ValueIds rotation_of_members(Patch& patch) {
  Covered nodes;
  const auto joined = joined_pairs(patch, patch.output(), nodes);
  if (!joined) return {};
  const auto difference = patch.sole_producer<ops::Binary>(joined->first);
  const auto sum = patch.sole_producer<ops::Binary>(joined->second);
  if (!computes(difference, ops::Binary::Function::sub) || !computes(sum, ops::Binary::Function::add)) return {};
  for (const auto& [a, cosines] : factors_of(patch, difference.input(0))) {
    for (const auto& [b, sines] : factors_of(patch, difference.input(1))) {
      const ValueId x = source_of(patch, {a, b, joined->interleaved});
      for (size_t side = 0; x && side < 2; ++side) {
        if (table_of(patch, sum.input(side), a) != sines || table_of(patch, sum.input(1 - side), b) != cosines)
          continue;
        const ValueIds inputs{x, doubled(patch, cosines, joined->interleaved),
                              doubled(patch, sines, joined->interleaved)};
        for (const ValueId part : {a, b, difference.input(0), difference.input(1), sum.input(0), sum.input(1),
                                   joined->first, joined->second}) {
          nodes.push_back(patch.graph().producer(part));
        }
        cover(patch, std::move(nodes));
        return {patch.emit(ops::RotaryEmbedding{joined->interleaved}, inputs)};
      }
    }
  }
  return {};
}

/// Concat(rotation(x[..., :width]), x[..., width:])
ValueIds rotation_with_rest(Patch& patch) {
  const auto parts = side_by_side(patch, patch.output());
  const auto rotation = parts ? patch.sole_producer<ops::RotaryEmbedding>(parts->first) : Match<ops::RotaryEmbedding>{};
  const auto front = rotation ? columns_of(patch, rotation.input(0)) : std::nullopt;
  if (!front || front->start != 0 || front->step != 1) return {};
  const Columns rest{front->whole, front->count, row_size(patch, front->whole) - front->count};
  if (columns_of(patch, parts->second) != rest) return {};
  cover(patch, {rotation.node, patch.graph().producer(rotation.input(0)), patch.graph().producer(parts->second)});
  return {patch.emit(*rotation.op, {front->whole, rotation.input(1), rotation.input(2)})};
}

}  // namespace

ValueIds gather_rotation(Patch& patch) {
  if (patch.node().outputs.size() != 1 || !runs_as_f32(patch.element(patch.output()))) return {};
  if (computes(current<ops::Binary>(patch), ops::Binary::Function::add)) return rotation_of_rows(patch);
  const ValueIds whole = rotation_of_members(patch);
  return whole.empty() ? rotation_with_rest(patch) : whole;
}

}  // namespace brink::attention
