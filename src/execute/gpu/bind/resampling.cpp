// Operators whose outputs are blends of a few inputs each: resizing, padding and sampling on a grid.
#include "base/numbers.h"
#include "execute/gpu/bind/bind.h"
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
std::pair<View, int> tap_table(GpuBinder& binder, const AxisTaps& along, const View& x, const View& y) {
  using parameters::Tap;
  size_t most = 1;
  for (const auto& taps : along.taps) most = std::max(most, taps.size());
  // The element type only has to be as large as a Tap.
  static_assert(sizeof(Tap) == sizeof(std::uint64_t));
  Tensor rows(ElementType::u64, {std::ssize(along.taps), static_cast<int64_t>(most)});
  auto* row = reinterpret_cast<Tap*>(rows.data());
  for (const auto& taps : along.taps) {
    row->offset = parameters::kOutside;
    std::transform(taps.begin(), taps.end(), row, [&](const ops::Resize::Tap& tap) {
      return Tap{static_cast<int>(tap.index * x.strides[along.axis]), static_cast<float>(tap.weight)};
    });
    row += most;
  }
  const View table = binder.uploaded(std::move(rows));
  View spread{table.address, table.type, y.shape, Ints(y.rank())};
  if (along.taps.size() > 1) spread.strides[along.axis] = static_cast<int64_t>(most);
  return {spread, static_cast<int>(most)};
}

void launch_resampling(GpuBinder& binder, const View& x, std::span<const AxisTaps> axes, float outside, const View& y) {
  const auto [first, first_taps] = tap_table(binder, axes[0], x, y);
  const auto [second, second_taps] = tap_table(binder, axes.size() > 1 ? axes[1] : AxisTaps{0, {{{0, 1}}}}, x, y);
  View base{x.address, x.type, y.shape, x.strides};
  // The lanes of a vector must share their taps.
  int64_t lanes = binder.machine().width;
  for (const AxisTaps& along : axes) {
    base.strides[along.axis] = 0;
    if (y.order().back() == static_cast<int64_t>(along.axis)) lanes = 1;
  }
  for (const auto& [space, at] : ranges_over({&y, &base, &first, &second}, lanes)) {
    binder.launch({"resample"}, work_for(binder.machine(), space.items),
                  {x.address, y.address, first.address, second.address},
                  parameters::Resample{space, at[1], at[0], {at[2], at[3]}, {first_taps, second_taps}, outside});
  }
}

/// Two axes at a time.
void resample(GpuBinder& binder, const Step& step, std::vector<AxisTaps> axes, float outside) {
  View x = binder.view(step.input(0));
  const Order order = x.order();
  std::erase_if(axes, [&](const AxisTaps& along) { return along.changes_nothing(x.shape[along.axis]); });
  if (axes.empty()) return binder.relabel(step.node(), 0, x);
  for (std::span<const AxisTaps> rest = axes; !rest.empty();) {
    const auto pass = rest.first(std::min<size_t>(rest.size(), 2));
    rest = rest.subspan(pass.size());
    Ints shape = x.shape;
    for (const AxisTaps& along : pass) shape[along.axis] = std::ssize(along.taps);
    const View y = rest.empty() ? binder.output(step.result(), order) : binder.temporary(x.type, shape, order);
    launch_resampling(binder, x, pass, outside, y);
    x = y;
  }
}

void bind_resize(GpuBinder& binder, const Step& step, const ops::Resize& op) {
  const Inputs facts = binder.inputs(step.node());
  std::vector<AxisTaps> axes;
  for (size_t axis = 0; axis < facts.rank(0); ++axis) axes.push_back({axis, op.taps(facts, axis)});
  resample(binder, step, std::move(axes), op.extrapolation_value);
}

void pad_with_constant(GpuBinder& binder, const Step& step, const Ints& pads) {
  View kept = binder.view(step.input(0));
  const View y = binder.output(step.result(), kept.order());
  View middle = y;
  for (size_t axis = 0; axis < y.rank(); ++axis) {
    const int64_t begin = std::clamp<int64_t>(pads[axis], 0, y.shape[axis]);
    const int64_t count = std::clamp<int64_t>(pads[axis] + kept.shape[axis], begin, y.shape[axis]) - begin;
    middle = middle.sliced(axis, begin, count);
    kept = kept.sliced(axis, count > 0 ? begin - pads[axis] : 0, count);
  }
  // Filling it all is one launch, where the margins would be two for each axis.
  const View value =
      step.input(2) ? binder.view(step.input(2)).reshaped({}).value() : View{binder.zeros(size_of(y.type)), y.type};
  if (middle.size() < y.size()) binder.copy(value.broadcast_to(y.shape), y);
  binder.copy(kept, middle);
}

void bind_pad(GpuBinder& binder, const Step& step, const ops::Pad& op) {
  const Ints pads = to_integers(*binder.constant(step.input(1)));
  if (op.mode == ops::Pad::Mode::constant) return pad_with_constant(binder, step, pads);
  const Ints shape = binder.shape(step.input(0));
  std::vector<AxisTaps> axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    // Padding the positions themselves tells where each element comes from.
    const std::array inputs{integer_list(first_integers(shape[axis])),
                            integer_list({pads[axis], pads[shape.size() + axis]})};
    AxisTaps& along = axes.emplace_back(AxisTaps{axis});
    for (const int64_t source : to_integers(step.node().op.evaluate(inputs)[0])) along.taps.push_back({{source, 1}});
  }
  resample(binder, step, std::move(axes), 0);
}

bool bind_grid_sample(GpuBinder& binder, const Step& step, const ops::GridSample& op) {
  static_assert(parameters::kReflection == static_cast<int>(ops::GridSample::Padding::reflection));
  if (binder.rank(step.input(0)) != 4) return false;
  const Order order = channels_last(4);
  const View x = binder.view(step.input(0)).transposed(order);
  const View grid = binder.view(step.input(1));
  const View y = binder.output(step.result(), order).transposed(order);
  const std::initializer_list<const View*> views{&y, &x, &grid};
  const auto [space, at] = range_of(loops_over(views, row_major(4)), views, binder.machine().width);
  const parameters::GridSample arguments{space,
                                         at[1],
                                         at[0],
                                         at[2],
                                         {static_cast<int>(x.shape[2]), static_cast<int>(x.shape[1])},
                                         op.mode == ops::GridSample::Mode::nearest,
                                         static_cast<int>(op.padding),
                                         op.align_corners};
  binder.launch({"grid_sample"}, work_for(binder.machine(), space.items), {x.address, grid.address, y.address},
                arguments);
  return true;
}

}  // namespace

bool bind_resampling(GpuBinder& binder, const Step& step) {
  return bind_as(binder, step, bind_resize) || bind_as(binder, step, bind_pad) ||
         bind_as(binder, step, bind_grid_sample);
}

}  // namespace brink::gpu
