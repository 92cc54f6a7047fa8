// Operators that slide a window, and matrix products, which are convolutions with a window of one.
//
// Every tensor is viewed as [group, image, z, y, x, channel]. A product then has a row for each output pixel and a
// column for each output channel, and its weights are packed in panels of columns. A Tiling chooses the kernel and the
// width of a panel. Pooling and depthwise convolutions sum over no channels, and have a kernel of their own.
#include <numeric>

#include "execute/gpu/bind/bind.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/layers/pool.h"

namespace brink::gpu {
namespace {

using parameters::kSpatialAxes;

// The axes of the views here: group, image, z, y, x, channel.
constexpr size_t kChannelAxis = 5;
/// Of spatial axis 0, 1 or 2, which the kernels count from x on.
constexpr size_t view_axis(size_t spatial) { return kChannelAxis - 1 - spatial; }

/// One launch of a kernel with a window.
struct Sliding {
  parameters::Window window;
  View x;
  View y;
  Epilogue epilogue;
};

/// From [image, channel, spatial...].
View as_pixels(const View& view, int64_t groups) {
  Ints shape{view.shape[0], groups, view.shape[1] / groups};
  shape.insert(shape.end(), kSpatialAxes + 2 - view.rank(), 1);
  shape.insert(shape.end(), view.shape.begin() + 2, view.shape.end());
  return view.reshaped(shape).value().transposed({1, 0, 3, 4, 5, 2});
}

parameters::Operand operand_of(const View& view) {
  return range_of(loops_over({&view}, row_major(view.rank())), {&view}, 1).operands[0];
}

parameters::Ending ending_of(const Sliding& sliding) {
  const auto& [addends, activation] = sliding.epilogue;
  parameters::Ending ending{
      operand_of(sliding.y), {}, static_cast<int>(addends.size()), sliding.epilogue.activation_parameters()};
  std::transform(addends.begin(), addends.end(), ending.addends, operand_of);
  return ending;
}

/// `window` has its pads given.
parameters::Window kernel_window(const ops::Window& window, const View& x) {
  parameters::Window result{{}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {}};
  for (size_t axis = 0; axis < kSpatialAxes; ++axis) {
    result.input[axis] = static_cast<int>(x.shape[view_axis(axis)]);
    if (axis >= window.rank()) continue;
    const size_t given = window.rank() - 1 - axis;
    result.taps[axis] = static_cast<int>(window.kernel[given]);
    result.stride[axis] = static_cast<int>(window.strides[given]);
    result.dilation[axis] = static_cast<int>(window.dilations[given]);
    result.start[axis] = static_cast<int>(-window.pads_before[given]);
  }
  return result;
}

/// Where each pixel reads only itself, all pixels make one line, and the kernel finds them without dividing.
void join_pixels(Sliding& sliding) {
  for (size_t axis = 0; axis < kSpatialAxes; ++axis) {
    const parameters::Window& window = sliding.window;
    if (window.taps[axis] != 1 || window.stride[axis] != 1 || window.start[axis] != 0 ||
        window.input[axis] != sliding.y.shape[view_axis(axis)]) {
      return;
    }
  }
  Sliding joined = sliding;
  std::vector<View*> views{&joined.x, &joined.y};
  for (View& addend : joined.epilogue.addends) views.push_back(&addend);
  for (View* view : views) {
    const Ints& shape = view->shape;
    const auto line = view->reshaped({shape[0], 1, 1, 1, view->size() / shape[0] / shape.back(), shape.back()});
    if (!line) return;
    *view = *line;
  }
  joined.window = kernel_window(ops::Window::of({}), joined.x);
  sliding = std::move(joined);
}

/// A kernel for a product, and how it divides the result.
struct Tiling {
  const char* kernel;
  /// The columns of one panel of the weights, and the rows of one work-item.
  int64_t panel;
  int64_t rows;
  /// The work-items that share a panel, and those of a group along each dimension.
  int64_t items_across;
  int64_t group_across;
  int64_t group_down;
};

Tiling direct_tiling(const Machine& machine, int64_t rows, int64_t columns) {
  const int64_t vectors = ceil_div(columns, machine.width);
  const int64_t panel = machine.width * (vectors == 1 || vectors == 3 ? 1 : 2);
  // Sums for two vectors of each row fill half of AVX-512's 32 registers, or 12 of the 16 that others have.
  const int64_t item_rows = rows <= 2 ? 1 : !machine.is_wide ? 4 : machine.width == 16 ? 8 : 6;
  // A processor's thread takes one panel down many rows, so that the panel stays in its cache.
  const int64_t across = machine.is_wide ? 1 : std::min<int64_t>(4, machine.group);
  const int64_t down = machine.is_wide ? std::min<int64_t>(16, machine.group) : machine.group / across;
  return {"product_direct", panel, item_rows, 1, across, down};
}

/// Where sizes are open, the panels depend on the columns alone, so that one form of the weights serves all.
Tiling local_tiling(const Machine& machine, int64_t groups, int64_t rows, int64_t columns, bool is_fixed) {
  const auto tiling = [&](const char* kernel, int64_t panel, int64_t item_rows) {
    const int64_t across = panel / machine.width;
    return Tiling{kernel, panel, item_rows, across, across, machine.group / across};
  };
  if (rows <= 4) return tiling("product_row", is_fixed || columns > 16 ? 32 : 16, 0);
  if (columns <= 16) return tiling("product_tiled", 16, 4);
  // Sums of 8 x 4 take 12 reads of local memory for 32 multiply-adds. Smaller tiles do worse, but fill more units.
  const auto fills = [&](const Tiling& t) {
    return groups * ceil_div(columns, t.panel) * ceil_div(rows, t.rows * t.group_down) >=
           2 * machine.hardware().compute_units;
  };
  if (const Tiling large = tiling("product_tiled", is_fixed ? 64 : 32, 8); columns > 32 && fills(large)) return large;
  const Tiling medium = tiling("product_tiled", 32, 4);
  return fills(medium) ? medium : tiling("product_tiled", 32, 2);
}

/// From [groups..., terms..., columns] to [groups..., panels, terms..., columns of a panel].
View in_panels(GpuBinder& binder, const View& weights, size_t group_axes, int64_t panel) {
  const size_t axis = weights.rank() - 1;
  const int64_t columns = weights.shape[axis];
  const auto split_into = [&](int64_t panels, int64_t width) {
    Ints shape = weights.shape;
    shape[axis] = panels;
    shape.push_back(width);
    return shape;
  };
  Order order = row_major(axis + 2);
  std::rotate(order.begin() + static_cast<std::ptrdiff_t>(group_axes), order.end() - 2, order.end() - 1);
  const View panels = View::dense({}, binder.real(), split_into(ceil_div(columns, panel), panel), order);
  std::vector<Copy> copies;
  const auto fill = [&](int64_t first, int64_t count, int64_t width) {
    if (count == 0 || width == 0) return;
    copies.push_back({weights.sliced(axis, first * panel, count * width).reshaped(split_into(count, width)).value(),
                      panels.sliced(axis, first, count).sliced(axis + 1, 0, width)});
  };
  fill(0, columns / panel, panel);
  fill(columns / panel, 1, columns % panel);
  return binder.rearranged(panels, copies);
}

/// The weights are [groups..., taps..., channels, columns], and x has a stride of 1 along its channels.
void launch_product(GpuBinder& binder, const Step& step, Sliding sliding, const View& weights, size_t group_axes) {
  join_pixels(sliding);
  const auto& [window, x, y, epilogue] = sliding;
  const Machine& machine = binder.machine();
  const int64_t groups = y.shape[0];
  const int64_t columns = y.shape[kChannelAxis];
  const int64_t rows = y.size() / groups / columns;
  const Tiling tiling = machine.is_tiled ? local_tiling(machine, groups, rows, columns, binder.has_fixed_sizes(step))
                                         : direct_tiling(machine, rows, columns);
  const View panels = in_panels(binder, weights, group_axes, tiling.panel);

  parameters::Product product{.window = window,
                              .rows = static_cast<int>(rows),
                              .columns = static_cast<int>(columns),
                              .channels = static_cast<int>(x.shape[kChannelAxis]),
                              .depth = static_cast<int>(weights.size() / groups / columns),
                              .panels = static_cast<int>(ceil_div(columns, tiling.panel)),
                              .x = operand_of(x),
                              .ending = ending_of(sliding)};
  for (size_t axis = 0; axis < kSpatialAxes; ++axis) product.output[axis] = static_cast<int>(y.shape[view_axis(axis)]);

  KernelVariant kernel{tiling.kernel,
                       format("FUNCTIONS={} PANEL={} ROWS={}", epilogue.functions(), tiling.panel, tiling.rows),
                       {"epilogue.cl", "product.cl"}};
  const int64_t down =
      tiling.rows == 0 ? rows * tiling.group_down : round_up(ceil_div(rows, tiling.rows), tiling.group_down);
  const Ints global{round_up(product.panels * tiling.items_across, tiling.group_across), down, groups};
  const Ints local{tiling.group_across, tiling.group_down, 1};
  WorkSizes sizes{global, local};
  if (machine.is_tiled) {
    return binder.launch(kernel, std::move(sizes),
                         {x.address, panels.address, y.address, epilogue.addend(0), epilogue.addend(1)}, product);
  }
  kernel.defines += format(" GROUP_COLUMNS={} GROUP_ROWS={}", tiling.group_across, tiling.group_down);
  // Only a window has padding. The channels of a matrix product may be another number at each binding.
  const Address zeros =
      step.node().op.is<ops::MatMul>() ? Address() : binder.zeros(product.channels * size_of(binder.real()));
  binder.launch(kernel, std::move(sizes),
                {x.address, panels.address, y.address, epilogue.addend(0), epilogue.addend(1), zeros}, product);
}

/// For pooling there are no weights. Otherwise they are [z, y, x, channel].
void launch_channelwise(GpuBinder& binder, const Sliding& sliding, const std::optional<View>& weights,
                        parameters::Channelwise arguments = {}) {
  const auto& [window, x, y, epilogue] = sliding;
  const std::optional<View> dense =
      weights ? std::optional(binder.packed(*weights, row_major(4), Packing::dense)) : std::nullopt;
  constexpr int64_t kPixels = 4;
  View runs = y;
  arguments.width = static_cast<int>(y.shape[view_axis(0)]);
  runs.shape[view_axis(0)] = ceil_div(arguments.width, kPixels);
  arguments.space = range_of(loops_over({&runs}, {1, 2, 3, 4, kChannelAxis}), {}, binder.machine().width).space;
  arguments.window = window;
  arguments.x = operand_of(x);
  arguments.weights_offset = dense ? offset_in_buffer(*dense) : 0;
  arguments.ending = ending_of(sliding);
  binder.launch({"channelwise",
                 format("FUNCTIONS={} WEIGHTED={} PIXELS={}", epilogue.functions(), dense ? 1 : 0, kPixels),
                 {"epilogue.cl"}},
                work_for(binder.machine(), arguments.space.items),
                {x.address, dense ? dense->address : Address(), y.address, epilogue.addend(0), epilogue.addend(1)},
                arguments);
  binder.name_kernel(dense ? "depthwise" : "pool");
}

/// The outputs of a transposed convolution that lie a stride apart have the same taps, so each such phase is an
/// ordinary convolution, and nothing is multiplied by the zeros between the inputs. `window` is as for a plain
/// convolution.
void for_each_phase(const Sliding& whole, const View& weights, size_t axis,
                    const std::function<void(const Sliding&, const View&)>& emit) {
  if (axis == kSpatialAxes) return emit(whole, weights);
  const int64_t taps = whole.window.taps[axis];
  const int64_t stride = whole.window.stride[axis];
  const int64_t dilation = whole.window.dilation[axis];
  const int64_t size = whole.y.shape[view_axis(axis)];
  const int64_t tap_step = stride / std::gcd(stride, dilation);
  for (int64_t phase = 0; phase < std::min(stride, size); ++phase) {
    const auto reach = [&](int64_t tap) { return phase - whole.window.start[axis] - tap * dilation; };
    int64_t first = 0;
    while (first < taps && reach(first) % stride != 0) ++first;
    // A phase without taps still gets its bias: it reads one tap that always falls outside.
    const bool is_bare = first == taps;
    const int64_t count = is_bare ? 1 : ceil_div(taps - first, tap_step);

    Sliding part = whole;
    part.window.taps[axis] = static_cast<int>(count);
    part.window.stride[axis] = 1;
    part.window.dilation[axis] = static_cast<int>(-dilation * tap_step / stride);
    part.window.start[axis] = is_bare ? whole.window.input[axis] : static_cast<int>(reach(first) / stride);
    const auto thin = [&](View& view) {
      view = view.sliced(view_axis(axis), phase, ceil_div(size - phase, stride), stride);
    };
    thin(part.y);
    std::for_each(part.epilogue.addends.begin(), part.epilogue.addends.end(), thin);
    for_each_phase(part, weights.sliced(kSpatialAxes - axis, is_bare ? 0 : first, count, tap_step), axis + 1, emit);
  }
}

/// Each channel of [image, channel, spatial...] that many times in a row.
View with_repeated_channels(GpuBinder& binder, const View& x, int64_t times) {
  View repeated = x;
  repeated.shape.insert(repeated.shape.begin() + 2, times);
  repeated.strides.insert(repeated.strides.begin() + 2, 0);
  Ints shape = x.shape;
  shape[1] *= times;
  const View layout = View::dense({}, x.type, shape, channels_last(x.rank()));
  return binder.rearranged(layout, std::array{Copy{repeated, layout.reshaped(repeated.shape).value()}});
}

template <class Convolution>
void bind_convolution(GpuBinder& binder, const Step& step, const Convolution& op) {
  constexpr bool kIsTransposed = std::is_same_v<Convolution, ops::ConvTranspose>;
  const Order order = channels_last(op.window.rank() + 2);
  View x = binder.view(step.input(0), order, Packing::rows);
  const View y = binder.output(step.result(), order);
  const int64_t inputs = x.shape[1] / op.groups;
  const int64_t outputs = y.shape[1] / op.groups;
  const bool is_depthwise = inputs == 1 && (outputs == 1 || (op.groups > 1 && outputs < 16));
  if (is_depthwise && outputs > 1) x = with_repeated_channels(binder, x, outputs);

  const int64_t groups = is_depthwise ? 1 : op.groups;
  Sliding sliding{{}, as_pixels(x, groups), as_pixels(y, groups), epilogue_of(binder, step, y)};
  if (step.input(2)) {
    Ints channels(y.rank(), 1);
    channels[1] = y.shape[1];
    sliding.epilogue.addends.insert(sliding.epilogue.addends.begin(),
                                    binder.view(step.input(2)).reshaped(channels).value().broadcast_to(y.shape));
  }
  for (View& addend : sliding.epilogue.addends) addend = as_pixels(addend, groups);

  // As [group, z, y, x, input, output].
  Ints stored{op.groups, kIsTransposed ? inputs : outputs, kIsTransposed ? outputs : inputs};
  stored.insert(stored.end(), kSpatialAxes - op.window.rank(), 1);
  stored.insert(stored.end(), op.window.kernel.begin(), op.window.kernel.end());
  const View weights = binder.view(step.input(1))
                           .reshaped(stored)
                           .value()
                           .transposed({0, 3, 4, 5, kIsTransposed ? 1 : 2, kIsTransposed ? 2 : 1});

  const auto emit = [&](const Sliding& part, const View& taps) {
    if (!is_depthwise) return launch_product(binder, step, part, taps, 1);
    const Ints& sizes = taps.shape;
    launch_channelwise(
        binder, part, binder.reshaped(taps.transposed({1, 2, 3, 4, 0, 5}), {sizes[1], sizes[2], sizes[3], y.shape[1]}));
  };
  if constexpr (kIsTransposed) {
    sliding.window = kernel_window(op.with_given_pads(), sliding.x);
    for_each_phase(sliding, weights, 0, emit);
  } else {
    sliding.window = kernel_window(op.window.with_given_pads(x.shape).value(), sliding.x);
    emit(sliding, weights);
  }
}

template <class Pool>
void bind_pool(GpuBinder& binder, const Step& step, const Pool& op) {
  const Order order = channels_last(op.window.rank() + 2);
  const View x = binder.view(step.input(0), order, Packing::rows);
  const View y = binder.output(step.result(), order);
  const ops::Window window = op.window.with_given_pads(x.shape).value();
  Sliding sliding{kernel_window(window, as_pixels(x, 1)), as_pixels(x, 1), as_pixels(y, 1),
                  epilogue_of(binder, step, y)};
  for (View& addend : sliding.epilogue.addends) addend = as_pixels(addend, 1);

  parameters::Channelwise arguments{.pooling = parameters::kMaxPool};
  if constexpr (std::is_same_v<Pool, ops::AveragePool>) {
    arguments.pooling = op.count_padding ? parameters::kAveragePoolWithPadding : parameters::kAveragePool;
  }
  for (size_t axis = 0; axis < kSpatialAxes; ++axis) {
    const int64_t after = axis < window.rank() ? window.pads_after[window.rank() - 1 - axis] : 0;
    arguments.padded_end[axis] = sliding.window.input[axis] + static_cast<int>(after);
  }
  launch_channelwise(binder, sliding, std::nullopt, arguments);
}

void bind_matmul(GpuBinder& binder, const Step& step, const ops::MatMul& op) {
  View a = binder.view(step.input(0));
  View b = binder.view(step.input(1));
  if (a.rank() == 1) a = a.reshaped({1, a.shape[0]}).value();
  if (b.rank() == 1) {
    b = b.reshaped({b.shape[0], 1}).value();
  } else if (op.transpose_b) {
    b = b.transposed(with_innermost(row_major(b.rank()), b.rank() - 2));
  }
  const auto batch_of = [](const View& view) { return Ints(view.shape.begin(), view.shape.end() - 2); };
  const Ints batch = broadcast(batch_of(a), batch_of(b)).sizes();
  const auto in_batch = [&](const View& view, Ints shape) {
    shape.insert(shape.end(), view.shape.end() - 2, view.shape.end());
    return view.broadcast_to(shape);
  };
  a = in_batch(a, batch);
  b = in_batch(b, batch);

  // The inner batch axes along which b repeats only give more rows.
  int64_t groups = product(batch);
  for (size_t axis = batch.size(); axis-- > 0 && (b.strides[axis] == 0 || b.shape[axis] == 1);) {
    groups /= batch[axis];
    b.shape[axis] = 1;
  }
  const int64_t terms = a.shape.back();
  const Ints flat{groups, a.size() / groups / terms, b.shape.back()};
  const Order order = row_major(binder.shape(step.result()).size());
  const View y = binder.output(step.result(), order, Packing::dense);
  Epilogue epilogue = epilogue_of(binder, step, y);
  for (View& addend : epilogue.addends) addend = binder.reshaped(addend, flat);
  launch_matrix_product(binder, step, binder.reshaped(a, {groups, flat[1], terms}), b, std::move(epilogue),
                        y.reshaped(flat).value());
}

}  // namespace

void launch_matrix_product(GpuBinder& binder, const Step& step, const View& a, const View& b, Epilogue epilogue,
                           const View& y) {
  const auto as_line = [](const View& view) {
    return view.reshaped({view.shape[0], 1, 1, 1, view.shape[1], view.shape[2]}).value();
  };
  const View x = as_line(binder.packed(a, row_major(3), Packing::rows));
  for (View& addend : epilogue.addends) addend = as_line(addend);
  launch_product(binder, step, {kernel_window(ops::Window::of({}), x), x, as_line(y), std::move(epilogue)}, b,
                 b.rank() - 2);
}

bool bind_products(GpuBinder& binder, const Step& step) {
  return bind_as(binder, step, bind_convolution<ops::Conv>) ||
         bind_as(binder, step, bind_convolution<ops::ConvTranspose>) || bind_as(binder, step, bind_matmul) ||
         bind_as(binder, step, bind_pool<ops::MaxPool>) || bind_as(binder, step, bind_pool<ops::AveragePool>);
}

}  // namespace brink::gpu
