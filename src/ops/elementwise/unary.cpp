#include "ops/elementwise/unary.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "base/errors.h"
#include "base/numbers.h"
#include "ops/core/attribute_text.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"
#include "ops/core/symbolic.h"

namespace brink::ops {
namespace {

using enum Unary::Function;

// In the order of the enumeration.
constexpr std::array<std::string_view, static_cast<size_t>(is_inf) + 1> kUnaryNames{
    "Abs",         "Neg",        "Sign",
    "Floor",       "Ceil",       "Round",
    "Reciprocal",  "Sqrt",       "Exp",
    "Log",         "Erf",        "Sin",
    "Cos",         "Tan",        "Asin",
    "Acos",        "Atan",       "Sinh",
    "Cosh",        "Tanh",       "Asinh",
    "Acosh",       "Atanh",      "Relu",
    "Clip",        "LeakyRelu",  "Sigmoid",
    "HardSigmoid", "HardSwish",  "Swish",
    "Gelu",        "Gelu",       "Mish",
    "Softplus",    "Softsign",   "Elu",
    "Celu",        "Selu",       "ThresholdedRelu",
    "Not",         "BitwiseNot", "IsNaN",
    "IsInf"};

/// Keeps NaN, and gives `high` if the bounds cross.
double clipped(double x, double low, double high) { return std::min(std::max(x, low), high); }
double logistic(double x) { return 1 / (1 + std::exp(-x)); }
double soft_plus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

/// Goes through double only where the result is not the input itself or a matter of its bits.
template <class Integer>
Integer apply_exactly(const Unary& op, Integer x) {
  const auto real = static_cast<double>(x);
  const auto negated = static_cast<Integer>(0 - static_cast<std::uint64_t>(x));
  if (op.function == Unary::Function::abs) return real < 0 ? negated : x;
  if (op.function == neg) return negated;
  if (op.function == bitwise_not) return ~x;
  const double result = op.apply(real);
  if (result == real && op.function != is_nan && op.function != is_inf) return x;
  Integer y = 0;
  convert_elements(ElementType::f64, &result, element_type_of<Integer>(), &y, 1);
  return y;
}

}  // namespace

double Unary::apply(double x) const {
  switch (function) {
    case Function::abs:
      return std::abs(x);
    case neg:
      return -x;
    case sign:
      return x > 0 ? 1 : x < 0 ? -1 : x;
    case Function::floor:
      return std::floor(x);
    case Function::ceil:
      return std::ceil(x);
    case Function::round:
      return std::nearbyint(x);
    case reciprocal:
      return 1 / x;
    case Function::sqrt:
      return std::sqrt(x);
    case Function::exp:
      return std::exp(x);
    case Function::log:
      return std::log(x);
    case Function::erf:
      return std::erf(x);
    case Function::sin:
      return std::sin(x);
    case Function::cos:
      return std::cos(x);
    case Function::tan:
      return std::tan(x);
    case Function::asin:
      return std::asin(x);
    case Function::acos:
      return std::acos(x);
    case Function::atan:
      return std::atan(x);
    case Function::sinh:
      return std::sinh(x);
    case Function::cosh:
      return std::cosh(x);
    case Function::tanh:
      return std::tanh(x);
    case Function::asinh:
      return std::asinh(x);
    case Function::acosh:
      return std::acosh(x);
    case Function::atanh:
      return std::atanh(x);
    case relu:
      return x < 0 ? 0 : x;
    case clip:
      return clipped(x, alpha, beta);
    case leaky_relu:
      return x < 0 ? alpha * x : x;
    case sigmoid:
      return logistic(x);
    case hard_sigmoid:
      return clipped(alpha * x + beta, 0, 1);
    case hard_swish:
      return x * clipped(x / 6 + 0.5, 0, 1);
    case swish:
      return x * logistic(alpha * x);
    case gelu:
      return 0.5 * x * std::erfc(-x / std::numbers::sqrt2);
    case gelu_tanh:
      return x * logistic(2 * std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x));
    case mish:
      return x * std::tanh(soft_plus(x));
    case softplus:
      return soft_plus(x);
    case softsign:
      return x / (1 + std::abs(x));
    case elu:
      return x < 0 ? alpha * std::expm1(x) : x;
    case celu:
      return x < 0 ? alpha * std::expm1(x / alpha) : x;
    case selu:
      return beta * (x < 0 ? alpha * std::expm1(x) : x);
    case thresholded_relu:
      return x > alpha ? x : 0;
    case logical_not:
      return x == 0 ? 1 : 0;
    case bitwise_not:
      return -x - 1;
    case is_nan:
      return std::isnan(x) ? 1 : 0;
    case is_inf:
      return std::isinf(x) ? 1 : 0;
  }
  throw InternalError("there is no unary function {}", static_cast<int>(function));
}

