// Attention, as it is spelled out: scores for each pair of frames, masks and biases, a softmax over the keys, and a
// product with the values. The walk builds none of the nodes on pairs until it comes to that product. They are then
// built backwards from it, for one tile: a chunk of queries, by the keys that those may see (band.cpp).
//
// The keys and values of the tile come from a history, or from a state that grows if the look-back has no end. What
// follows from positions alone becomes a constant if it repeats from tile to tile. If not, it is looked up in its
// table, or computed by the model's own nodes from the stream's positions.
#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/errors.h"
#include "base/numbers.h"
#include "graph/operators/build.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/where.h"
#include "ops/layers/matmul.h"
#include "ops/movement/expand.h"
#include "ops/movement/reshape.h"
#include "ops/movement/transpose.h"
#include "ops/quantized/quantize_linear.h"
#include "ops/reduction/softmax.h"
#include "transform/stream/masks.h"
#include "transform/stream/rules.h"

namespace brink::stream {
namespace {

/// A mask that lowers scores by more than this hides them from any model that works.
constexpr double kCertainGap = 1e8;
constexpr int64_t kMostTileElements = int64_t{1} << 26;

/// A value of the source, with the axes on which the tile cuts it.
using Operand = std::pair<ValueId, PairAxes>;

class AttentionTile {
 public:
  AttentionTile(Walk& walk, const Flow& values)
      : walk_(walk), b_(walk.timeline()), values_(b_.padded(values)), length_(short_length(walk, values_.length)) {}

  /// Emits the walk's product of `weights`, its input of that number, and the values.
  Flow build(const Operand& weights, size_t input, size_t output_axis) {
    if (!is_softmax_or_zero(weights) || softmax_ == nullptr) throw Blocked{std::string(kRelatesEveryFrame)};
    plan(weights);
    find_band();
    for (const Operand& operand : std::exchange(known_, {})) plan(operand);
    place();

    ValueIds inputs(2);
    inputs[input] = emit(weights);
    // A factor may be rubbish where a key is not real.
    if (has_factors_) inputs[input] = if_real(inputs[input], weights.second, 0);
    inputs[1 - input] = keys_of(b_.zeroed(values_, true, passes_end_));
    Flow result = query_timing_.with(b_.emit(walk_.node().op, inputs), output_axis);
    result.is_steady = false;
    result.hop = 0;
    return result;
  }

 private:
  /// How an operand gets into the tile.
  struct Term {
    enum class Kind : std::uint8_t { fixed, frames, repeating, table, node };
    Kind kind = Kind::fixed;
    Flow flow = {};
    std::vector<PairAxes> input_axes = {};
    ValueId tile = {};
  };

  std::vector<PairAxes> input_axes(const Node& node, PairAxes axes) {
    if (&node == softmax_) return {axes};
    return axes_of_inputs(node, walk_.facts_at(node, values_.length.input(), length_).inputs(), axes);
  }

  /// Whether the value is zero wherever one softmax over the keys is, which this finds.
  bool is_softmax_or_zero(const Operand& operand) {
    const auto [value, axes] = operand;
    if (walk_.is_known(value)) {
      const std::vector<double> numbers = to_reals(walk_.tensor_at(value, values_.length.input(), length_));
      return std::ranges::all_of(numbers, [](double number) { return number == 0; });
    }
    if (!walk_.has_pairs(value)) return false;
    if (const auto kept = keeps_zeros_.find(operand); kept != keeps_zeros_.end()) return kept->second;
    const Descent descent(depth_);
    return keeps_zeros_[operand] = keeps_zeros(*walk_.source().producer(value), axes);
  }

  bool keeps_zeros(const Node& node, PairAxes axes) {
    using Function = ops::Binary::Function;
    const Op& op = node.op;
    if (const auto* softmax = op.as<ops::Softmax>()) {
      const size_t rank = walk_.fact_at(node.inputs[0], values_.length.input(), length_).type.shape.rank();
      if (softmax->log || softmax->axis.in(rank) != axes.key || softmax_ != nullptr) return false;
      softmax_ = &node;
      scores_ = {node.inputs[0], axes};
      return true;
    }
    const std::vector<PairAxes> from = input_axes(node, axes);
    const auto keeps = [&](size_t input) { return is_softmax_or_zero({node.inputs[input], from[input]}); };
    if (const auto* binary = op.as<ops::Binary>()) {
      has_factors_ = true;
      return binary->function == Function::mul ? keeps(0) || keeps(1) : binary->function == Function::div && keeps(0);
    }
    if (op.is<ops::Where>()) return keeps(1) && keeps(2);
    const bool moves = op.is<ops::Transpose>() || op.is<ops::Expand>() || ops::only_reshapes(op);
    return (moves || op.is<ops::Cast>() || op.is<ops::QuantizeLinear>() || op.is<ops::DequantizeLinear>()) && keeps(0);
  }

