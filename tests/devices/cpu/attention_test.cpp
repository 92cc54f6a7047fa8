// Attention, rotary embedding and RMS norm: the kernels against the operators, and the gathered operators against
// their spelled-out forms, which is what the reference evaluates.
#include <cfloat>
#include <cmath>

#include "base/numbers.h"
#include "devices/cpu/harness.h"
#include "graph/operators/build.h"
#include "ops/indexing/range.h"
#include "ops/layers/attention.h"
#include "ops/layers/matmul.h"
#include "ops/layers/rotary_embedding.h"
#include "ops/movement/expand.h"
#include "ops/movement/slice.h"
#include "ops/movement/split.h"
#include "ops/reduction/softmax.h"

namespace brink::testing {
namespace {

using Logic = ops::Binary::Function;

/// Any shape that broadcasts to `shape`. The last `kept` axes stay.
Ints narrowed_shape(Trial& t, Ints shape, size_t kept = 0) {
  for (size_t axis = 0; axis + kept < shape.size(); ++axis) shape[axis] = t.random.chance(0.4F) ? 1 : shape[axis];
  while (shape.size() > kept && shape[0] == 1 && t.random.chance(0.5F)) shape.erase(shape.begin());
  return shape;
}

Ints with_matrix(Ints leading, int64_t rows, int64_t columns) {
  leading.insert(leading.end(), {rows, columns});
  return leading;
}

/// `draw` gives each element.
ValueId drawn_input(Trial& t, ElementType type, const Ints& shape, const std::function<double()>& draw) {
  return t.input(shape, [&](const Ints& stored) {
    std::vector<double> values(product(stored));
    std::ranges::generate(values, draw);
    return from_reals(type, stored, values);
  });
}

/// Now and then all of it is false.
ValueId keep_mask(Trial& t, const Ints& shape) {
  const float share = t.random.pick({0.0F, 0.1F, 0.8F, 1.0F});
  return drawn_input(t, ElementType::boolean, shape, [&] { return t.random.chance(share); });
}

ValueId bias_mask(Trial& t, const Ints& shape) {
  const float share = t.random.pick({0.0F, 0.3F, 0.95F});
  const float deep = t.random.pick({-INFINITY, -FLT_MAX, -30.0F});
  return drawn_input(t, ElementType::f32, shape, [&] { return t.random.chance(share) ? deep : t.random.real(-2, 2); });
}

/// Mostly with contiguous rows, as a cache has.
ValueId heads_input(Trial& t, const Ints& shape) {
  return t.random.chance(0.6F) ? t.plain_input(t.random.floats(shape)) : t.input(shape);
}

/// Both on either side of what each kernel takes at once.
int64_t query_count(Trial& t) { return t.random.pick<int64_t>({1, 1, 1, 1, 2, 4, 5, 9, 17, 26, 50}); }
int64_t key_count(Trial& t) { return t.random.pick<int64_t>({1, 3, 8, 21, 48, 49, 107, 128, 203}); }

TEST(CpuAttention, EveryMaskGroupAndLayout) {
  const std::string steps = run_trials(150, [](Trial& t) {
    using Guard = ops::Attention::Guard;
    const Ints shared = t.sizes(t.random.integer(0, 2), 2);
    const ops::Attention op{.scale = t.random.real(0.1F, 1),
                            .softcap = t.random.pick({0.0F, 0.0F, 1.5F}),
                            .group = shared.empty() ? 1 : t.random.integer(1, 4),
                            .fill = t.random.pick({-INFINITY, -FLT_MAX, -3.0F}),
                            .adds_product = t.random.chance(0.5F),
                            .adds_bias = t.random.chance(0.5F),
                            .crops_masks = t.random.chance(0.3F),
                            .guard = t.random.pick({Guard::none, Guard::masked, Guard::nan})};
    Ints heads = shared;
    if (!heads.empty()) heads.back() *= op.group;
    const int64_t queries = query_count(t);
    const int64_t keys = t.random.chance(0.02F) ? 0 : key_count(t);
    const int64_t size = t.random.pick<int64_t>({1, 5, 16, 20, 36, 64});
    const int64_t columns = keys + (op.crops_masks ? 2 : 0);
    const auto cache = [&](int64_t width) {
      const Ints shape = with_matrix(shared, keys, width);
      return heads_input(t, op.group > 1 ? shape : narrowed_shape(t, shape, 2));
    };
    const auto bound = [&](int64_t low, int64_t high) {
      const Ints shape = narrowed_shape(t, with_matrix(heads, queries, 1));
      return drawn_input(t, ElementType::i64, shape, [&] { return t.random.integer(low, high); });
    };
    ValueIds inputs{t.input(with_matrix(heads, queries, size)), cache(size), cache(t.channels()), {}, {}, {}, {}, {}};
    if (t.random.chance(0.4F)) inputs[3] = bias_mask(t, narrowed_shape(t, with_matrix(heads, queries, columns)));
    if (t.random.chance(0.4F)) inputs[4] = keep_mask(t, narrowed_shape(t, with_matrix(heads, queries, columns)));
    if (t.random.chance(0.6F)) {
      Ints positions = first_integers(t.random.chance(0.1F) ? 1 : columns);
      for (int64_t& position : positions) position -= 3;
      inputs[5] = t.plain_input(integer_list(positions));
      const int64_t middle = t.random.integer(-4, keys);
      if (t.random.chance(0.5F)) inputs[6] = bound(middle - 9, middle);
      if (t.random.chance(0.8F)) inputs[7] = bound(middle - 1, middle + 20);
    }
    t.output(t.emit(op, inputs));
  });
  EXPECT_NE(steps.find("Attention:attention"), std::string::npos);
}

/// Spells out one attention of [2, heads, S, size] in one of the ways that exporters do.
class SpelledAttention {
 public:
  explicit SpelledAttention(Trial& trial)
      : t_(&trial),
        group_(trial.random.integer(1, 3)),
        queries_(query_count(trial)),
        keys_(key_count(trial)),
        is_folded_(trial.random.chance(0.3F)) {}

