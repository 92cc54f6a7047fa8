#include <algorithm>

#include "formats/ir/read/node_reader.h"
#include "formats/ir/spellings.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/top_k.h"
#include "ops/layers/normalization.h"
#include "ops/layers/pool.h"
#include "ops/reduction/cumsum.h"
#include "ops/reduction/softmax.h"

// Reductions, and the normalisations that are made of them.
namespace brink::formats::ir {
namespace {

using namespace ops;
using U = Unary::Function;
using R = Reduce::Function;

ValueId reduce_layer(NodeReader& n) {
  return n.b.emit(Reduce{function_of(n.layer, kReduceLayers), n.data.flag("keep_dims")}, {n[0], n.list(1)});
}

ValueId cumulative_sum(NodeReader& n) {
  return n.b.emit(CumSum{n.data.flag("exclusive"), n.data.flag("reverse")},
                  {n[0], n.has(1) ? n[1] : scalar(n.b, ElementType::i64, 0)});
}

ValueIds top_k(NodeReader& n) {
  constexpr Spelling<bool> kLargest[] = {{"max", true}, {"min", false}};
  Builder& b = n.b;
  const Axis axis = n.data.integer("axis");
  const bool largest = n.data.choice("mode", kLargest);
  const ElementType index_type = n.element("index_element_type", "i32");
  // This is how IR spells ArgMax.
  if (single_number(b, n[1]) == 1 && !n.wants(0))
    return {{}, cast(b, b.emit(ArgReduce{largest, axis}, {n[0]}), index_type)};

  ValueIds best = b.emit_all(TopK{axis, largest}, {n[0], n.list(1)});
  if (n.data.word("sort") == "index") {
    const ValueIds ordered = b.emit_all(TopK{axis, false}, {best[1], n.list(1)});
    best = {b.emit(GatherElements{axis}, {best[0], ordered[1]}), ordered[0]};
  }
  return {best[0], cast(b, best[1], index_type)};
}

ValueId batch_norm(NodeReader& n) {
  // Version 1 is stored in the order of version 5 too.
  return n.b.emit(BatchNorm{n.data.real("epsilon")}, {n[0], n[1], n[2], n[3], n[4]});
}

Ints mvn_axes(const NodeReader& n) {
  if (n.has(1)) return n.axes(1);
  if (Ints axes = n.data.integers("reduction_axes"); !axes.empty()) return axes;
  Ints axes = first_integers(n.b.rank(n[0]));
  erase_if(axes, [first = n.data.flag("across_channels") ? 1 : 2](int64_t axis) { return axis < first; });
  return axes;
}

ValueId mean_variance_norm(NodeReader& n) {
  constexpr Spelling<bool> kInside[] = {{"inside_sqrt", true}, {"outside_sqrt", false}};
  Builder& b = n.b;
  const ValueId x = n[0];
  const float epsilon = n.data.real("eps");
  const bool scales = n.data.flag("normalize_variance");
  const bool inside = n.data.choice("eps_mode", kInside, "inside_sqrt");
  const Ints axes = b.shape(x).is_ranked() ? mvn_axes(n) : known_integers(b, n[1], "axes");

  const int64_t end = b.shape(x).is_ranked() ? static_cast<int64_t>(b.rank(x)) : 0;
  Ints trailing = first_integers(axes.size());
  for (int64_t& axis : trailing) axis += end - std::ssize(axes);
  if (scales && inside && !axes.empty() && axes == trailing) {
    if (axes[0] != 2 || axes.size() == 1 || !b.shape(x)[1].is_known()) return b.emit(LayerNorm{axes[0], epsilon}, {x});
    const int64_t channels = b.shape(x)[1].value();
    const auto per_channel = [&](double value) { return b.constant(filled(b.element(x), {channels}, value)); };
    return b.emit(GroupNorm{channels, epsilon}, {x, per_channel(1), per_channel(0)});
  }
  const ValueId centered = sub(b, x, reduce(b, R::mean, x, axes, true));
  if (!scales) return centered;
  const ValueId variance = reduce(b, R::mean, mul(b, centered, centered), axes, true);
  const ValueId margin = scalar_like(b, x, epsilon);
  return div(b, centered,
             inside ? unary(b, U::sqrt, add(b, variance, margin)) : add(b, unary(b, U::sqrt, variance), margin));
}

/// x / sqrt(guard(sum of squares, epsilon))
ValueId unit_length(Builder& b, ValueId x, ValueId axes, Binary::Function guard, float epsilon) {
  const ValueId squares = b.emit(Reduce{R::sum_square}, {x, axes});
  return div(b, x, unary(b, U::sqrt, binary(b, guard, squares, scalar_like(b, x, epsilon))));
}

ValueId normalize_l2(NodeReader& n) {
  constexpr Spelling<Binary::Function> kGuards[] = {{"add", Binary::Function::add}, {"max", Binary::Function::max}};
  // With no axes, each element is divided by itself.
  if (Builder& b = n.b; b.shape(n[1]) == Shape{0}) {
    const ValueId zero = scalar_like(b, n[0], 0);
    return where(b, binary(b, Binary::Function::equal, n[0], zero), zero, scalar_like(b, n[0], 1));
  }
  return unit_length(n.b, n[0], n.list(1), n.data.choice("eps_mode", kGuards), n.data.real("eps"));
}

ValueId local_response_norm(NodeReader& n) {
  Builder& b = n.b;
  const ValueId x = n[0];
  const LocalResponseNorm op{n.data.integer("size"), n.data.real("alpha"), n.data.real("beta"), n.data.real("bias")};
  if (op.size < 1 || op.size % 2 == 0) n.data.refuse("size");
  const Ints axes = n.axes(1);
  if (axes == Ints{1}) return b.emit(op, {x});
  if (axes.empty() || axes[0] != 2 || axes.size() != b.rank(x) - 2) {
    throw Unsupported("brink normalises across the channels or across all spatial axes, not across {}", axes);
  }
  Window window = Window::of(Ints(axes.size(), op.size));
  window.pads_before = window.pads_after = Ints(axes.size(), op.size / 2);
  const ValueId energy = mul(b, b.emit(AveragePool{window, true}, {mul(b, x, x)}), scalar_like(b, x, op.alpha));
  return div(b, x,
             binary(b, Binary::Function::pow, add(b, energy, scalar_like(b, x, op.bias)), scalar_like(b, x, op.beta)));
}

}  // namespace

Translations reduction_translations() {
  Translations readers = {
      {"BatchNormInference", batch_norm},
      {"CumSum", cumulative_sum},
      {"GRN",
       [](NodeReader& n) {
         return unit_length(n.b, n[0], integers(n.b, {1}), Binary::Function::add, n.data.real("bias"));
       }},
      {"GroupNormalization",
       [](NodeReader& n) {
         return n.b.emit(GroupNorm{n.data.integer("num_groups"), n.data.real("epsilon")}, {n[0], n[1], n[2]});
       }},
      {"LogSoftmax", [](NodeReader& n) { return n.b.emit(Softmax{n.data.integer("axis", 1), true}, {n[0]}); }},
      {"LRN", local_response_norm},
      {"MVN", mean_variance_norm},
      {"NormalizeL2", normalize_l2},
      {"SoftMax", [](NodeReader& n) { return n.b.emit(Softmax{n.data.integer("axis", 1)}, {n[0]}); }},
      {"TopK", top_k},
  };
  for (const auto& layer : kReduceLayers) readers.emplace_back(layer.type, reduce_layer);
  return readers;
}

}  // namespace brink::formats::ir
