// Operators whose outputs are blends of a few inputs each: resizing, padding and sampling on a grid.
#include "base/numbers.h"
#include "devices/gpu/lower/recipe.h"
#include "ops/movement/pad.h"
#include "ops/vision/grid_sample.h"
#include "ops/vision/resize.h"

namespace brink::gpu {
namespace {

/// For each output position along an axis, the input positions that it blends.
struct AxisTaps {
  size_t axis;
  std::vector<std::vector<ops::Resize::Tap>> taps;

  bool changes_nothing(int64_t size) const {
    for (int64_t position = 0; position < std::ssize(taps); ++position) {
      double own = 0;
      for (const auto& [index, weight] : taps[position]) {
        if (index != position && weight != 0) return false;
        own += weight;
      }
      if (own != 1) return false;
    }
    return std::ssize(taps) == size;
  }
};

/// As a view that gives each element of y its first tap, and how many taps each has.
std::pair<View, int> tap_table(Lowering& l, const AxisTaps& along, const View& x, const View& y) {
  using parameters::Tap;
  size_t most = 1;
  for (const auto& taps : along.taps) most = std::max(most, taps.size());
  // The element type only has to be as large as a Tap.
  static_assert(sizeof(Tap) == sizeof(std::uint64_t));
  const View table = l.blank(ElementType::u64, {std::ssize(along.taps), static_cast<int64_t>(most)});
  auto* row = reinterpret_cast<Tap*>(l.host_data(table));
  for (const auto& taps : along.taps) {
    row->offset = parameters::kOutside;
    std::transform(taps.begin(), taps.end(), row, [&](const ops::Resize::Tap& tap) {
      return Tap{static_cast<int>(tap.index * x.strides[along.axis]), static_cast<float>(tap.weight)};
    });
    row += most;
  }
  View spread{table.address, table.type, y.shape, Ints(y.rank())};
  if (along.taps.size() > 1) spread.strides[along.axis] = static_cast<int64_t>(most);
  return {spread, static_cast<int>(most)};
}

void emit_resampling(Lowering& l, const View& x, std::span<const AxisTaps> axes, float outside, const View& y) {
  const auto [first, first_taps] = tap_table(l, axes[0], x, y);
  const auto [second, second_taps] = tap_table(l, axes.size() > 1 ? axes[1] : AxisTaps{0, {{{0, 1}}}}, x, y);
  View base{x.address, x.type, y.shape, x.strides};
  // The lanes of a vector must share their taps.
  int64_t lanes = l.machine().width;
  for (const AxisTaps& along : axes) {
    base.strides[along.axis] = 0;
    if (y.order().back() == static_cast<int64_t>(along.axis)) lanes = 1;
  }
  for (const auto& [space, at] : walks_over({&y, &base, &first, &second}, lanes)) {
    l.launch({"resample"}, work_for(l.machine(), space.items), {x.address, y.address, first.address, second.address},
             parameters::Resample{space, at[1], at[0], {at[2], at[3]}, {first_taps, second_taps}, outside});
  }
}

/// Two axes at a time.
void resample(Lowering& l, const Fused& group, std::vector<AxisTaps> axes, float outside) {
  View x = l.view(group.input(0));
  const Order order = x.order();
  std::erase_if(axes, [&](const AxisTaps& along) { return along.changes_nothing(x.shape[along.axis]); });
  if (axes.empty()) return l.relabel(group.node(), 0, x);
  for (std::span<const AxisTaps> rest = axes; !rest.empty();) {
    const auto pass = rest.first(std::min<size_t>(rest.size(), 2));
    rest = rest.subspan(pass.size());
    Ints shape = x.shape;
    for (const AxisTaps& along : pass) shape[along.axis] = std::ssize(along.taps);
    const View y = rest.empty() ? l.output(group.result(), order) : l.temporary(x.type, shape, order);
    emit_resampling(l, x, pass, outside, y);
    x = y;
  }
}

Objection resize_objection(const Graph& graph, const Node& node) {
  return unless_constant_from(graph, node, 1, "scales, sizes and regions");
}

void lower_resize(Lowering& l, const Fused& group) {
  const auto& op = group.op<ops::Resize>();
  const Inputs facts = l.graph().facts(group.node().inputs);
  std::vector<AxisTaps> axes;
  for (size_t axis = 0; axis < facts.rank(0); ++axis) axes.push_back({axis, op.taps(facts, axis)});
  resample(l, group, std::move(axes), op.extrapolation_value);
}

Objection pad_objection(const Graph& graph, const Node& node) {
  if (graph.constant(node.inputs[1]) == nullptr) return "the GPU takes only constant pads";
  const ElementType type = graph.element(node.inputs[0]);
  if (is_real(type) || node.op.as<ops::Pad>()->mode == ops::Pad::Mode::constant) return std::nullopt;
  return format("the GPU pads {} only with a constant", type);
}

void pad_with_constant(Lowering& l, const Fused& group, const Ints& pads) {
  View kept = l.view(group.input(0));
  const View y = l.output(group.result(), kept.order());
  View middle = y;
  for (size_t axis = 0; axis < y.rank(); ++axis) {
    const int64_t begin = std::clamp<int64_t>(pads[axis], 0, y.shape[axis]);
    const int64_t count = std::clamp<int64_t>(pads[axis] + kept.shape[axis], begin, y.shape[axis]) - begin;
    middle = middle.sliced(axis, begin, count);
    kept = kept.sliced(axis, count > 0 ? begin - pads[axis] : 0, count);
  }
  // Filling it all is one launch, where the margins would be two for each axis.
  const View value = group.input(2) ? l.view(group.input(2)).reshaped({}).value() : l.blank(y.type, {});
  if (middle.size() < y.size()) copy(l, value.broadcast_to(y.shape), y);
  copy(l, kept, middle);
}

void lower_pad(Lowering& l, const Fused& group) {
  const Ints pads = to_integers(*l.graph().constant(group.input(1)));
  if (group.op<ops::Pad>().mode == ops::Pad::Mode::constant) return pad_with_constant(l, group, pads);
  const Ints shape = l.shape(group.input(0));
  std::vector<AxisTaps> axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    // Padding the positions themselves tells where each element comes from.
    const std::array inputs{integer_list(first_integers(shape[axis])),
                            integer_list({pads[axis], pads[shape.size() + axis]})};
    AxisTaps& along = axes.emplace_back(AxisTaps{axis});
    for (const int64_t source : to_integers(group.node().op.evaluate(inputs)[0])) along.taps.push_back({{source, 1}});
  }
  resample(l, group, std::move(axes), 0);
}

Objection grid_sample_objection(const Graph& graph, const Node& node) {
  if (graph.shape(node.inputs[0]).rank() != 4) return "the GPU samples only images of two axes";
  if (node.op.as<ops::GridSample>()->mode == ops::GridSample::Mode::cubic) return "the GPU has no cubic sampling";
  const ElementType type = graph.element(node.inputs[1]);
  return is_real(type) ? std::nullopt : Objection(format("the GPU takes no grid of {}", type));
}

void lower_grid_sample(Lowering& l, const Fused& group) {
  static_assert(parameters::kReflection == static_cast<int>(ops::GridSample::Padding::reflection));
  const auto& op = group.op<ops::GridSample>();
  const Order order = channels_last(4);
  const View x = l.view(group.input(0)).transposed(order);
  const View grid = l.view(group.input(1));
  const View y = l.output(group.result(), order).transposed(order);
  const std::initializer_list<const View*> views{&y, &x, &grid};
  const auto [space, at] = walk_of(loops_over(views, row_major(4)), views, l.machine().width);
  const parameters::GridSample arguments{space,
                                         at[1],
                                         at[0],
                                         at[2],
                                         {static_cast<int>(x.shape[2]), static_cast<int>(x.shape[1])},
                                         op.mode == ops::GridSample::Mode::nearest,
                                         static_cast<int>(op.padding),
                                         op.align_corners};
  l.launch({"grid_sample"}, work_for(l.machine(), space.items), {x.address, grid.address, y.address}, arguments);
}

}  // namespace

Recipes resampling_recipes() {
  using enum Recipe::Types;
  return {
      {is<ops::Resize>, reals, lower_resize, resize_objection},
      {is<ops::Pad>, any, lower_pad, pad_objection},
      {is<ops::GridSample>, reals, lower_grid_sample, grid_sample_objection},
  };
}

}  // namespace brink::gpu
