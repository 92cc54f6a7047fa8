#include "ops/quantized/quantized.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "base/numbers.h"
#include "ops/core/attribute_text.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"
#include "ops/elementwise/binary.h"
#include "ops/layers/matmul.h"
#include "ops/quantized/tflite/arithmetic.h"

namespace brink::ops {
namespace {

constexpr size_t kBiasInput = 2;

/// MatMul has no bias of its own.
bool adds_bias(const Quantized& op, const Inputs& in) { return op.op.is<MatMul>() && in.has(kBiasInput); }

/// What the inner operator is told: f32 in place of the integers.
class InnerInputs {
 public:
  InnerInputs(const InnerInputs&) = delete;
  InnerInputs& operator=(const InnerInputs&) = delete;
  InnerInputs(const Quantized& op, const Inputs& in) {
    const size_t count = adds_bias(op, in) ? kBiasInput : in.size();
    reals_.reserve(count);
    for (size_t i = 0; i < count; ++i) {
      if (!in.has(i)) {
        facts_.push_back(nullptr);
      } else {
        facts_.push_back(op.input(i) != nullptr ? &reals_.emplace_back(Fact{{ElementType::f32, in.shape(i)}})
                                                : &in.fact(i));
      }
    }
  }

  Inputs get() const { return Inputs(facts_); }

 private:
  SmallVector<Fact, 3> reals_;
  Inputs::Facts facts_;
};

/// In f64, in which every sum of products of integers is exact.
Tensor real_result(const Quantized& op, const Inputs& in) {
  std::vector<Tensor> reals(in.size());
  for (size_t i = 0; i < in.size(); ++i) {
    if (!in.has(i)) continue;
    if (const Quantization* quantization = op.input(i)) {
      reals[i] = dequantized(in[i], *quantization, ElementType::f64);
    } else {
      reals[i] = is_float(in.element(i)) ? converted(in[i], ElementType::f64) : in[i];
    }
  }
  if (!adds_bias(op, in)) return op.op.evaluate(reals)[0];
  const Tensor terms[] = {op.op.evaluate(std::span(reals).first(kBiasInput))[0], reals[kBiasInput]};
  return Op(Binary{Binary::Function::add}).evaluate(terms)[0];
}

/// As in QuantizeLinear, NaN becomes the lowest level.
double clamped_level(double level, std::pair<double, double> ends) {
  return level > ends.first ? std::min(level, ends.second) : ends.first;
}

void store_result(const Quantized& op, const Tensor& reals, Tensor& y) {
  const auto [low, high] = op.range();
  const bool is_narrow = size_of(op.to) <= sizeof(std::int16_t);
  const double scale = op.output ? op.output->scales[0] : 1;
  const double zero_point = op.output ? static_cast<double>(op.output->zero_points[0]) : 0;
  map_elements<double>(reals, y, [&, low = low, high = high](double x) {
    // As in QuantizeLinear the quotient is a float, unless that is too short for the result.
    const double steps = is_narrow ? static_cast<float>(x / scale) : x / scale;
    return op.output ? clamped_level(std::nearbyint(steps) + zero_point, {low, high}) : std::clamp(x, low, high);
  });
}

}  // namespace

std::pair<double, double> Quantized::range() const {
  const auto within_type = [&](double end) { return std::clamp(end, lowest_level(to), highest_level(to)); };
  return {within_type(lowest), within_type(std::max(lowest, highest))};
}

Quantized Quantized::around(Op other) const {
  Quantized result = *this;
  result.op = std::move(other);
  return result;
}

ElementTypes Quantized::element_types(const Inputs& in) const {
  if (output ? is_float(to) || output->scales.size() != 1 : to != ElementType::f32) {
    throw InvalidModel("a quantised result needs an integer type and one scale");
  }
  for (size_t i = 0; i < in.size(); ++i) {
    if (input(i) != nullptr) require_integer(in, i);
  }
  op.element_types(InnerInputs(*this, in).get());
  return {to};
}

Shapes Quantized::shapes(const Inputs& in) const {
  for (size_t i = 0; i < in.size(); ++i) {
    const Quantization* quantization = in.has(i) ? input(i) : nullptr;
    if (quantization == nullptr || quantization->scales.size() == 1) continue;
    if (provably_different(in.shape(i)[quantization->axis], std::ssize(quantization->scales))) {
      throw InvalidModel("input {} has the shape {}, but {} scales along axis {}", i, in.shape(i),
                         quantization->scales.size(), quantization->axis);
    }
  }
  const Shape shape = op.shapes(InnerInputs(*this, in).get()).at(0);
  if (adds_bias(*this, in) && shape.is_ranked() && !compatible(broadcast(shape, in.shape(kBiasInput)), shape)) {
    throw InvalidModel("a bias of shape {} does not fit a product of shape {}", in.shape(kBiasInput), shape);
  }
  return {shape};
}

std::optional<size_t> Quantized::carried_axis(const Inputs& in, size_t index, size_t axis) const {
  const Quantization* quantization = input(index);
  if (quantization != nullptr && quantization->scales.size() > 1 && quantization->axis == axis) return std::nullopt;
  if (adds_bias(*this, in) && index == kBiasInput) return std::nullopt;
  return op.carried_axis(InnerInputs(*this, in).get(), index, axis);
}

Dim Quantized::flops(const Inputs& in, const Shapes& out) const { return op.flops(InnerInputs(*this, in).get(), out); }

std::string Quantized::attributes() const {
  const std::string inner = op.attributes();
  AttributeText text(format(inner.empty() ? "op={}" : "op={} {}", op.name(), inner));
  text.add("to", to, ElementType::f32);
  if (output) text.add("scale", output->scales[0]).add("zero_point", output->zero_points[0], 0);
  const auto [low, high] = range();
  text.add("lowest", low, lowest_level(to)).add("highest", high, highest_level(to));
  return text.choice("arithmetic", arithmetic, {"real", "tflite"}).text();
}

void Quantized::evaluate(const Inputs& in, Outputs& out) const {
  if (const Tensor levels = arithmetic == Arithmetic::tflite ? tflite::unclamped_result(*this, in) : Tensor()) {
    out.set(0, Tensor(to, levels.shape()));
    map_elements<double>(levels, out[0], [ends = range()](double x) { return clamped_level(x, ends); });
    return;
  }
  const Tensor reals = real_result(*this, in);
  out.set(0, Tensor(to, reals.shape()));
  store_result(*this, reals, out[0]);
}

bool Quantized::operator==(const Quantized& other) const {
  return op == other.op && to == other.to && lowest == other.lowest && highest == other.highest &&
         arithmetic == other.arithmetic && same_quantization(output, other.output) &&
         std::equal(inputs.begin(), inputs.end(), other.inputs.begin(), other.inputs.end(), same_quantization);
}

const Op& unwrapped(const Op& op) {
  const auto* wrapper = op.as<Quantized>();
  return wrapper != nullptr ? wrapper->op : op;
}

Op rewrapped(const Op& op, Op inner) {
  const auto* wrapper = op.as<Quantized>();
  return wrapper != nullptr ? Op(wrapper->around(std::move(inner))) : inner;
}

}  // namespace brink::ops
