#include "ops/reduction/reduce.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/errors.h"
#include "ops/core/attribute_text.h"
#include "ops/core/axis_permutation.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"
#include "ops/core/symbolic.h"
#include "ops/reduction/log_sum_exp.h"

namespace brink::ops {
namespace {

using std::uint64_t;

// In the order of the enumeration.
constexpr std::array<std::string_view, static_cast<size_t>(Reduce::Function::log_sum_exp) + 1> kReduceNames{
    "ReduceSum", "ReduceMean", "ReduceMax",       "ReduceMin",    "ReduceProd",
    "ReduceL1",  "ReduceL2",   "ReduceSumSquare", "ReduceLogSum", "ReduceLogSumExp"};

double reduce_reals(Reduce::Function function, std::span<const double> values) {
  if (function == Reduce::Function::max) return largest_of(values);
  if (function == Reduce::Function::log_sum_exp) {
    const double largest = largest_of(values);
    return std::isfinite(largest) ? largest + log_sum_exp(values, largest) : largest;
  }
  double result = function == Reduce::Function::min ? HUGE_VAL : function == Reduce::Function::prod ? 1 : 0;
  for (const double value : values) {
    switch (function) {
      case Reduce::Function::min:
        result = value < result || std::isnan(value) ? value : result;
        break;
      case Reduce::Function::prod:
        result *= value;
        break;
      case Reduce::Function::l1:
        result += std::abs(value);
        break;
      case Reduce::Function::l2:
      case Reduce::Function::sum_square:
        result += value * value;
        break;
      default:
        result += value;
    }
  }
  if (function == Reduce::Function::mean) return result / static_cast<double>(values.size());
  return function == Reduce::Function::l2        ? std::sqrt(result)
         : function == Reduce::Function::log_sum ? std::log(result)
                                                 : result;
}

template <class Integer>
Integer reduce_integers(Reduce::Function function, std::span<const Integer> values) {
  if (function == Reduce::Function::max) return *std::max_element(values.begin(), values.end());
  if (function == Reduce::Function::min) return *std::min_element(values.begin(), values.end());
  uint64_t result = function == Reduce::Function::prod ? 1 : 0;
  for (const Integer value : values) {
    const auto bits = static_cast<uint64_t>(value);
    switch (function) {
      case Reduce::Function::prod:
        result *= bits;
        break;
      case Reduce::Function::l1:
        result += value > 0 ? bits : 0 - bits;
        break;
      case Reduce::Function::sum_square:
        result += bits * bits;
        break;
      default:
        result += bits;
    }
  }
  const bool divides = function == Reduce::Function::mean && !values.empty();
  return static_cast<Integer>(result) / (divides ? static_cast<Integer>(values.size()) : 1);
}

/// Each element of y comes from the next `length` elements of `reader`.
template <class Wide>
void reduce_runs(ElementReader& reader, int64_t length, Reduce::Function function,
                 Wide (*reduce)(Reduce::Function, std::span<const Wide>), Tensor& y) {
  std::vector<Wide> values(length);
  for (int64_t i = 0; i < y.size(); ++i) {
    reader.read(values.data(), length);
    const Wide result = reduce(function, values);
    store(y, i, &result, 1);
  }
}

bool needs_reals(Reduce::Function function) {
  return function == Reduce::Function::l2 || function >= Reduce::Function::log_sum;
}

/// The permutation that puts the elements of each result side by side.
Ints reduced_axes_last(const AxisFlags& reduced) {
  Ints order;
  for (const bool wanted : {false, true}) {
    for (int64_t axis = 0; axis < std::ssize(reduced); ++axis) {
      if (reduced[axis] == wanted) order.push_back(axis);
    }
  }
  return order;
}

/// The exact result for some elements of input 0, all known.
std::optional<Dims> reduce_known(Reduce::Function function, const Inputs& in, const Dims& elements) {
  const auto reduced = Reduce::reduced_axes(in);
  if (!reduced || needs_reals(function)) return std::nullopt;
  const Ints shape = in.shape(0).sizes();
  const Ints order = reduced_axes_last(*reduced);
  const Ints values =
      *known_values(*strided_elements(elements, permuted(shape, order), permuted(row_major_strides(shape), order)));
  int64_t length = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) length *= (*reduced)[axis] ? shape[axis] : 1;
  const ElementType type = in.element(0);
  Dims result;
  for (const int64_t* run = values.begin(); run != values.end(); run += length) {
    const std::span<const uint64_t> bits(reinterpret_cast<const uint64_t*>(run), length);
    result.push_back(wrapped_to(type, is_unsigned(type) ? static_cast<int64_t>(reduce_integers(function, bits))
                                                        : reduce_integers(function, std::span(run, length))));
  }
  return result;
}

}  // namespace

std::optional<AxisFlags> Reduce::reduced_axes(const Inputs& in) {
  AxisFlags reduced(in.rank(0), !in.has(1));
  if (!in.has(1)) return reduced;
  require_integer(in, 1);
  const auto axes = in.shape(1) == Shape{0} ? Ints{} : in.integers(1);
  if (!axes) return std::nullopt;
  for (const Axis axis : *axes) reduced[axis.in(reduced.size())] = true;
  return reduced;
}

std::string_view Reduce::name() const { return kReduceNames.at(static_cast<size_t>(function)); }

