#include "ops/elementwise/binary.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/errors.h"
#include "ops/core/attribute_text.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"
#include "ops/core/symbolic.h"

namespace brink::ops {
namespace {

using Function = Binary::Function;
using std::uint64_t;

// In the order of the enumeration.
constexpr std::array<std::string_view, static_cast<size_t>(Function::shift_right) + 1> kBinaryNames{
    "Add",        "Sub",      "Mul",         "Div",        "Pow",
    "Min",        "Max",      "Mod",         "Mod",        "PRelu",
    "Equal",      "Less",     "LessOrEqual", "Greater",    "GreaterOrEqual",
    "And",        "Or",       "Xor",         "BitwiseAnd", "BitwiseOr",
    "BitwiseXor", "BitShift", "BitShift"};

bool is_comparison(Function f) { return f >= Function::equal && f <= Function::greater_or_equal; }
bool is_logical(Function f) { return f >= Function::logical_and && f <= Function::logical_xor; }
bool works_on_bits(Function f) { return f >= Function::bitwise_and; }

template <class Wide>
bool compare(Function function, Wide a, Wide b) {
  switch (function) {
    case Function::less:
      return a < b;
    case Function::less_or_equal:
      return a <= b;
    case Function::greater:
      return a > b;
    case Function::greater_or_equal:
      return a >= b;
    default:
      return a == b;
  }
}

double apply_to_reals(Function function, double a, double b) {
  switch (function) {
    case Function::add:
      return a + b;
    case Function::sub:
      return a - b;
    case Function::mul:
      return a * b;
    case Function::div:
      return a / b;
    case Function::pow:
      return std::pow(a, b);
    case Function::min:
      return std::isnan(b) ? b : std::min(a, b);
    case Function::max:
      return std::isnan(b) ? b : std::max(a, b);
    case Function::mod: {
      const double rest = std::fmod(a, b);
      return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
    }
    case Function::fmod:
      return std::fmod(a, b);
    case Function::prelu:
      return a < 0 ? a * b : a;
    default:
      return compare(function, a, b) ? 1 : 0;
  }
}

template <class Integer>
bool is_negative(Integer value) {
  return std::is_signed_v<Integer> && static_cast<int64_t>(value) < 0;
}

template <class Integer>
Integer divide(Function function, Integer a, Integer b) {
  if (b == 0) throw InvalidModel("the integer {} is divided by zero", a);
  // The processor traps on the lowest integer divided by -1.
  if (is_negative(b) && b + 1 == 0) return function == Function::div ? 0 - static_cast<uint64_t>(a) : 0;
  if (function == Function::div) return a / b;
  const Integer rest = a % b;
  return function == Function::mod && rest != 0 && is_negative(rest) != is_negative(b) ? rest + b : rest;
}

template <class Integer>
Integer power(Integer base, Integer exponent) {
  if (is_negative(exponent)) {
    if (base == 0) throw InvalidModel("the integer 0 is raised to the power {}", exponent);
    if (base != 1 && base != static_cast<Integer>(-1)) return 0;
  }
  uint64_t result = 1;
  auto factor = static_cast<uint64_t>(base);
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1, factor *= factor) {
    if ((bits & 1) != 0) result *= factor;
  }
  return result;
}

template <class Integer>
Integer apply_to_integers(Function function, Integer a, Integer b) {
  const auto left = static_cast<uint64_t>(a);
  const auto right = static_cast<uint64_t>(b);
  switch (function) {
    case Function::add:
      return left + right;
    case Function::sub:
      return left - right;
    case Function::mul:
      return left * right;
    case Function::div:
    case Function::mod:
    case Function::fmod:
      return divide(function, a, b);
    case Function::pow:
      return power(a, b);
    case Function::min:
      return std::min(a, b);
    case Function::max:
      return std::max(a, b);
    case Function::prelu:
      return is_negative(a) ? left * right : left;
    case Function::logical_and:
    case Function::bitwise_and:
      return a & b;
    case Function::logical_or:
    case Function::bitwise_or:
      return a | b;
    case Function::logical_xor:
    case Function::bitwise_xor:
      return a ^ b;
    case Function::shift_left:
      return right < 64 ? left << right : 0;
    case Function::shift_right:
      return right < 64 ? a >> right : is_negative(a) ? static_cast<Integer>(-1) : 0;
    default:
      return compare(function, a, b) ? 1 : 0;
  }
}

/// Whether evaluate() throws for these elements of that type.
bool is_undefined(Function function, ElementType type, int64_t a, int64_t b) {
  if (function == Function::pow) return a == 0 && b < 0 && type != ElementType::u64;
  return b == 0 && (function == Function::div || function == Function::mod || function == Function::fmod);
}

int64_t apply_to_elements(Function function, ElementType type, int64_t a, int64_t b) {
  if (type == ElementType::u64) return static_cast<int64_t>(apply_to_integers<uint64_t>(function, a, b));
  return wrapped_to(type, apply_to_integers(function, a, b));
}

/// 1 or 0 where a <= b can be decided.
Dim at_most(const Dim& a, const Dim& b) {
  return provably_at_most(a, b) ? 1 : provably_at_most(b + 1, a) ? 0 : Dim::unknown();
}

Dim below(const Dim& a, const Dim& b) { return at_most(a + 1, b); }

/// Where at least one of the two is symbolic.
Dim apply_to_sizes(Function function, const Dim& a, const Dim& b) {
  if (function == Function::min) return min_dim(a, b);
  if (function == Function::max) return max_dim(a, b);
  if (function == Function::equal) return a == b ? 1 : provably_different(a, b) ? 0 : Dim::unknown();
  // Arithmetic on a value that stands for "the end" may wrap around.
  const int64_t known = a.is_known() ? a.value() : b.known().value_or(1);
  if (known >= kSymbolicSizeBound || known <= -kSymbolicSizeBound) return unknown_integer();

  const auto floors = [&] { return (provably_at_most(0, a) && provably_at_most(0, b)) || floor_div(a, b) * b == a; };
  switch (function) {
    case Function::add:
      return a + b;
    case Function::sub:
      return a - b;
    case Function::mul:
      return a * b;
    case Function::div:
      return floors() ? floor_div(a, b) : unknown_integer();
    case Function::mod:
      return a - floor_div(a, b) * b;
    case Function::fmod:
      return floors() ? a - floor_div(a, b) * b : unknown_integer();
    case Function::less:
      return below(a, b);
    case Function::less_or_equal:
      return at_most(a, b);
    case Function::greater:
      return below(b, a);
    case Function::greater_or_equal:
      return at_most(b, a);
    case Function::logical_and:
      return known == 0 ? 0 : Dim::unknown();
    case Function::logical_or:
      return a == 1 || b == 1 ? 1 : Dim::unknown();
    default:
      return unknown_integer();
  }
}

}  // namespace