  ValueId emit() {
    Trial& t = *t_;
    const ValueId q = maybe_scaled(t.input({2, 2 * group_, queries_, kSize}));
    k_ = repeated_heads();
    const ValueId k = maybe_scaled(k_);
    ValueId scores = t.random.chance(0.4F) ? t.emit(ops::MatMul{true}, {q, k}) : t.emit(ops::MatMul{}, {q, swapped(k)});
    scores = maybe_scaled(scores);
    if (t.random.chance(0.2F)) scores = ops::mul(t, ops::unary(t, ops::Unary::Function::tanh, scores), real(3));
    ValueId weights = t.emit(ops::Softmax{t.random.pick<int64_t>({-1, 3})}, {masked(scores)});
    if (t.random.chance(0.5F))
      weights = ops::where(t, ops::unary(t, ops::Unary::Function::is_nan, weights), real(0), weights);
    return t.emit(ops::MatMul{}, {weights, repeated_heads()});
  }

 private:
  static constexpr int64_t kSize = 16;

  ValueId real(double value) const { return ops::scalar(*t_, ElementType::f32, value); }
  ValueId whole(int64_t value) const { return ops::scalar(*t_, ElementType::i64, static_cast<double>(value)); }
  ValueId negated(ValueId x) const { return ops::unary(*t_, ops::Unary::Function::logical_not, x); }

  ValueId maybe_scaled(ValueId x) const {
    return t_->random.chance(0.5F) ? x : ops::binary(*t_, t_->random.pick({Logic::mul, Logic::div}), x, real(1.5));
  }

  ValueId repeated_heads() const {
    Trial& t = *t_;
    const ValueId x = heads_input(t, {2, 2, keys_, kSize});
    if (group_ == 1) return x;
    const ValueId repeats = t.emit(ops::Expand{}, {ops::unsqueeze(t, x, {2}), ops::integers(t, {group_, 1, 1})});
    return ops::reshape(t, repeats, Ints{2, 2 * group_, -1, kSize});
  }

  ValueId swapped(ValueId k) const {
    Trial& t = *t_;
    if (t.random.chance(0.5F)) return ops::transpose(t, k, {0, 1, 3, 2});
    const ValueId flat = ops::transpose(t, ops::reshape(t, k, Ints{-1, keys_, kSize}), {0, 2, 1});
    return ops::reshape(t, flat, Ints{2, 2 * group_, kSize, keys_});
  }

  ValueId counting(int64_t start, int64_t count) const {
    const ValueId first = is_folded_ ? whole(start) : t_->plain_input(from_integers(ElementType::i64, {}, Ints{start}));
    if (t_->random.chance(0.3F)) return ops::add(*t_, ops::integers(*t_, first_integers(count)), first);
    const ValueId steps = t_->emit(ops::Range{}, {whole(0), whole(count), whole(1)});
    return ops::add(*t_, first, steps);
  }

