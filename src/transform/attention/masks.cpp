// A condition is read as a conjunction. A comparison of integers in which the keys appear once, as a count along the
// last axis, becomes a bound for each query; whatever else there is stays a tensor. Nothing rests on how the sizes
// relate.
#include "transform/attention/masks.h"

#include <algorithm>
#include <cmath>

#include "base/numbers.h"
#include "graph/operators/build.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/where.h"
#include "ops/indexing/range.h"
#include "ops/movement/expand.h"
#include "ops/movement/slice.h"

namespace brink::attention {
namespace {

using Logic = ops::Binary::Function;

/// How many nodes back a mask is followed.
constexpr int kDeepestMask = 12;

bool is_single(const Patch& patch, ValueId value) {
  return patch.shape(value).is_static() && patch.shape(value).element_count() == 1;
}

/// The number, for a constant of one element.
std::optional<double> number_in(const Patch& patch, ValueId value) {
  return is_single(patch, value) ? uniform_value(patch, value) : std::nullopt;
}

bool adds_leading_ones(const Shape& from, const Shape& to) {
  if (!from.is_ranked() || !to.is_ranked() || to.rank() < from.rank()) return false;
  Dims dims(to.rank() - from.rank(), 1);
  dims.insert(dims.end(), from.dims().begin(), from.dims().end());
  return to == dims;
}

}  // namespace

ValueId MaskReader::compacted(ValueId mask, bool may_crop) { return compact(mask, may_crop, 0); }

ValueId MaskReader::compact(ValueId mask, bool may_crop, int depth) {
  Patch& patch = *patch_;
  if (const auto known = compacted_.find({mask, may_crop}); known != compacted_.end()) return known->second;
  if (uniform_value(patch, mask) && !is_single(patch, mask)) {
    note_lost_sizes(ops::integers(patch, patch.shape(mask).sizes()));
    Tensor element(patch.element(mask), {});
    std::copy_n(patch.constant_value(mask)->data(), element.size_bytes(), element.data());
    return patch.constant(std::move(element));
  }
  const Node* node = patch.graph().producer(mask);
  if (node == nullptr || depth == kDeepestMask || !patch.graph().facts(node->inputs).all_ranked()) return mask;
  const Op& op = node->op;
  ValueId result = mask;
  if (op.is<ops::Expand>()) {
    note_lost_sizes(node->inputs[1]);
    result = compact(node->inputs[0], false, depth + 1);
  } else if (op.only_reshapes() && adds_leading_ones(patch.shape(node->inputs[0]), patch.shape(mask))) {
    result = compact(node->inputs[0], may_crop, depth + 1);
  } else if (may_crop && crops_to_keys(*node)) {
    has_cropped_ = true;
    result = compact(node->inputs[0], false, depth + 1);
  } else if (op.is<ops::Unary>() || op.is<ops::Binary>() || op.is<ops::Where>() || op.is<ops::Cast>()) {
    // What is left uncropped cannot be combined with another tensor.
    const auto singles = std::ranges::count_if(node->inputs, [&](ValueId input) { return is_single(patch, input); });
    ValueIds inputs = node->inputs;
    for (ValueId& input : inputs) input = compact(input, may_crop && singles + 1 == std::ssize(inputs), depth + 1);
    result = emit_again(patch, *node, std::move(inputs));
  }
  return compacted_[{mask, may_crop}] = result;
}

bool MaskReader::crops_to_keys(const Node& node) const {
  if (!node.op.is<ops::Slice>()) return false;
  const Inputs in = patch_->graph().facts(node.inputs);
  const auto ranges = ops::Slice::ranges(in);
  const auto ends = in.dims(2);
  if (!ranges || !ends || ends->size() != 1 || std::ranges::count(key_counts_, ends->front()) == 0) return false;
  const auto axes = in.has(3) ? in.integers(3) : Ints{0};
  return axes && Axis(axes->front()).in(ranges->size()) + 1 == ranges->size() && in.integers(1) == Ints{0} &&
         ranges->back().step == 1;
}

void MaskReader::note_lost_sizes(ValueId sizes) {
  const auto dims = patch_->fact(sizes).dims();
  const auto is_there = [](const Dim& size, const Dim& own) { return size == 1 || size == own; };
  if (dims && dims->size() <= scores_.rank() &&
      std::equal(dims->rbegin(), dims->rend(), scores_.dims().rbegin(), is_there))
    return;
  if (std::ranges::count(lost_sizes_, sizes) == 0) lost_sizes_.push_back(sizes);
}

ValueId MaskReader::expanded(ValueId mask) const {
  for (const ValueId sizes : lost_sizes_) mask = patch_->emit(ops::Expand{}, {mask, sizes});
  return mask;
}

/// The value as a list, if it counts up by one along its last axis and has no other.
ValueId MaskReader::as_positions(ValueId value) {
  if (const auto range = patch_->producer<ops::Range>(value))
    return number_in(*patch_, range.input(2)) == 1 ? value : ValueId{};
  const Tensor* constant = patch_->constant_value(value);
  if (constant == nullptr || constant->size() != constant->shape().back()) return {};
  const Ints numbers = to_integers(*constant);
  const auto is_gap = [](int64_t a, int64_t b) { return a == INT64_MAX || b != a + 1; };
  return std::ranges::adjacent_find(numbers, is_gap) == numbers.end() ? patch_->constant(integer_list(numbers))
                                                                      : ValueId{};
}

bool MaskReader::add_terms(ValueId value, int64_t sign, Sum& sum, int depth) {
  const Patch& patch = *patch_;
  if (!patch.shape(value).is_ranked() || depth == kDeepestMask) return false;
  if (patch.rank(value) == 0 || size_from_end(patch, value, 1) == 1) {
    sum.terms.emplace_back(sign, value);
    // The terms are added in another order, in which a window of "the largest integer" would overflow.
    return std::abs(number_in(patch, value).value_or(0)) < 0x1p60;
  }
  if (const ValueId positions = as_positions(value)) {
    sum.sign = sign;
    return !std::exchange(sum.positions, positions);
  }
  const auto binary = patch.producer<ops::Binary>(value);
  return (computes(binary, Logic::add) || computes(binary, Logic::sub)) &&
         add_terms(binary.input(0), sign, sum, depth + 1) &&
         add_terms(binary.input(1), computes(binary, Logic::add) ? sign : -sign, sum, depth + 1);
}

/// Narrows the sight to low_sign * low + gap <= high, if that is a bound.
bool MaskReader::bound(ValueId low, int64_t low_sign, ValueId high, int64_t gap, Sight& sight) {
  Patch& patch = *patch_;
  Sum sum;
  if (!add_terms(low, low_sign, sum, 0) || !add_terms(high, -1, sum, 0) || !sum.positions) return false;
  if (sight.positions && sight.positions != sum.positions) {
    const Tensor* known = patch.constant_value(sight.positions);
    if (known == nullptr || !patch.fact(sum.positions).constant ||
        !identical(*known, patch.fact(sum.positions).constant))
      return false;
  }
  sight.positions = sum.positions;
  // Now sign * positions + terms + gap <= 0, so the bound is -sign * (terms + gap).
  if (gap != 0) sum.terms.emplace_back(1, ops::scalar(patch, ElementType::i64, static_cast<double>(gap)));
  std::ranges::stable_partition(sum.terms, [&](const auto& term) { return term.first != sum.sign; });
  const bool starts_plain = !sum.terms.empty() && sum.terms[0].first != sum.sign;
  ValueId limit = starts_plain ? sum.terms[0].second : ops::scalar(patch, ElementType::i64, 0);
  for (const auto& [sign, term] : std::span(sum.terms).subspan(starts_plain ? 1 : 0))
    limit = ops::binary(patch, sign == sum.sign ? Logic::sub : Logic::add, limit, term);
  ValueId& slot = sum.sign > 0 ? sight.last : sight.first;
  slot = slot ? ops::binary(patch, sum.sign > 0 ? Logic::min : Logic::max, slot, limit) : limit;
  return true;
}

bool MaskReader::require_order(const Match<ops::Binary>& comparison, bool is_wanted, Sight& sight) {
  const Logic function = comparison.op->function;
  const bool is_less = function == Logic::less || function == Logic::less_or_equal;
  if (!is_less && function != Logic::greater && function != Logic::greater_or_equal) return false;
  if (patch_->element(comparison.input(0)) != ElementType::i64) return false;
  const ValueId low = comparison.input(is_less == is_wanted ? 0 : 1);
  const ValueId high = comparison.input(is_less == is_wanted ? 1 : 0);
  const int64_t gap = (function == Logic::less || function == Logic::greater) == is_wanted ? 1 : 0;
  const auto distance = patch_->producer<ops::Unary>(low);
  if (!computes(distance, ops::Unary::Function::abs)) return bound(low, 1, high, gap, sight);
  return bound(distance.input(0), 1, high, gap, sight) && bound(distance.input(0), -1, high, gap, sight);
}

/// Fixed sizes leave a causal mask or a window as a constant, in which each row is one run of keys.
bool MaskReader::require_runs(const Tensor& holds, Sight& sight) {
  if (sight.positions || holds.rank() < 2 || holds.size() == 0 || holds.shape().back() == 1) return false;
  const int64_t columns = holds.shape().back();
  const auto is_set = [](std::byte flag) { return flag != std::byte{0}; };
  Ints firsts;
  Ints lasts;
  for (const std::byte* row = holds.data(); row != holds.data() + holds.size(); row += columns) {
    const std::byte* begin = std::find_if(row, row + columns, is_set);
    const std::byte* end = std::find_if_not(begin, row + columns, is_set);
    if (std::any_of(end, row + columns, is_set)) return false;
    firsts.push_back(begin - row);
    lasts.push_back(end - row - 1);
  }
  Ints shape = holds.shape();
  shape.back() = 1;
  sight.positions = ops::integers(*patch_, first_integers(columns));
  sight.first = patch_->constant(from_integers(ElementType::i64, shape, firsts));
  sight.last = patch_->constant(from_integers(ElementType::i64, shape, lasts));
  return true;
}

void MaskReader::require(ValueId condition, bool is_wanted, Sight& sight, int depth) {
  Patch& patch = *patch_;
  if (const auto number = number_in(patch, condition); number && (*number != 0) == is_wanted) return;
  const auto follow = [&](ValueId part, bool is_part_wanted) { require(part, is_part_wanted, sight, depth + 1); };
  // Each step may fork, so this goes less deep than the rest.
  const Node* node = depth < kDeepestMask * 2 / 3 ? patch.graph().producer(condition) : nullptr;
  const Match<ops::Binary> binary{node, node != nullptr ? node->op.as<ops::Binary>() : nullptr};
  if (node != nullptr) {
    const ValueIds& in = node->inputs;
    const auto is_bool = [&](ValueId value) { return patch.element(value) == ElementType::boolean; };
    if (node->op == ops::Unary{ops::Unary::Function::logical_not}) return follow(in[0], !is_wanted);
    if (node->op.is<ops::Cast>() && (is_bool(in[0]) || is_bool(condition))) return follow(in[0], is_wanted);
    if (computes(binary, Logic::equal) && number_in(patch, in[1]) == 0) return follow(in[0], !is_wanted);
    if (computes(binary, is_wanted ? Logic::logical_and : Logic::logical_or)) {
      follow(in[0], is_wanted);
      return follow(in[1], is_wanted);
    }
    if (binary && require_order(binary, is_wanted, sight)) return;
    // Trilu is one of these.
    for (size_t side = 1; node->op.is<ops::Where>() && side <= 2; ++side) {
      const auto other = number_in(patch, in[3 - side]);
      if (!other || (*other != 0) == is_wanted) continue;
      follow(in[0], side == 1);
      return follow(in[side], is_wanted);
    }
  }
  ValueId holds = ops::cast(patch, condition, ElementType::boolean);
  if (!is_wanted) holds = ops::unary(patch, ops::Unary::Function::logical_not, holds);
  if (const Tensor* known = patch.constant_value(holds); known != nullptr && require_runs(*known, sight)) return;
  sight.keep = sight.keep ? ops::binary(patch, Logic::logical_and, sight.keep, holds) : holds;
}

std::optional<Choice> MaskReader::choice_of(ValueId mask) {
  const Patch& patch = *patch_;
  Choice choice{.bias = mask};
  if (const Tensor* constant = patch.constant_value(mask)) {
    for (int64_t i = 0; i < constant->size(); ++i) {
      const double value = real_at(*constant, i);
      if (value == 0) continue;
      if (!(value < 0) || (choice.fill != 0 && value != choice.fill)) return std::nullopt;
      choice.fill = value;
    }
    require(mask, false, choice.sight);
    return Choice{choice.sight, choice.fill};
  }
  for (int depth = 0; choice.bias && depth < kDeepestMask; ++depth) {
    const auto where = patch.producer<ops::Where>(choice.bias);
    const auto product = patch.producer<ops::Binary>(choice.bias);
    const auto is_fill = [&](ValueId value) {
      const auto number = value ? number_in(patch, value) : std::nullopt;
      return number && *number < 0 && (depth == 0 || *number == choice.fill);
    };
    if (where && (is_fill(where.input(1)) || is_fill(where.input(2)))) {
      const size_t side = is_fill(where.input(2)) ? 2 : 1;
      choice.fill = *number_in(patch, where.input(side));
      require(where.input(0), side == 2, choice.sight);
      choice.bias = number_in(patch, where.input(3 - side)) == 0 ? ValueId{} : where.input(3 - side);
    } else if (computes(product, Logic::mul) && (is_fill(product.input(0)) || is_fill(product.input(1)))) {
      const size_t side = is_fill(product.input(0)) ? 0 : 1;
      const double fill = *number_in(patch, product.input(side));
      const auto cast = patch.producer<ops::Cast>(product.input(1 - side));
      if (!cast || patch.element(cast.input(0)) != ElementType::boolean || !std::isfinite(fill)) break;
      choice.fill = fill;
      require(cast.input(0), false, choice.sight);
      choice.bias = {};
    } else {
      break;
    }
  }
  return choice.bias == mask ? std::nullopt : std::optional(choice);
}

}  // namespace brink::attention
