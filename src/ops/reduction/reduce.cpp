// The operators that combine elements along axes: those of reduce.h, cumsum.h and softmax.h.
#include "ops/reduction/reduce.h"

#include <cmath>

#include "base/errors.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"
#include "ops/reduction/cumsum.h"
#include "ops/reduction/softmax.h"

namespace brink::ops {
namespace {

using std::uint64_t;

// In the order of the enumeration.
constexpr std::array<std::string_view, static_cast<size_t>(Reduce::Function::log_sum_exp) + 1> kReduceNames{
    "ReduceSum", "ReduceMean", "ReduceMax",       "ReduceMin",    "ReduceProd",
    "ReduceL1",  "ReduceL2",   "ReduceSumSquare", "ReduceLogSum", "ReduceLogSumExp"};

double largest_of(std::span<const double> values) {
  double largest = -HUGE_VAL;
  for (const double value : values) largest = value > largest || std::isnan(value) ? value : largest;
  return largest;
}

/// The logarithm of the sum of exp(value - largest). The terms that are 1 stay apart, or small ones would vanish in
/// them.
double log_sum_exp(std::span<const double> values, double largest) {
  double ties = 0;
  double rest = 0;
  for (const double value : values) (value - largest == 0 ? ties : rest) += std::exp(value - largest);
  return std::log1p(ties - 1 + rest);
}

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

/// Lets `change` rewrite each line along an axis.
template <class Wide, class Change>
void map_lines(const Tensor& x, size_t axis, Tensor& y, Change change) {
  std::vector<Wide> all(x.size());
  load(x, 0, all.data(), x.size());
  const Lines lines(x.shape(), axis);
  std::vector<Wide> values(lines.length);
  for (int64_t line = 0; line < lines.count(); ++line) {
    Wide* first = &all[lines.at(line, 0)];
    for (int64_t i = 0; i < lines.length; ++i) values[i] = first[i * lines.inner];
    change(values);
    for (int64_t i = 0; i < lines.length; ++i) first[i * lines.inner] = values[i];
  }
  store(y, 0, all.data(), y.size());
}

template <class Wide>
void running_totals(const CumSum& op, const Tensor& x, size_t axis, Tensor& y) {
  map_lines<Wide>(x, axis, y, [&](std::vector<Wide>& values) {
    Wide total{};
    for (size_t i = 0; i < values.size(); ++i) {
      Wide& value = values[op.reverse ? values.size() - 1 - i : i];
      const Wide before = total;
      total += value;
      value = op.exclusive ? before : total;
    }
  });
}

std::optional<size_t> summed_axis(const Inputs& in) {
  require_integer(in, 1);
  require_single(in, 1);
  const auto axis = in.integers(1);
  return axis ? std::optional(Axis(axis->front()).in(in.rank(0))) : std::nullopt;
}

}  // namespace

std::optional<AxisFlags> Reduce::reduced_axes(const Inputs& in) {
  std::vector<bool> reduced(in.rank(0), !in.has(1));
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
  if (!dims || dims->empty() || is_unsigned(in.element(0)) || shapes(in)[0].element_count() != 1) return std::nullopt;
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

void Reduce::evaluate(const Inputs& in, Outputs& out) const {
  const Tensor& x = in[0];
  if (x.size() == 0 && (function == Reduce::Function::max || function == Reduce::Function::min)) {
    const Tensor neutral = function == Reduce::Function::max ? lowest_value(x.type()) : highest_value(x.type());
    return out.set(0, broadcast_to(neutral, out.shape(0)));
  }
  const std::vector<bool> reduced = reduced_axes(in).value();
  Ints order = first_integers(x.rank());
  std::stable_partition(order.begin(), order.end(), [&](int64_t axis) { return !reduced[axis]; });
  ElementReader reader(x, permuted(x.shape(), order), permuted(row_major_strides(x.shape()), order));
  Tensor& y = out[0];
  const int64_t length = x.size() / y.size();
  if (is_float(x.type()) || function == Reduce::Function::l2 || function >= Reduce::Function::log_sum) {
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
  if (!keep_dims) dims.erase(dims.begin() + static_cast<std::ptrdiff_t>(along));
  return {dims};
}

std::optional<size_t> ArgReduce::carried_axis(const Inputs& in, size_t, size_t input_axis) const {
  const size_t along = axis.in(in.rank(0));
  return axis_if(input_axis != along, keep_dims || input_axis < along ? input_axis : input_axis - 1);
}

Dim ArgReduce::flops(const Inputs& in, const Shapes&) const { return in.shape(0).element_count(); }

void ArgReduce::evaluate(const Inputs& in, Outputs& out) const {
  const Lines lines(in[0].shape(), axis.in(in.rank(0)));
  if (lines.length == 0) throw InvalidModel("{} has no answer for an empty axis", name());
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

Shapes CumSum::shapes(const Inputs& in) const {
  summed_axis(in);
  return {in.shape(0)};
}

std::optional<size_t> CumSum::carried_axis(const Inputs& in, size_t input, size_t axis) const {
  return axis_if(input == 0 && summed_axis(in).value_or(axis) != axis, axis);
}

Dim CumSum::flops(const Inputs&, const Shapes& out) const { return out[0].element_count(); }

void CumSum::evaluate(const Inputs& in, Outputs& out) const {
  (is_float(in.element(0)) ? running_totals<double> : running_totals<uint64_t>)(*this, in[0], summed_axis(in).value(),
                                                                                out[0]);
}

ElementTypes Softmax::element_types(const Inputs& in) const { return {float_type(in)}; }

Shapes Softmax::shapes(const Inputs& in) const {
  axis.in(in.rank(0));
  return {in.shape(0)};
}

std::optional<size_t> Softmax::carried_axis(const Inputs& in, size_t, size_t input_axis) const {
  return axis_if(input_axis != axis.in(in.rank(0)), input_axis);
}

// A comparison, a subtraction, an exponential, an addition and a division.
Dim Softmax::flops(const Inputs&, const Shapes& out) const { return out[0].element_count() * 5; }

void Softmax::evaluate(const Inputs& in, Outputs& out) const {
  map_lines<double>(in[0], axis.in(in.rank(0)), out[0], [&](std::vector<double>& values) {
    const double largest = largest_of(values);
    const double total = log_sum_exp(values, largest);
    for (double& value : values) value = log ? value - largest - total : std::exp(value - largest - total);
  });
}

}  // namespace brink::ops