  /// A causal mask, a window or both, perhaps with padding. It has `columns` columns.
  ValueId condition(int64_t columns) const {
    Trial& t = *t_;
    const ValueId rows = ops::unsqueeze(t, counting(t.random.integer(-2, keys_), queries_), {1});
    const ValueId keys = ops::unsqueeze(t, counting(0, columns), {0, 1, 2});
    const auto compared = [&](ValueId low, ValueId high) {
      const Logic function =
          t.random.pick({Logic::less, Logic::less_or_equal, Logic::greater, Logic::greater_or_equal});
      const ValueId holds = ops::binary(t, function, low, high);
      return function == Logic::less || function == Logic::less_or_equal ? holds : negated(holds);
    };
    const ValueId distance = ops::sub(t, rows, keys);
    // The Abs of integers has no kernel, and a mask that is cropped or has one column may stay whole.
    ValueId seen = columns > keys_ || keys_ == 1 || t.random.chance(0.8F)
                       ? compared(keys, rows)
                       : compared(ops::unary(t, ops::Unary::Function::abs, distance), whole(5));
    const auto also = [&](ValueId more) {
      seen = t.random.chance(0.7F) ? ops::binary(t, Logic::logical_and, seen, more)
                                   : negated(ops::binary(t, Logic::logical_or, negated(more), negated(seen)));
    };
    if (t.random.chance(0.4F)) also(compared(distance, whole(t.random.integer(0, 30))));
    if (t.random.chance(0.4F)) also(keep_mask(t, {2, 1, 1, columns}));
    return t.random.chance(0.4F) ? t.emit(ops::Expand{}, {seen, ops::integers(t, {2, 1, queries_, columns})}) : seen;
  }

  ValueId masked(ValueId scores) const {
    Trial& t = *t_;
    const double fill = t.random.pick({-INFINITY, -FLT_MAX, -3.0F});
    const auto bias = [&] { return bias_mask(t, narrowed_shape(t, {2, 2 * group_, queries_, keys_})); };
    const bool crops = t.random.chance(0.3F);
    ValueId seen = condition(keys_ + (crops ? 1 : 0));
    if (crops) {
      seen = t.emit(ops::Slice{}, {seen, ops::integers(t, {0}), ops::size_of_axis(t, k_, 2), ops::integers(t, {-1})});
    }
    const int64_t form = t.random.integer(0, 6);
    if (form == 0) return scores;
    if (form == 1) return ops::add(t, bias(), scores);
    if (form == 2) return ops::add(t, scores, ops::where(t, seen, bias(), real(fill)));
    if (form == 3)
      return ops::add(t, scores, ops::mul(t, real(-FLT_MAX), ops::cast(t, negated(seen), ElementType::f32)));
    const int64_t biased = t.random.integer(0, 3);
    if (biased == 0) scores = ops::add(t, scores, bias());
    scores = form == 4   ? ops::add(t, scores, ops::where(t, seen, real(0), real(fill)))
             : form == 5 ? ops::where(t, seen, scores, real(fill))
                         : ops::where(t, negated(seen), real(fill), scores);
    return biased == 1 ? ops::add(t, scores, bias()) : scores;
  }

