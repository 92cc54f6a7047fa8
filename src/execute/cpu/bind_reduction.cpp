// Operators that work along whole axes: reductions, softmax, normalisations and running totals.
#include <cmath>

#include "base/numbers.h"
#include "execute/cpu/bind.h"
#include "kernels/elementwise.h"
#include "kernels/reduce.h"
#include "ops/layers/normalization.h"
#include "ops/reduction/cumsum.h"
#include "ops/reduction/reduce.h"
#include "ops/reduction/softmax.h"

namespace brink::cpu {
namespace {

/// A tensor as a dense [outer, size, inner], where `size` covers the chosen axes.
struct Middle {
  View x;
  Order order;
  int64_t outer = 1;
  int64_t size = 1;
  int64_t inner = 1;
};

/// Keeps the value's order if the chosen axes lie together in it, and otherwise moves them innermost.
Middle with_middle(CpuBinder& binder, ValueId value, const AxisFlags& chosen) {
  const View view = binder.view(value);
  Middle middle{.order = view.order()};
  const auto is_chosen = [&](int64_t axis) { return chosen[axis] && view.shape[axis] > 1; };
  const auto first = std::find_if(middle.order.begin(), middle.order.end(), is_chosen);
  if (std::any_of(std::find_if_not(first, middle.order.end(), is_chosen), middle.order.end(), is_chosen)) {
    move_to_front(middle.order, [&](int64_t axis) { return !is_chosen(axis); });
  }
  middle.x = binder.view(value, middle.order, Packing::dense);
  for (const int64_t axis : middle.order)
    (is_chosen(axis) ? middle.size : middle.size > 1 ? middle.inner : middle.outer) *= view.shape[axis];
  return middle;
}

AxisFlags only(size_t axis, size_t rank) {
  AxisFlags chosen(rank);
  chosen[axis] = true;
  return chosen;
}

/// The result of a reduction, dense in what is left of the order.
View reduced_output(CpuBinder& binder, ValueId result, const Order& order, const AxisFlags& reduced) {
  if (binder.rank(result) == order.size()) return binder.output(result, order, Packing::dense);
  Order kept;
  for (const int64_t axis : order) {
    if (!reduced[axis]) kept.push_back(std::count(reduced.begin(), reduced.begin() + axis, false));
  }
  return binder.output(result, kept, Packing::dense);
}

bool bind_reduce(CpuBinder& binder, const Node& node, const ops::Reduce& op) {
  using Function = ops::Reduce::Function;
  using Kind = kernels::Reduction::Kind;
  const auto reduced = ops::Reduce::reduced_axes(binder.inputs(node));
  if (!reduced || op.function == Function::log_sum || op.function == Function::log_sum_exp) return false;
  Middle m = with_middle(binder, node.inputs[0], *reduced);
  const float divisor = op.function == Function::mean ? static_cast<float>(m.size) : 1;
  // Naming the picture keeps it whole even so: in bands, two threads could sum one line at once.
  const Address whole = m.x.address;
  const bool is_picture_mean = op.function == Function::mean && *reduced == AxisFlags{false, false, true, true};
  if (const View* line_sums = is_picture_mean ? binder.summary(node.inputs[0]) : nullptr) {
    const View sums = *line_sums;
    m = {sums, channels_last(4), sums.shape[0], sums.shape[1], sums.shape[2]};
    binder.work() = {static_cast<double>(sums.size()), static_cast<double>(sums.size()) * sizeof(float), true};
  }
  const View y = reduced_output(binder, node.outputs[0], m.order, *reduced);
  const bool root = op.function == Function::l2;
  const Kind kind = op.function == Function::max                  ? Kind::max
                    : op.function == Function::min                ? Kind::min
                    : op.function == Function::prod               ? Kind::product
                    : op.function == Function::l1                 ? Kind::sum_of_magnitudes
                    : root || op.function == Function::sum_square ? Kind::sum_of_squares
                                                                  : Kind::sum;
  const kernels::Reduction problem{.kind = kind, .size = m.size, .inner = m.inner, .divisor = divisor};
  // Columns are shared out in whole cache lines.
  const Range outer{0, m.outer};
  const Range lines{0, ceil_div(m.inner, 16)};
  const bool by_outer = outer.size() >= lines.size();
  const int64_t parts =
      std::min(binder.tasks_for(m.x.size() / 4), by_outer ? outer.size() : std::min(lines.size(), binder.threads()));
  binder.emit(binder.tuned("reduce"), {whole, m.x.address, y.address},
              [=, from = m.x.address, to = y.address, count = y.size(), isa = binder.isa()](const Frame& frame) {
                kernels::Reduction call = problem;
                call.input = frame.at(from);
                call.output = frame.at(to);
                frame.pool.run(parts, [&](int64_t part, int) {
                  const Range some = by_outer ? lines : lines.part(part, parts);
                  kernels::reduce(isa, call, by_outer ? outer.part(part, parts) : outer,
                                  {some.begin * 16, std::min(some.end * 16, call.inner)});
                });
                if (root)
                  kernels::activate(isa, {kernels::Activation::Kind::sqrt}, call.output, 0, call.output, 0, 1, count);
              });
  return true;
}

template <class T>
void find_extremes(const Middle& m, const ops::ArgReduce& op, const std::byte* input, int64_t* output, Range results) {
  using Value = std::conditional_t<std::is_floating_point_v<T>, T, std::int32_t>;
  const Value sign = op.largest ? 1 : -1;
  const int64_t size = m.size;
  const int64_t inner = m.inner;
  for (int64_t index = results.begin; index < results.end; ++index) {
    const T* line =
        reinterpret_cast<const T*>(input) + (inner == 1 ? index * size : index / inner * size * inner + index % inner);
    if constexpr (std::is_floating_point_v<T>) {
      int64_t best = 0;
      Value best_value = sign * line[0];
      for (int64_t k = 1; k < size; ++k) {
        const Value value = sign * line[k * inner];
        if (value > best_value || (op.last && value == best_value)) {
          best = k;
          best_value = value;
        }
      }
      output[index] = best;
    } else {
      // The position goes below the value in one key, so that there is no branch for the data to mislead.
      constexpr int64_t kValueStep = int64_t{1} << 40;
      const int64_t flip = op.last ? 0 : kValueStep - 1;
      const int64_t factor = sign * kValueStep;
      int64_t best = INT64_MIN;
      for (int64_t k = 0; k < size; ++k) best = std::max(best, line[k * inner] * factor + (k ^ flip));
      output[index] = (best & (kValueStep - 1)) ^ flip;
    }
  }
}

bool bind_arg_reduce(CpuBinder& binder, const Node& node, const ops::ArgReduce& op) {
  using enum ElementType;
  const ElementType type = binder.element(node.inputs[0]);
  const auto find = type == f32   ? find_extremes<float>
                    : type == u8  ? find_extremes<std::uint8_t>
                    : type == i8  ? find_extremes<std::int8_t>
                    : type == u16 ? find_extremes<std::uint16_t>
                    : type == i16 ? find_extremes<std::int16_t>
                                  : nullptr;
  if (find == nullptr || product(binder.shape(node.inputs[0])) == 0) return false;
  const size_t rank = binder.rank(node.inputs[0]);
  const auto reduced = only(op.axis.in(rank), rank);
  const Middle m = with_middle(binder, node.inputs[0], reduced);
  const Address to = reduced_output(binder, node.outputs[0], m.order, reduced).address;
  const int64_t parts = binder.tasks_for(m.x.size());
  binder.emit("arg_reduce_scalar", {m.x.address, to}, [=](const Frame& frame) {
    frame.pool.run(parts, [&](int64_t part, int) {
      find(m, op, frame.at<std::byte>(m.x.address), frame.at<int64_t>(to),
           Range{0, m.outer * m.inner}.part(part, parts));
    });
  });
  return true;
}

bool bind_cumsum(CpuBinder& binder, const Node& node, const ops::CumSum& op) {
  const auto axis = binder.inputs(node).integers(1);
  if (!axis) return false;
  const size_t rank = binder.rank(node.inputs[0]);
  const Middle m = with_middle(binder, node.inputs[0], only(Axis(axis->at(0)).in(rank), rank));
  const Address to = binder.output(node.outputs[0], m.order, Packing::dense).address;
  binder.emit("cumsum_scalar", {m.x.address, to}, [=](const Frame& frame) {
    const float* input = frame.at(m.x.address);
    float* output = frame.at(to);
    for (int64_t line = 0; line < m.outer * m.inner; ++line) {
      int64_t at = (line / m.inner * m.size + (op.reverse ? m.size - 1 : 0)) * m.inner + line % m.inner;
      double total = 0;
      for (int64_t k = 0; k < m.size; ++k, at += op.reverse ? -m.inner : m.inner) {
        output[at] = static_cast<float>(op.exclusive ? total : total + input[at]);
        total += input[at];
      }
    }
  });
  return true;
}

void bind_softmax(CpuBinder& binder, const Node& node, const ops::Softmax& op) {
  const View source = binder.view(node.inputs[0]);
  const size_t axis = op.axis.in(source.rank());
  const int64_t size = source.shape[axis];
  // Vectors run across a short axis, not along it, and across any that is not innermost already.
  constexpr int64_t kShort = 8;
  Order order = source.order();
  if (View::dense({}, source.type, source.shape, order).strides[axis] < kShort) {
    order =
        size < kShort && source.size() >= 4 * kShort * size ? with_outermost(order, axis) : with_innermost(order, axis);
  }
  const Address from = binder.view(node.inputs[0], order, Packing::dense).address;
  const Address to = binder.output(node.outputs[0], order, Packing::dense).address;
  const int64_t inner = View::dense({}, source.type, source.shape, order).strides[axis];
  const Range outer{0, source.size() / size / inner};
  const int64_t parts = std::min(outer.size(), binder.tasks_for(source.size() + 50 * outer.size()));
  binder.emit(binder.tuned("softmax"), {from, to}, [=, isa = binder.isa()](const Frame& frame) {
    frame.pool.run(parts, [&](int64_t part, int) {
      const Range some = outer.part(part, parts);
      const float* input = frame.at(from) + some.begin * size * inner;
      float* output = frame.at(to) + some.begin * size * inner;
      if (inner == 1) return kernels::softmax(isa, input, output, some.size(), size, op.log);
      for (int64_t at = 0; at < some.size() * size * inner; at += size * inner) {
        kernels::softmax_columns(isa, input + at, output + at, size, inner, op.log);
      }
    });
  });
}

/// Unless it `centers`, it is an RmsNorm.
bool bind_layer_norm(CpuBinder& binder, const Step& step, const ops::LayerNorm& op, bool centers) {
  const View source = binder.view(step.input(0));
  const auto first = static_cast<int64_t>(op.first_axis.in(source.rank()));
  Order order = source.order();
  move_to_front(order, [&](int64_t axis) { return axis < first; });
  Ints row = source.shape;
  std::fill_n(row.begin(), first, 1);
  for (const ValueId parameter : {step.input(1), step.input(2)}) {
    if (parameter && broadcast(binder.shape(parameter), row) != row) return false;
  }
  const auto parameter = [&](size_t input, double absent) {
    const View view = step.input(input) ? binder.view(step.input(input)) : binder.filled(ElementType::f32, {}, absent);
    return binder.packed(view.broadcast_to(row), order, Packing::dense).address;
  };
  const Address scale = parameter(1, 1);
  const Address bias = centers ? parameter(2, 0) : Address();
  const Address from = binder.view(step.input(0), order, Packing::dense).address;
  const Address to = binder.output(step.result(), order, Packing::dense).address;
  const int64_t length = product(row);
  const Range rows{0, source.size() / length};
  const int64_t parts = std::min(rows.size(), binder.tasks_for(source.size() / 2));
  const auto kernel = centers ? kernels::layer_norm : kernels::rms_norm;
  binder.emit(binder.tuned(centers ? "layer_norm" : "rms_norm"), {from, scale, bias, to},
              [=, isa = binder.isa()](const Frame& frame) {
                frame.pool.run(parts, [&](int64_t part, int) {
                  kernel(isa, {frame.at(from), frame.at(to), frame.at(scale), frame.at(bias), length, op.epsilon},
                         rows.part(part, parts));
                });
              });
  return true;
}

void bind_planar_group_norm(CpuBinder& binder, const Node& node, const ops::GroupNorm& op) {
  const View x = binder.dense_view(node.inputs[0]);
  const Address scale = binder.dense_view(node.inputs[1]).address;
  const Address bias = binder.dense_view(node.inputs[2]).address;
  const Address to = binder.dense_output(node.outputs[0]).address;
  const int64_t channels = x.shape[1] / op.groups;
  const int64_t plane = x.size() / x.shape[0] / x.shape[1];
  const Range groups{0, x.shape[0] * op.groups};
  const int64_t parts = std::min(groups.size(), binder.tasks_for(x.size() / 2));
  binder.emit(binder.tuned("group_norm"), {x.address, scale, bias, to},
              [=, from = x.address, isa = binder.isa()](const Frame& frame) {
                frame.pool.run(parts, [&](int64_t part, int) {
                  const Range some = groups.part(part, parts);
                  for (int64_t group = some.begin; group < some.end; ++group) {
                    const int64_t at = group * channels * plane;
                    const int64_t channel = group % op.groups * channels;
                    kernels::group_norm_planes(isa,
                                               {frame.at(from) + at, frame.at(to) + at, frame.at(scale) + channel,
                                                frame.at(bias) + channel, plane, op.epsilon},
                                               channels);
                  }
                });
              });
}

void bind_group_norm(CpuBinder& binder, const Node& node, const ops::GroupNorm& op) {
  // With the channels innermost, fewer than a vector of them would leave lanes idle.
  if (binder.shape(node.inputs[0])[1] < kernels::lanes(binder.isa())) return bind_planar_group_norm(binder, node, op);
  const Order order = channels_last(binder.rank(node.inputs[0]));
  const View x = binder.view(node.inputs[0], order, Packing::dense);
  const Address scale = binder.view(node.inputs[1], {0}, Packing::dense).address;
  const Address bias = binder.view(node.inputs[2], {0}, Packing::dense).address;
  const Address to = binder.output(node.outputs[0], order, Packing::dense).address;
  const int64_t channels = x.shape[1];
  const int64_t image_size = x.size() / x.shape[0];
  const Address scratch = binder.scratch(2 * channels).address;
  binder.emit(
      binder.tuned("group_norm"), {x.address, scale, bias, to, scratch}, [=, isa = binder.isa()](const Frame& frame) {
        for (int64_t at = 0; at < x.shape[0] * image_size; at += image_size) {
          kernels::group_norm(
              isa, {frame.at(x.address) + at, frame.at(to) + at, frame.at(scale), frame.at(bias), channels, op.epsilon},
              image_size / channels, op.groups, frame.at(scratch));
        }
      });
}

void bind_local_response_norm(CpuBinder& binder, const Node& node, const ops::LocalResponseNorm& op) {
  const Order order = channels_last(binder.rank(node.inputs[0]));
  const View x = binder.view(node.inputs[0], order, Packing::dense);
  const Address to = binder.output(node.outputs[0], order, Packing::dense).address;
  binder.emit("lrn_scalar", {x.address, to},
              [=, size = x.size(), channels = x.shape[1], from = x.address](const Frame& frame) {
                for (int64_t at = 0; at < size; at += channels) {
                  const float* pixel = frame.at(from) + at;
                  for (int64_t c = 0; c < channels; ++c) {
                    float squares = 0;
                    for (int64_t k = std::max<int64_t>(0, c - (op.size - 1) / 2);
                         k <= std::min(channels - 1, c + op.size / 2); ++k)
                      squares += pixel[k] * pixel[k];
                    frame.at(to)[at + c] =
                        pixel[c] * std::pow(op.bias + op.alpha / static_cast<float>(op.size) * squares, -op.beta);
                  }
                }
              });
}

}  // namespace

bool bind_reduction(CpuBinder& binder, const Step& step) {
  const Node& node = step.node();
  if (const auto* op = node.op.as<ops::ArgReduce>()) return bind_arg_reduce(binder, node, *op);
  if (!has_float_work(binder, node)) return false;
  if (const auto* op = node.op.as<ops::Reduce>()) return bind_reduce(binder, node, *op);
  if (const auto* op = node.op.as<ops::CumSum>()) return bind_cumsum(binder, node, *op);
  if (const auto* op = node.op.as<ops::LayerNorm>()) return bind_layer_norm(binder, step, *op, true);
  if (const auto* op = node.op.as<ops::RmsNorm>())
    return bind_layer_norm(binder, step, {op->first_axis, op->epsilon}, false);

  if (const auto* softmax = node.op.as<ops::Softmax>()) {
    bind_softmax(binder, node, *softmax);
  } else if (const auto* group_norm = node.op.as<ops::GroupNorm>()) {
    bind_group_norm(binder, node, *group_norm);
  } else if (const auto* response_norm = node.op.as<ops::LocalResponseNorm>()) {
    bind_local_response_norm(binder, node, *response_norm);
  } else {
    return false;
  }
  return true;
}

}  // namespace brink::cpu
