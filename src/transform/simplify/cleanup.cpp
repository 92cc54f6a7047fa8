#include <algorithm>
#include <cmath>
#include <utility>

#include "base/numbers.h"
#include "graph/operators/build.h"
#include "ops/elementwise/cast.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/movement/concat.h"
#include "ops/movement/expand.h"
#include "ops/movement/pad.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/movement/split.h"
#include "ops/movement/tile.h"
#include "ops/vision/resize.h"
#include "transform/simplify/matching.h"
#include "transform/simplify/rules.h"

namespace brink::simplification {
namespace {

/// For these, keeping the shape and every axis in place is doing nothing.
bool only_moves_elements(const Op& op) {
  return op.is<ops::Slice>() || op.is<ops::Pad>() || op.is<ops::Resize>() || op.is<ops::Expand>() || op.is<ops::Tile>();
}

bool is_no_op(const Patch& patch) {
  const Op& op = patch.node().op;
  if (op.is<ops::Identity>()) return true;
  if (const auto* cast = op.as<ops::Cast>()) return cast->to == patch.element(patch.input(0));
  if (const auto* split = op.as<ops::Split>()) return split->count == 1;
  if (op.is<ops::Concat>()) return patch.node().inputs.size() == 1;
  if (!ops::only_reshapes(op) && !only_moves_elements(op)) return false;

  const Shape& shape = patch.shape(patch.input(0));
  if (shape != patch.shape(patch.output())) return false;
  for (size_t axis = 0; only_moves_elements(op) && axis < shape.rank(); ++axis) {
    if (!op.carried_axis(patch.inputs(), 0, axis)) return false;
  }
  return true;
}

/// x + 0 turns -0 into 0, and so does x - (-0). A model may rely on that before it divides or takes an angle.
bool keeps_negative_zero(const Tensor& zeros, ops::Binary::Function function) {
  const std::vector<double> values = to_reals(zeros);
  return std::all_of(values.begin(), values.end(),
                     [&](double zero) { return std::signbit(zero) == (function == ops::Binary::Function::add); });
}

/// The sign of a zero that one of these gives is anyone's choice.
bool is_sum(const Node* node) { return node != nullptr && (node->op.is<ops::Conv>() || node->op.is<ops::MatMul>()); }

/// A Reshape of x to `shape` by constant sizes, where -1 or 0 can stand for those that vary.
ValueId reshape_by_constants(Patch& patch, ValueId x, const Shape& shape) {
  if (!shape.is_ranked()) return {};
  Ints sizes;
  for (const Dim& dim : shape.dims()) sizes.push_back(dim.known().value_or(-1));
  const auto open = std::count(sizes.begin(), sizes.end(), -1);
  // -1 fits any number of elements, so it must not take the place of a size that might not.
  if (open > 0 && !(patch.shape(x).is_ranked() && patch.shape(x).element_count() == shape.element_count())) return {};
  if (std::count(sizes.begin(), sizes.end(), 0) > 0) return open == 0 ? ops::reshape(patch, x, sizes) : ValueId{};
  if (open <= 1) return ops::reshape(patch, x, sizes);

  const Shape& from = patch.shape(x);
  bool may_be_empty = false;
  for (size_t axis = 0; from.is_ranked() && axis < std::min(from.rank(), shape.rank()); ++axis) {
    if (sizes[axis] != -1 || from[axis] != shape[axis]) continue;
    sizes[axis] = 0;
    may_be_empty = may_be_empty || !provably_at_most(1, from[axis]);
  }
  if (std::count(sizes.begin(), sizes.end(), -1) > (may_be_empty ? 0 : 1)) return {};
  return patch.emit(ops::Reshape{.zero_copies = true}, {x, ops::integers(patch, sizes)});
}

/// Readers repeat lists of axes and the like. Larger constants are the same only if they share their memory.
constexpr size_t kMostComparedBytes = 256;

size_t hash_of(const Graph& graph, const Node& node) {
  size_t hash = std::hash<std::string_view>()(node.op.name());
  for (const ValueId input : node.inputs) {
    const Tensor* constant = input ? graph.constant(input) : nullptr;
    size_t part = input.index;
    if (constant != nullptr) {
      part = constant->size_bytes() > kMostComparedBytes
                 ? std::hash<const std::byte*>()(constant->data())
                 : std::hash<std::string_view>()(
                       {reinterpret_cast<const char*>(constant->data()), constant->size_bytes()});
    }
    hash = hash * 31 + part;
  }
  return hash;
}

bool computes_the_same(const Graph& graph, const Node& a, const Node& b) {
  const auto same = [&](ValueId x, ValueId y) {
    return x == y || (x && y && graph.constant(x) != nullptr && identical(*graph.constant(x), graph.fact(y).constant));
  };
  return a.op == b.op && std::equal(a.inputs.begin(), a.inputs.end(), b.inputs.begin(), b.inputs.end(), same);
}

class CommonSubexpressions {
 public:
  ValueIds operator()(Patch& patch) {
    const Node& node = patch.node();
    if (!node.op.is_foldable() || node.outputs.empty()) return {};
    const Graph& graph = patch.graph();
    const size_t index = graph.nodes().size() - 1;
    if (!seen_.empty() && index <= seen_.back().node) {  // Another round has begun.
      seen_.clear();
      buckets_.clear();
    }
    if (seen_.size() >= buckets_.size()) rehash();

    const size_t hash = hash_of(graph, node);
    const auto is_read = [&](ValueId output) { return patch.uses(output) > 0; };
    for (std::int32_t entry = bucket(hash); entry >= 0; entry = seen_[entry].next) {
      if (seen_[entry].hash != hash) continue;
      const Node& earlier = graph.nodes()[seen_[entry].node];
      const bool alive = &earlier != &node && std::any_of(earlier.outputs.begin(), earlier.outputs.end(), is_read);
      if (alive && computes_the_same(graph, earlier, node)) return earlier.outputs;
    }
    seen_.push_back({hash, index});
    link(seen_.size() - 1);
    return {};
  }