  /// What follows from positions waits until the band is known.
  void plan(const Operand& operand) {
    const auto [value, axes] = operand;
    if (!value || terms_.contains(operand)) return;
    const Descent descent(depth_);
    const bool has_one_axis = axes.query.has_value() != axes.key.has_value();
    const size_t axis = axes.query.value_or(axes.key.value_or(0));
    const Flow* flow = walk_.flow_of(value);
    if (!axes.query && !axes.key) {
      terms_[operand] = {};
    } else if (has_one_axis && flow != nullptr && flow->kind == Flow::Kind::frames && flow->axis == axis) {
      add_frames(operand, b_.padded(*flow));
    } else if (walk_.is_known(value)) {
      band_ == nullptr ? known_.push_back(operand) : plan_known(operand);
    } else if (has_one_axis && flow == nullptr && !walk_.has_pairs(value)) {
      add_frames(operand, stream_table(walk_, value, axis, values_));
    } else {
      plan_node(operand);
    }
  }

  void add_frames(const Operand& operand, const Flow& flow) {
    Term& term = terms_[operand] = {Term::Kind::frames, flow};
    (operand.second.query ? queries_ : keys_).push_back(&term.flow);
  }

  void plan_known(const Operand& operand) {
    const auto [value, axes] = operand;
    if (repeats_with(walk_, *band_, scores_, value, axes)) {
      terms_[operand] = {Term::Kind::repeating};
    } else if (walk_.has_fixed_length() || (band_->most_keys && !band_->far_length)) {
      if (!is_same_at_any_length(walk_, *band_, scores_, value, axes)) {
        throw Blocked{"has a mask or a bias that changes with the length of"};
      }
      terms_[operand] = {Term::Kind::table};
      reads_table_ = true;
    } else {
      plan_node(operand);
    }
  }

  void plan_node(const Operand& operand) {
    const Node* node = walk_.source().producer(operand.first);
    const std::vector<PairAxes> from = node != nullptr ? input_axes(*node, operand.second) : std::vector<PairAxes>{};
    if (node == nullptr) throw Blocked{"has a mask or a bias that is not known ahead of time, for"};
    if (!works_on_parts(*node, from, operand.second)) {
      throw Blocked{format("has scores that {} needs all of, in", describe(*node))};
    }
    terms_[operand] = {.kind = Term::Kind::node, .input_axes = from};
    for (size_t i = 0; i < from.size(); ++i) plan({node->inputs[i], from[i]});
  }

  void find_band() {
    if (queries_.empty()) throw Blocked{std::string(kRelatesEveryFrame)};
    walk_.require_same_rate(queries_[0]->length, values_.length);
    if (queries_[0]->length.input() != values_.length.input()) {
      b_.rules().equal.push_back({queries_[0]->length, values_.length, b_.subject()});
    }
    scores_.keys = values_.length;
    scores_.queries = queries_[0]->length.input() == values_.length.input() ? queries_[0]->length : values_.length;
    band_ = &band_of(walk_, scores_);
    walk_.require_multiple(values_.length, band_->period());
    std::vector<std::string>& assumptions = b_.rules().assumptions;
    if (band_->gap < kCertainGap && assumptions.empty()) {
      assumptions.push_back(
          format("{} gets a mask that lowers scores by {} and not to -inf, so the stream is exact while the scores of "
                 "one frame differ by much less than that",
                 describe(*softmax_), std::llround(band_->gap)));
    }
  }