std::string_view Unary::name() const { return kUnaryNames.at(static_cast<size_t>(function)); }

ElementTypes Unary::element_types(const Inputs& in) const {
  const ElementType type = in.element(0);
  if (function == is_nan || function == is_inf) return {ElementType::boolean};
  if (function == bitwise_not) require_integer(in, 0);
  if ((function == logical_not) != (type == ElementType::boolean))
    throw InvalidModel("{} cannot take {}", name(), type);
  return {type};
}

Shapes Unary::shapes(const Inputs& in) const { return {in.shape(0)}; }

std::optional<Dims> Unary::symbolic_value(const Inputs& in) const {
  auto dims = in.dims(0);
  const ElementType type = in.element(0);
  if (!dims || (is_unsigned(type) && function != logical_not && !all_known(*dims))) return std::nullopt;
  for (Dim& dim : *dims) {
    if (dim.is_known() && type == ElementType::u64) {
      dim = static_cast<int64_t>(apply_exactly<std::uint64_t>(*this, dim.value()));
    } else if (dim.is_known()) {
      dim = wrapped_to(type, apply_exactly(*this, dim.value()));
    } else if (function == neg) {
      dim = dim * -1;
    } else if (function == logical_not) {
      dim = Dim::unknown();
    } else if (function == relu) {
      dim = max_dim(dim, 0);
    } else if (function != Function::abs || !provably_at_most(0, dim)) {
      dim = unknown_integer();
    }
  }
  return dims;
}

std::optional<size_t> Unary::carried_axis(const Inputs&, size_t, size_t axis) const { return axis; }
Dim Unary::flops(const Inputs&, const Shapes& out) const { return out[0].element_count(); }

QuantizationRole Unary::quantization_role() const {
  QuantizationRole role{.kind = QuantizationRole::Kind::function, .is_elementwise = true};
  const auto between = [&](double lowest, double highest) {
    role.lowest = lowest;
    role.highest = highest;
  };
  if (function == sigmoid || function == hard_sigmoid) between(0, 1);
  if (function == Function::tanh) between(-1, 1);
  if (function == relu) role.lowest = 0;
  if (function == clip && alpha <= beta) between(alpha, beta);
  return role;
}

std::string Unary::attributes() const {
  if (function == clip) return AttributeText().add("min", alpha, -HUGE_VALF).add("max", beta, HUGE_VALF).text();
  return AttributeText()
      .add("alpha", alpha, 0)
      .add("beta", beta, 0)
      .flag("approximate=tanh", function == gelu_tanh)
      .text();
}

void Unary::evaluate(const Inputs& in, Outputs& out) const {
  if (is_float(in.element(0))) {
    map_elements<double>(in[0], out[0], [&](double x) { return apply(x); });
  } else if (in.element(0) == ElementType::u64) {
    map_elements<std::uint64_t>(in[0], out[0], [&](std::uint64_t x) { return apply_exactly(*this, x); });
  } else {
    map_elements<int64_t>(in[0], out[0], [&](int64_t x) { return apply_exactly(*this, x); });
  }
}

}  // namespace brink::ops
