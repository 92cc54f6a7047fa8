#include <cmath>
#include <numbers>

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/tensorflow/read/node_reader.h"
#include "ops/core/elements.h"
#include "ops/elementwise/where.h"
#include "ops/movement/pad.h"

// Arithmetic that TensorFlow spells or defines in its own way.
namespace brink::formats::tensorflow {
namespace {

using namespace ops;
using tf_ops::Call;

/// A value as factor * base.
struct Multiple {
  ValueId base;
  double factor = 1;
};

/// Looks back through one negation or one product with a number.
Multiple peeled(const Builder& b, Multiple x) {
  const Node* node = b.graph().producer(x.base);
  if (node == nullptr) return x;
  if (node->op == Op(Unary{Unary::Function::neg})) return {node->inputs[0], -x.factor};
  if (node->op != Op(Binary{Binary::Function::mul})) return x;
  const size_t side = b.constant_value(node->inputs[0]) != nullptr ? 0 : 1;
  const Tensor* factor = b.constant_value(node->inputs[side]);
  if (factor == nullptr || factor->rank() != 0) return x;
  return {node->inputs[1 - side], x.factor * real_at(*factor, 0)};
}

/// None unless y is the result of an Erfc; see complementary_error().
ValueId erfc_argument(const Builder& b, ValueId y) {
  const Node* last = b.graph().producer(y);
  if (last == nullptr || !last->op.is<Where>() || last->origins.empty() || last->origins[0].op != "Erfc") return {};
  return b.graph().producer(last->inputs[0])->inputs[0];
}

/// TensorFlow writes GELU as x / 2 * erfc(-x / sqrt(2)). Erfc alone takes some thirty nodes, and GELU only one.
ValueIds product_or_gelu(Call& n) {
  for (const size_t side : {0, 1}) {
    const ValueId argument = erfc_argument(n.b, n[side]);
    if (!argument) continue;
    const Multiple half = peeled(n.b, {n[1 - side]});
    Multiple inner = peeled(n.b, {argument});
    if (inner.base != half.base) inner = peeled(n.b, inner);
    if (inner.base == half.base && half.factor == 0.5 && std::abs(inner.factor * std::numbers::sqrt2 + 1) < 1e-7) {
      return {unary(n.b, Unary::Function::gelu, half.base)};
    }
  }
  return {mul(n.b, n[0], n[1])};
}

/// TensorFlow leaves a float that does not fit to the processor. On x86 it becomes the lowest i32 or i64, and the
/// vector code saturates the narrower types.
ValueIds cast_elements(Call& n) {
  Builder& b = n.b;
  const ElementType from = b.element(n[0]);
  const ElementType to = n.output_type("DstT", ElementType::f32);
  if (n.flag("Truncate") && is_float(from) && is_float(to) && size_of(to) < size_of(from)) {
    throw Unsupported("Truncate is not supported: brink rounds to the nearest {}", to);
  }
  if (!is_float(from) || is_float(to) || to == ElementType::boolean || (is_unsigned(to) && size_of(to) >= 4)) {
    return {cast(b, n[0], to)};
  }
  ValueId x = from == ElementType::f64 ? n[0] : cast(b, n[0], ElementType::f32);
  if (size_of(to) < 4) {
    const auto end = [](const Tensor& value) { return static_cast<float>(real_at(value, 0)); };
    x = unary(b, Unary::Function::clip, x, end(lowest_value(to)), end(highest_value(to)));
  } else {
    const double bound = to == ElementType::i64 ? 0x1p63 : 0x1p31;
    const ValueId fits = binary(b, Binary::Function::less, unary(b, Unary::Function::abs, x), scalar_like(b, x, bound));
    x = where(b, fits, x, scalar_like(b, x, -bound));
  }
  return {cast(b, x, to)};
}

/// NaN never wins. For ArgReduce it does if it comes first, so a number that cannot win is put before it.
ValueIds position_of_extreme(Call& n) {
  Builder& b = n.b;
  const std::string& op = NodeReader::node_of(n).op;
  const tf_ops::Translation common = tf_ops::find_translation(op);
  if (!is_float(b.element(n[0]))) return common(n);
  const ValueId loser = scalar_like(b, n[0], op == "ArgMax" ? -HUGE_VAL : HUGE_VAL);
  if (!b.shape(n[0]).is_ranked()) {
    n.inputs[0] = where(b, unary(b, Unary::Function::is_nan, n[0]), loser, n[0]);
    return common(n);
  }
  Ints pads(2 * b.rank(n[0]));
  pads[Axis(known_integer(b, n[1], "axis")).in(b.rank(n[0]))] = 1;
  n.inputs[0] = b.emit(Pad{}, {n[0], integers(b, pads), loser});
  const ValueId position = common(n)[0];
  const ValueId one = scalar_like(b, position, 1);
  return {sub(b, binary(b, Binary::Function::max, position, one), one)};
}

constexpr tf_ops::Entry kArithmeticOps[] = {
    {"Mul", product_or_gelu},
    {"Cast", cast_elements},
    {"ArgMax ArgMin", position_of_extreme},
};

}  // namespace

tf_ops::Table arithmetic_ops() { return kArithmeticOps; }

}  // namespace brink::formats::tensorflow