 private:
  struct Entry {
    size_t hash = 0;
    size_t node = 0;
    std::int32_t next = -1;
  };

  std::int32_t& bucket(size_t hash) { return buckets_[hash % buckets_.size()]; }
  void link(size_t entry) {
    seen_[entry].next = std::exchange(bucket(seen_[entry].hash), static_cast<std::int32_t>(entry));
  }
  void rehash() {
    buckets_.assign(4 * seen_.size() + 61, -1);
    for (size_t entry = 0; entry < seen_.size(); ++entry) link(entry);
  }

  // A hash table in two arrays. The standard one allocates each entry, and on a large graph spends its time on misses.
  std::vector<Entry> seen_;
  std::vector<std::int32_t> buckets_;
};

}  // namespace

ValueIds remove_no_op(Patch& patch) { return is_no_op(patch) ? ValueIds{patch.input(0)} : ValueIds{}; }

ValueIds remove_neutral_operand(Patch& patch) {
  using enum ops::Binary::Function;
  const auto binary = with_constant(patch.graph(), current<ops::Binary>(patch));
  if (!binary) return {};
  const auto function = binary->function;
  const bool commutes = function == add || function == mul;
  if (!commutes && (binary->constant_first || (function != sub && function != div && function != pow))) return {};
  if (!is_all(binary->constant, function == add || function == sub ? 0 : 1)) return {};
  const bool is_neutral = (function != add && function != sub) || !is_float(binary->constant.type()) ||
                          keeps_negative_zero(binary->constant, function) || is_sum(patch.graph().producer(binary->x));
  return is_neutral ? ValueIds{binary->x} : ValueIds{};
}

ValueIds remove_empty_parts(Patch& patch) {
  const auto concat = current<ops::Concat>(patch);
  if (!concat || !patch.inputs().all_ranked()) return {};
  const size_t axis = concat.op->axis.in(patch.rank(patch.output()));
  ValueIds parts = patch.node().inputs;
  erase_if(parts, [&](ValueId part) { return patch.shape(part)[axis] == 0; });
  if (parts.size() == patch.node().inputs.size() || parts.empty()) return {};
  return {ops::concat(patch, std::move(parts), concat.op->axis)};
}

ValueIds merge_reshapes(Patch& patch) {
  if (!ops::only_reshapes(patch.node().op)) return {};
  const Node* earlier = patch.graph().producer(patch.input(0));
  if (earlier == nullptr || !ops::only_reshapes(earlier->op)) return {};
  const ValueId x = earlier->inputs[0];
  const Shape& shape = patch.shape(patch.output());
  if (patch.shape(x) == shape) return {x};
  if (patch.uses(patch.input(0)) == 1) patch.absorb(*earlier);
  if (const ValueId merged = reshape_by_constants(patch, x, shape)) return {merged};
  const auto reshape = current<ops::Reshape>(patch);
  return reshape && !reshape.op->zero_copies ? ValueIds{ops::reshape(patch, x, patch.input(1))} : ValueIds{};
}

ValueIds fix_reshape_sizes(Patch& patch) {
  if (!current<ops::Reshape>(patch) || patch.constant_value(patch.input(1)) != nullptr) return {};
  const ValueId fixed = reshape_by_constants(patch, patch.input(0), patch.shape(patch.output()));
  return fixed ? ValueIds{fixed} : ValueIds{};
}

Rule common_subexpressions() { return CommonSubexpressions(); }

}  // namespace brink::simplification