  Trial* t_;
  int64_t group_;
  int64_t queries_;
  int64_t keys_;
  /// Whether positions are constants, so that the masks made of them are too.
  bool is_folded_;
  ValueId k_;
};

TEST(CpuAttention, IsGatheredFromEverySpelling) {
  const std::string steps = run_trials(120, [](Trial& t) { t.output(SpelledAttention(t).emit()); });
  EXPECT_NE(steps.find("Attention:attention"), std::string::npos);
  for (const char* left : {"Softmax", "MatMul", "IsNaN"}) EXPECT_EQ(steps.find(left), std::string::npos) << left;
}

TEST(CpuAttention, MeetsItsMaskWithTheHeadsApartFromTheBatch) {
  const std::string steps = run_trials(6, [](Trial& t) {
    const ValueId scores = t.emit(ops::MatMul{}, {t.input({6, 5, 8}), t.input({6, 8, 7})});
    const ValueId masked = ops::add(t, ops::reshape(t, scores, Ints{2, 3, 5, 7}), bias_mask(t, {2, 1, 5, 7}));
    const ValueId weights = t.emit(ops::Softmax{}, {ops::reshape(t, masked, Ints{6, 5, 7})});
    t.output(t.emit(ops::MatMul{}, {weights, t.input({6, 7, 4})}));
  });
  EXPECT_EQ(steps.find("Softmax"), std::string::npos);
}

TEST(CpuAttention, KeepsTheSizesThatOnlyAnExpandedMaskHas) {
  run_trials(6, [](Trial& t) {
    const ValueId mask = t.emit(ops::Expand{}, {t.input({7}), ops::integers(t, {3, 5, 1})});
    const ValueId scores = ops::add(t, t.emit(ops::MatMul{}, {t.input({1, 1, 8}), t.input({1, 8, 7})}), mask);
    t.output(t.emit(ops::MatMul{}, {t.emit(ops::Softmax{}, {scores}), t.input({7, 4})}));
  });
}

TEST(CpuAttention, WeightsThatAreNeededElsewhereStay) {
  Trial t(1);
  const ValueId weights = t.emit(ops::Softmax{}, {t.emit(ops::MatMul{}, {t.input({2, 5, 8}), t.input({2, 8, 7})})});
  t.output(t.emit(ops::MatMul{}, {weights, t.input({2, 7, 4})}));
  t.output(weights);
  ASSERT_TRUE(t.agrees());
  EXPECT_FALSE(t.ever_ran("attention"));
}

TEST(CpuRotaryEmbedding, AgreesWithItsDefinition) {
  run_trials(40, [](Trial& t) {
    Ints shape = t.sizes(t.random.integer(1, 4), 4);
    const int64_t width = shape.back() = 2 * t.channels();
    const ValueIds tables{t.input(narrowed_shape(t, shape, 1)), t.input(narrowed_shape(t, shape, 1))};
    shape.back() = width + t.random.pick({0, 0, 3});
    t.output(t.emit(ops::RotaryEmbedding{t.random.chance(0.5F)}, {t.input(shape), tables[0], tables[1]}));
  });
}

TEST(CpuRotaryEmbedding, IsGatheredFromEverySpelling) {
  const std::string steps = run_trials(60, [](Trial& t) {
    const int64_t half = t.random.integer(1, 20);
    const int64_t rest = t.random.pick({0, 4});
    const bool interleaved = t.random.chance(0.5F);
    const ValueId whole = t.input({2, 3, 5, 2 * half + rest});
    const ValueId x = rest > 0 ? ops::slice(t, whole, 3, 0, 2 * half) : whole;
    const ValueIds pair =
        interleaved             ? ValueIds{ops::slice(t, x, -1, 0, INT64_MAX, 2), ops::slice(t, x, -1, 1, INT64_MAX, 2)}
        : t.random.chance(0.5F) ? t.emit_all(ops::Split{-1, 2}, {x})
                                : ValueIds{ops::slice(t, x, 3, 0, half), ops::slice(t, x, 3, half, INT64_MAX)};
    const auto joined = [&](ValueId a, ValueId b) {
      if (!interleaved) return ops::concat(t, {a, b}, -1);
      return ops::reshape(t, ops::concat(t, {ops::unsqueeze(t, a, {4}), ops::unsqueeze(t, b, {4})}, 4),
                          Ints{2, 3, 5, -1});
    };
    const auto times = [&](ValueId a, ValueId b) {
      return t.random.chance(0.5F) ? ops::mul(t, a, b) : ops::mul(t, b, a);
    };
    const bool is_by_rows = t.random.chance(0.5F);
    const ValueId cosines = t.input({2, 1, 5, is_by_rows ? 2 * half : half});
    const ValueId sines = t.input({5, is_by_rows ? 2 * half : half});
    const ValueId y = is_by_rows
                          ? ops::add(t, times(x, cosines),
                                     times(joined(ops::unary(t, ops::Unary::Function::neg, pair[1]), pair[0]), sines))
                          : joined(ops::sub(t, times(pair[0], cosines), times(pair[1], sines)),
                                   ops::add(t, times(pair[1], cosines), times(pair[0], sines)));
    t.output(rest > 0 ? ops::concat(t, {y, ops::slice(t, whole, 3, 2 * half, INT64_MAX)}, 3) : y);
  });
  EXPECT_NE(steps.find("RotaryEmbedding:rotary"), std::string::npos);
  EXPECT_EQ(steps.find("Mul"), std::string::npos);
}

TEST(CpuRmsNorm, IsGatheredFromEverySpelling) {
  const std::string steps = run_trials(40, [](Trial& t) {
    using enum ops::Unary::Function;
    const Ints shape{2, 3, t.channels()};
    const ValueId x = t.input(shape);
    const Ints axes = t.random.chance(0.8F) ? Ints{-1} : Ints{1, 2};
    const ValueId mean = ops::reduce(t, ops::Reduce::Function::mean, ops::mul(t, x, x), axes, true);
    const ValueId squares = ops::add(t, mean, ops::scalar_like(t, x, 0.01));
    const int64_t form = t.random.integer(0, 3);
    const ValueId root = form == 3 ? ValueId{} : ops::unary(t, sqrt, squares);
    const ValueId y = form == 0   ? ops::div(t, x, root)
                      : form == 1 ? ops::mul(t, x, ops::unary(t, reciprocal, root))
                      : form == 2 ? ops::mul(t, ops::div(t, ops::scalar_like(t, x, 1), root), x)
                                  : ops::mul(t, x, ops::binary(t, Logic::pow, squares, ops::scalar_like(t, x, -0.5)));
    t.output(t.random.chance(0.7F) ? ops::mul(t, t.weights({shape.back()}), y) : y);
  });
  EXPECT_NE(steps.find("RmsNorm:rms_norm"), std::string::npos);
  EXPECT_EQ(steps.find("Mul"), std::string::npos);
}

}  // namespace
}  // namespace brink::testing