  /// Delays the queries until their last keys have come, and finds the frames of the tile in the first step.
  void place() {
    const int64_t chunk = b_.frames(values_);
    if (reads_table_ || band_->most_keys) {
      const int64_t rows = reads_table_ ? scores_.keys(band_->length) : *band_->most_keys;
      b_.rules().at_most.push_back({values_.length, rows, describe(*softmax_) + " gets a mask"});
    }
    if (reads_table_) {
      const auto positions = [&](const Length& length) {
        return Flow{.value = b_.slot_numbers_up_to(chunk, length(band_->length) - 1), .length = length};
      };
      queries_.push_back(&(query_positions_ = positions(scores_.queries)));
      keys_.push_back(&(key_positions_ = positions(scores_.keys)));
    }
    // Rubbish after the end would reach a real query as 0 times NaN.
    passes_end_ = chunk > 1 || band_->last[0] > 0 || scores_.queries != scores_.keys;
    if (passes_end_ || band_->grows) values_ = b_.settled(values_);
    keys_.push_back(&values_);
    align(walk_, keys_);

    const auto keys_for = [&](int64_t delay) {
      int64_t first = INT64_MAX;
      int64_t last = INT64_MIN;
      for (int64_t query = -delay; query < chunk - delay; ++query) {
        first = std::min(first, query + band_->first[band_->phase(query)]);
        last = std::max(last, query + band_->last[band_->phase(query)]);
      }
      return Slots{first, last - first + 1};
    };
    int64_t delay = std::ranges::max(queries_, {}, &Flow::delay)->delay;
    for (;; ++delay) {
      key_frames_ = keys_for(delay);
      if (key_frames_.first + key_frames_.count <= chunk - values_.delay) break;
    }
    query_frames_ = {-delay, chunk};
    if (checked_multiply(chunk, key_frames_.count) > kMostTileElements) {
      throw Blocked{format("would need {} by {} scores in each step for", chunk, key_frames_.count)};
    }
    for (Flow* flow : queries_) *flow = b_.delayed(*flow, delay);
    align(walk_, queries_);
    query_timing_ = *queries_[0];
    query_timing_.delay = delay;

    const Slots slots = band_->grows ? Slots{0, chunk} : key_slots();
    real_keys_ = b_.is_real(values_, slots, true, passes_end_);
    if (!real_keys_) return;
    real_keys_ = ops::reshape(b_, real_keys_, Ints{slots.count});
    if (!band_->grows) return;
    // Other runtimes keep no state of bools.
    const ValueId so_far = b_.recall_all(ops::cast(b_, real_keys_, ElementType::f32), 0);
    real_keys_ = ops::binary(b_, ops::Binary::Function::greater, so_far, ops::scalar_like(b_, so_far, 0));
  }

  Slots key_slots() const { return {key_frames_.first + values_.delay, key_frames_.count}; }

  ValueId keys_of(const Flow& flow) {
    return band_->grows ? b_.recall_all(flow.value, flow.axis) : b_.recall(flow.value, flow.axis, key_slots());
  }

  /// A list along one axis of a tensor of that rank.
  ValueId laid_along(ValueId list, size_t axis, size_t rank) {
    Ints sizes(rank, 1);
    sizes[axis] = -1;
    return ops::reshape(b_, list, sizes);
  }

  ValueId if_real(ValueId x, PairAxes axes, double otherwise) {
    if (!real_keys_ || !axes.key) return x;
    return ops::where(b_, laid_along(real_keys_, *axes.key, b_.rank(x)), x, ops::scalar_like(b_, x, otherwise));
  }

  /// With -inf for the keys that are not real, and for those outside the band, where a constant means nothing.
  ValueId hidden_outside(ValueId scores, PairAxes axes) {
    constexpr double kHidden = -std::numeric_limits<double>::infinity();
    if (band_->grows) return if_real(scores, axes, kHidden);
    Ints sizes(b_.rank(scores), 1);
    sizes[*axes.query] = query_frames_.count;
    sizes[*axes.key] = key_frames_.count;
    const Matrices tile(sizes, axes);
    Ints holds(static_cast<size_t>(product(sizes)));
    for (int64_t row = 0; row < tile.rows; ++row) {
      for (int64_t column = 0; column < tile.columns; ++column) {
        holds[tile.at(row, column)] = band_->holds(query_frames_.first + row, key_frames_.first + column) ? 1 : 0;
      }
    }
    if (std::ranges::count(holds, 0) == 0 && real_keys_) return if_real(scores, axes, kHidden);
    ValueId is_seen = b_.constant(from_integers(ElementType::boolean, sizes, holds));
    if (real_keys_) {
      const ValueId is_real = laid_along(real_keys_, *axes.key, sizes.size());
      is_seen = ops::binary(b_, ops::Binary::Function::logical_and, is_seen, is_real);
    }
    return ops::where(b_, is_seen, scores, ops::scalar_like(b_, scores, kHidden));
  }

  ValueId emit(const Operand& operand) {
    if (!operand.first) return {};
    Term& term = terms_.at(operand);
    if (!term.tile) term.tile = emit_term(term, operand.first, operand.second);
    return term.tile;
  }

  ValueId emit_term(const Term& term, ValueId value, PairAxes axes) {
    if (term.kind == Term::Kind::fixed) return walk_.fixed_value(value);
    if (term.kind == Term::Kind::frames) return axes.query ? term.flow.value : keys_of(term.flow);
    if (term.kind == Term::Kind::node) return emit_node(*walk_.source().producer(value), term.input_axes, value, axes);
    const Tensor whole = Sampler(walk_, values_.length.input(), band_->length).known(value, axes);
    if (term.kind == Term::Kind::repeating) {
      return b_.constant(repeated_part(whole, axes, *band_, query_frames_, key_frames_));
    }
    ValueId part = walk_.has_fixed_length() ? walk_.fixed_value(value) : b_.constant(whole);
    if (axes.query) part = ops::gather(b_, part, query_positions_.value, static_cast<int64_t>(*axes.query));
    if (axes.key) part = ops::gather(b_, part, keys_of(key_positions_), static_cast<int64_t>(*axes.key));
    return part;
  }