Shapes Reduce::shapes(const Inputs& in) const {
  const Shape& x = in.shape(0);
  const auto reduced = reduced_axes(in);
  if (!reduced && keep_dims) return {Shape::unknown(x.rank())};
  // A longer list might name an axis twice.
  if (!reduced)
    return {x.rank() > 0 && in.shape(1).element_count() == 1 ? Shape::unknown(x.rank() - 1) : Shape::unranked()};
  Dims dims;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (keep_dims || !(*reduced)[axis]) dims.push_back((*reduced)[axis] ? 1 : x[axis]);
  }
  return {dims};
}

std::optional<Dims> Reduce::symbolic_value(const Inputs& in) const {
  const auto dims = in.dims(0);
  if (!dims || dims->empty()) return std::nullopt;
  if (all_known(*dims)) return reduce_known(function, in, *dims);
  if (is_unsigned(in.element(0)) || shapes(in)[0].element_count() != 1) return std::nullopt;
  Dim result = dims->front();
  for (const Dim& dim : std::span(*dims).subspan(1)) {
    switch (function) {
      case Reduce::Function::prod:
        result = result * dim;
        break;
      case Reduce::Function::max:
        result = max_dim(result, dim);
        break;
      case Reduce::Function::min:
        result = min_dim(result, dim);
        break;
      default:
        result = result + dim;
    }
  }
  return function <= Reduce::Function::prod && function != Reduce::Function::mean ? std::optional(Dims{result})
                                                                                  : std::nullopt;
}

std::optional<size_t> Reduce::carried_axis(const Inputs& in, size_t input, size_t axis) const {
  const auto reduced = reduced_axes(in);
  if (input != 0 || !reduced || reduced->at(axis)) return std::nullopt;
  return keep_dims ? axis : std::count(reduced->begin(), reduced->begin() + static_cast<std::ptrdiff_t>(axis), false);
}

Dim Reduce::flops(const Inputs& in, const Shapes&) const { return in.shape(0).element_count(); }

size_t Reduce::permutable_inputs(const Inputs& in) const { return is_constant_or_absent(in, 1) ? 1 : 0; }

void Reduce::permute_axes(AxisPermutation& permutation) const { permutation.move_axes(1); }

QuantizationRole Reduce::quantization_role() const {
  if (function == Function::max || function == Function::min) return {QuantizationRole::Kind::selection};
  if (function == Function::mean) return {.kind = QuantizationRole::Kind::sum, .operands = 1};
  if (function == Function::sum) return {.kind = QuantizationRole::Kind::function, .operands = 1};
  return {};
}

std::string Reduce::attributes() const { return AttributeText().flag("keep_dims=false", !keep_dims).text(); }

void Reduce::evaluate(const Inputs& in, Outputs& out) const {
  const Tensor& x = in[0];
  if (x.size() == 0 && (function == Reduce::Function::max || function == Reduce::Function::min)) {
    const Tensor neutral = function == Reduce::Function::max ? lowest_value(x.type()) : highest_value(x.type());
    return out.set(0, broadcast_to(neutral, out.shape(0)));
  }
  const Ints order = reduced_axes_last(reduced_axes(in).value());
  ElementReader reader(x, permuted(x.shape(), order), permuted(row_major_strides(x.shape()), order));
  Tensor& y = out[0];
  const int64_t length = x.size() / y.size();
  if (is_float(x.type()) || needs_reals(function)) {
    reduce_runs(reader, length, function, reduce_reals, y);
  } else if (is_unsigned(x.type())) {
    reduce_runs(reader, length, function, reduce_integers<uint64_t>, y);
  } else {
    reduce_runs(reader, length, function, reduce_integers<int64_t>, y);
  }
}

ElementTypes ArgReduce::element_types(const Inputs&) const { return {ElementType::i64}; }

Shapes ArgReduce::shapes(const Inputs& in) const {
  const size_t along = axis.in(in.rank(0));
  Dims dims = with_size(in.shape(0), along, 1).dims();
  if (in.shape(0)[along] == 0 && all_known(dims) && Shape(dims).element_count() != 0) {
    throw InvalidModel("{} has no answer for an empty axis", name());
  }
  if (!keep_dims) dims.erase(dims.begin() + static_cast<std::ptrdiff_t>(along));
  return {dims};
}

std::optional<size_t> ArgReduce::carried_axis(const Inputs& in, size_t, size_t input_axis) const {
  const size_t along = axis.in(in.rank(0));
  return axis_if(input_axis != along, keep_dims || input_axis < along ? input_axis : input_axis - 1);
}

Dim ArgReduce::flops(const Inputs& in, const Shapes&) const { return in.shape(0).element_count(); }

void ArgReduce::permute_axes(AxisPermutation& permutation) { axis = permutation.moved(axis); }

std::string ArgReduce::attributes() const {
  return AttributeText().axis(axis).flag("keep_dims=false", !keep_dims).flag("last", last).text();
}

void ArgReduce::evaluate(const Inputs& in, Outputs& out) const {
  const Lines lines(in[0].shape(), axis.in(in.rank(0)));
  const Ints keys = order_keys(in[0]);
  const bool has_floats = is_float(in.element(0));
  const auto y = out[0].values<int64_t>();
  for (int64_t line = 0; line < lines.count(); ++line) {
    const int64_t* first = &keys[lines.at(line, 0)];
    for (int64_t i = 1; i < lines.length; ++i) {
      const int64_t key = first[i * lines.inner];
      const int64_t best = first[y[line] * lines.inner];
      // As in the formats' runtimes, NaN neither beats a number nor is beaten.
      if (has_floats && std::max(key, best) == INT64_MAX) continue;
      if (key == best ? last : (key > best) == largest) y[line] = i;
    }
  }
}

}  // namespace brink::ops