std::string_view Binary::name() const { return kBinaryNames.at(static_cast<size_t>(function)); }

ElementTypes Binary::element_types(const Inputs& in) const {
  const ElementType type = function == Function::pow ? in.element(0) : common_type(in, {1, 0});
  const bool boolean = type == ElementType::boolean;
  if (is_logical(function) ? !boolean : works_on_bits(function) && is_float(type)) {
    throw InvalidModel("{} cannot take {}", name(), type);
  }
  return {is_comparison(function) ? ElementType::boolean : type};
}

Shapes Binary::shapes(const Inputs& in) const { return one_shape(broadcast(in.shape(0), in.shape(1))); }

std::optional<Dims> Binary::symbolic_value(const Inputs& in) const {
  const Shape shape = broadcast(in.shape(0), in.shape(1));
  auto left = broadcast_elements(in, 0, shape);
  const auto right = broadcast_elements(in, 1, shape);
  if (!left || !right) return std::nullopt;
  const ElementType type = in.element(0);
  const bool is_known = all_known(*left) && all_known(*right);
  const bool holds_sizes = type == ElementType::i64 || type == ElementType::i32;
  const bool holds_truths = type == ElementType::boolean && (is_logical(function) || function == Function::equal);
  if (!is_known && !holds_sizes && !holds_truths) return std::nullopt;
  for (size_t i = 0; i < left->size(); ++i) {
    Dim& a = (*left)[i];
    const Dim& b = (*right)[i];
    if (is_known && is_undefined(function, type, a.value(), b.value())) return std::nullopt;
    a = a.is_known() && b.is_known() ? apply_to_elements(function, type, a.value(), b.value())
                                     : apply_to_sizes(function, a, b);
  }
  return left;
}

std::optional<size_t> Binary::carried_axis(const Inputs& in, size_t input, size_t axis) const {
  return aligned_axis(in, input, axis, broadcast_rank(in));
}

Dim Binary::flops(const Inputs&, const Shapes& out) const { return out[0].element_count(); }

QuantizationRole Binary::quantization_role() const {
  switch (function) {
    case Function::add:
      return {.kind = QuantizationRole::Kind::sum, .operands = 2, .is_elementwise = true};
    case Function::sub:
    case Function::mul:
    case Function::prelu:
    case Function::min:
    case Function::max:
      return {.kind = QuantizationRole::Kind::function, .operands = 2, .is_elementwise = true};
    default:
      return {.is_elementwise = true};
  }
}

std::string Binary::attributes() const {
  return AttributeText()
      .flag("fmod", function == Function::fmod)
      .flag("left", function == Function::shift_left)
      .flag("right", function == Function::shift_right)
      .text();
}

void Binary::evaluate(const Inputs& in, Outputs& out) const {
  const Function f = function;
  if (is_float(in.element(0)) || is_float(in.element(1))) {
    map_elements<double>(in[0], in[1], out[0], [f](double a, double b) { return apply_to_reals(f, a, b); });
  } else if (in.element(0) == ElementType::u64) {
    map_elements<uint64_t>(in[0], in[1], out[0], [f](uint64_t a, uint64_t b) { return apply_to_integers(f, a, b); });
  } else {
    map_elements<int64_t>(in[0], in[1], out[0], [f](int64_t a, int64_t b) { return apply_to_integers(f, a, b); });
  }
}

}  // namespace brink::ops