  ValueId emit_node(const Node& node, const std::vector<PairAxes>& from, ValueId value, PairAxes axes) {
    const bool expands = node.op.is<ops::Expand>();
    ValueIds inputs;
    for (size_t i = 0; i < (takes_sizes(node.op) ? 1 : from.size()); ++i)
      inputs.push_back(emit({node.inputs[i], from[i]}));

    const Origins product_origins = b_.origins();
    b_.set_origins(node.origins);
    ValueId result;
    if (takes_sizes(node.op)) {
      const Ints whole = walk_.fact_at(value, values_.length.input(), length_).type.shape.sizes();
      const Ints sizes = sizes_of_part(whole, axes, b_.shape(inputs[0]), expands ? PairAxes{} : from[0]);
      result = b_.emit(expands ? Op(ops::Expand{}) : Op(ops::Reshape{}), {inputs[0], ops::integers(b_, sizes)});
    } else {
      if (&node == softmax_) inputs[0] = hidden_outside(inputs[0], axes);
      if (const auto harmless = harmless_operand(node.op); harmless && !is_float(b_.element(inputs[1]))) {
        inputs[1] = if_real(if_query_is_real(inputs[1], from[1], *harmless), from[1], *harmless);
      }
      const auto output = std::ranges::find(node.outputs, value) - node.outputs.begin();
      result = b_.emit_all(node.op, inputs).at(static_cast<size_t>(output));
    }
    b_.set_origins(product_origins);
    return result;
  }

  ValueId if_query_is_real(ValueId x, PairAxes axes, double otherwise) {
    if (!axes.query) return x;
    const bool knows_end = query_timing_.delay >= -query_timing_.length(0);
    const ValueId is_real = b_.is_real(query_timing_, {0, query_frames_.count}, true, knows_end);
    if (!is_real) return x;
    return ops::where(b_, laid_along(is_real, *axes.query, b_.rank(x)), x, ops::scalar_like(b_, x, otherwise));
  }

  Walk& walk_;
  Timeline& b_;
  Flow values_;
  /// Of the input, for the shapes of the source.
  int64_t length_;
  int depth_ = 0;

  const Node* softmax_ = nullptr;
  Scores scores_;
  bool has_factors_ = false;
  std::map<Operand, bool> keeps_zeros_;
  Band* band_ = nullptr;

  std::map<Operand, Term> terms_;
  std::vector<Operand> known_;
  std::vector<Flow*> queries_;
  std::vector<Flow*> keys_;
  bool reads_table_ = false;
  Flow query_positions_;
  Flow key_positions_;

  /// The tile in the first step, in frames.
  Slots query_frames_;
  Slots key_frames_;
  Flow query_timing_;
  bool passes_end_ = false;
  /// A list of bools; none if all are real.
  ValueId real_keys_;
};

}  // namespace

std::optional<PairAxes> carried_pairs(Walk& walk, size_t input, PairAxes axes, const Length& length) {
  const Op& op = walk.node().op;
  if (op.is<ops::Softmax>()) return axes;
  const InputFacts facts = walk.facts_at(length.input(), short_length(walk, length));
  const PairAxes carried{op.carried_axis(facts.inputs(), input, *axes.query),
                         op.carried_axis(facts.inputs(), input, *axes.key)};
  return carried.query && carried.key ? std::optional(carried) : std::nullopt;
}

Flow stream_attention(Walk& walk, size_t input, PairAxes axes, const Length& length) {
  const Node& node = walk.node();
  const Flow* values = node.op.is<ops::MatMul>() ? walk.flow(1 - input) : nullptr;
  if (values == nullptr || values->kind != Flow::Kind::frames) throw Blocked{std::string(kRelatesEveryFrame)};
  const InputFacts facts = walk.facts_at(length.input(), short_length(walk, length));
  const auto carried = [&](size_t of, size_t axis) { return node.op.carried_axis(facts.inputs(), of, axis); };
  if (carried(1 - input, values->axis)) throw Blocked{std::string(kRelatesEveryFrame)};
  if (carried(input, *axes.key)) std::swap(axes.query, axes.key);
  return AttentionTile(walk, *values).build({node.inputs[input], axes}, input, carried(input, *axes.query).value());
}

}  // namespace brink::stream
