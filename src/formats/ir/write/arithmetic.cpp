#include "formats/ir/write/arithmetic.h"

#include <algorithm>
#include <limits>

#include "ops/binary.h"
#include "ops/cast.h"
#include "ops/elements.h"
#include "ops/reshape.h"
#include "ops/unary.h"

namespace brink::formats::ir {
namespace {

/// Veltkamp's split into halves of 12 bits, whose products are exact. So is the one here, and fusing it does no harm.
std::array<Wire, 2> split_digits(LayerList& w, Wire x) {
  const Wire raised = w.combine("Add", w.combine("Multiply", x, w.scalar_like(x, 1 << 12)), x);
  const Wire high = w.combine("Subtract", raised, w.combine("Subtract", raised, x));
  return {high, w.combine("Subtract", x, high)};
}

template <class Family>
bool is_one_of(const Node& node, std::initializer_list<typename Family::Function> functions) {
  const auto* op = node.op.as<Family>();
  return op != nullptr && std::find(functions.begin(), functions.end(), op->function) != functions.end();
}

bool decides(const Node& node) {
  using enum ops::Binary::Function;
  using U = ops::Unary::Function;
  if (const auto* cast = node.op.as<ops::Cast>()) return !is_float(cast->to);
  return is_one_of<ops::Unary>(node, {U::floor, U::ceil, U::round}) ||
         is_one_of<ops::Binary>(node, {equal, less, less_or_equal, greater, greater_or_equal});
}

/// Whether an exact operand can give an exact result.
bool hands_on(const Node& node) {
  using enum ops::Binary::Function;
  using U = ops::Unary::Function;
  return node.op.is<ops::Cast>() || node.op.is<ops::Where>() || ops::only_reshapes(node.op) ||
         is_one_of<ops::Unary>(node, {U::abs, U::neg, U::relu, U::clip}) ||
         is_one_of<ops::Binary>(node, {add, sub, mul, div, min, max});
}

bool is_short_integer(ElementType type) {
  return !is_float(type) && type != ElementType::boolean && size_of(type) < sizeof(std::int32_t);
}

}  // namespace

Wire clamp(LayerList& w, Wire x, double low, double high) {
  // OpenVINO cannot parse "inf".
  constexpr double kLargest = std::numeric_limits<double>::max();
  return w.add("Clamp", 1, {x}, {{"min", std::max(low, -kLargest)}, {"max", std::min(high, kLargest)}});
}

Wire round_to_even(LayerList& w, Wire x) { return w.add("Round", 5, {x}, {{"mode", "half_to_even"}}); }

Wire exact_remainder(LayerList& w, Wire a, Wire q, Wire b) {
  const auto divisor = split_digits(w, b);
  for (const Wire left : split_digits(w, q)) {
    for (const Wire right : divisor) a = w.combine("Subtract", a, w.combine("Multiply", left, right));
  }
  return a;
}

Wire rounded_quotient(LayerList& w, Wire a, Wire b) {
  const Wire estimate = w.combine("Divide", a, b);
  const Wire error = w.combine("Divide", exact_remainder(w, a, estimate, b), b);
  // The error is not finite where an operand is huge or the divisor is zero.
  const Wire is_sound = w.combine("Less", w.add("Abs", 1, {error}), w.add("Abs", 1, {estimate}), ElementType::boolean);
  return w.select(is_sound, w.combine("Add", estimate, error), estimate);
}

std::vector<bool> decisive_values(const Graph& graph) {
  std::vector<bool> decisive(graph.value_count());
  for (size_t i = graph.nodes().size(); i-- > 0;) {
    const Node& node = graph.nodes()[i];
    if (!decides(node) && !(hands_on(node) && decisive[node.outputs[0].index])) continue;
    for (const ValueId input : node.inputs) {
      if (input) decisive[input.index] = true;
    }
  }
  return decisive;
}

Wire short_quotient(LayerList& w, Wire a, Wire b) {
  return w.add("Divide", 1, {a, b}, {{"auto_broadcast", "numpy"}, {"m_pythondiv", false}});
}

IntegerDivision long_division(LayerList& w, Wire a, Wire b, bool floors) {
  const auto left_by = [&](Wire quotient) { return w.combine("Subtract", a, w.combine("Multiply", quotient, b)); };
  const auto sign = [&](Wire x) { return w.add("Sign", 1, {x}); };
  Wire quotient = short_quotient(w, a, b);
  quotient = w.combine("Add", quotient, short_quotient(w, left_by(quotient), b));
  // Now the remainder is smaller than the divisor, but it may have either sign.
  const Wire side = sign(left_by(quotient));
  const Wire overshot =
      w.combine("Less", w.combine("Multiply", side, sign(floors ? b : a)), w.scalar_like(a, 0), ElementType::boolean);
  const Wire step = w.combine("Multiply", w.convert(overshot, w.element(a)), w.combine("Multiply", side, sign(b)));
  quotient = w.combine("Add", quotient, step);
  return {quotient, left_by(quotient)};
}

Wire promoted(LayerList& w, Wire x) { return is_short_integer(w.element(x)) ? w.convert(x, ElementType::i32) : x; }

Wire demoted(LayerList& w, Wire x, ElementType to) {
  if (!is_short_integer(to) || w.element(x) == to) return w.convert(x, to);
  const auto levels = static_cast<double>(1 << (8 * size_of(to)));
  const auto bitwise = [&](std::string_view type, Wire y, double bits) {
    return w.add(type, 13, {y, w.scalar_like(y, bits)}, {{"auto_broadcast", "numpy"}});
  };
  const Wire low = bitwise("BitwiseAnd", x, levels - 1);
  if (ops::is_unsigned(to)) return w.convert(low, to);
  return w.convert(w.combine("Subtract", bitwise("BitwiseXor", low, levels / 2), w.scalar_like(x, levels / 2)), to);
}

}  // namespace brink::formats::ir
