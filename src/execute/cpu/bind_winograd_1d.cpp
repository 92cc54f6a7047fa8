// Long convolutions along one axis by Winograd's transform: whether it pays, and the blocks of tiles that go through
// it. The direct weights are kept too. They serve short signals, both ends of long ones, and tiles that the guard
// rejects.
#include "base/whole_numbers.h"
#include "execute/cpu/convolution.h"
#include "execute/cpu/products.h"
#include "kernels/gemm.h"
#include "kernels/winograd_1d.h"

namespace brink::cpu {
namespace {

using kernels::TileGrid;
using kernels::Winograd1d;
constexpr int64_t kTileSide = Winograd1d::kTile;

/// The axis of the window along which the kernel lies. It must leave the others as they are.
std::optional<size_t> long_axis(const ops::Window& window) {
  const auto axis = static_cast<size_t>(std::ranges::max_element(window.kernel) - window.kernel.begin());
  for (size_t other = 0; other < window.rank(); ++other) {
    const bool is_plain = window.kernel[other] == 1 && window.pads_before[other] == 0 && window.pads_after[other] == 0;
    if (window.strides[other] != 1 || (other != axis && !is_plain)) return std::nullopt;
  }
  return axis;
}

Winograd1d problem_1d(const Convolution& conv) {
  return {product(conv.window.kernel), conv.input.shape[1], conv.output.shape[1]};
}

/// For one tile. Each vector of each point takes some cycles to transform, and each pixel some to measure.
int64_t cycles_1d(const Winograd1d& problem, int64_t lanes) {
  const int64_t inputs = ceil_div(problem.input_channels, lanes);
  const int64_t outputs = ceil_div(problem.output_channels, lanes);
  return problem.points() * ((problem.parts() * problem.input_channels + 4) * outputs / 2 + 2 * (inputs + outputs)) +
         kTileSide * (inputs + 6);
}

bool pays_1d(const Winograd1d& problem, int64_t lanes) {
  // Every block reads all the weights, so they should stay in L2. This also bounds what their second form costs.
  constexpr int64_t kMostWeights = (1 << 20) / sizeof(float);
  constexpr int64_t kLeastChannels = 16;
  const int64_t depth = problem.taps * problem.input_channels;
  if (problem.taps < 3 || problem.taps > Winograd1d::kMostTaps || problem.input_channels < kLeastChannels ||
      depth * problem.output_channels > kMostWeights) {
    return false;
  }
  const int64_t direct = kTileSide * (depth + 4) * ceil_div(problem.output_channels, lanes) / 2;
  return 10 * cycles_1d(problem, lanes) <= 9 * direct;
}

/// The outputs that lie in whole lines of tiles which read no padding. Empty if they are too few to be worth it.
Range tiled_outputs(const Convolution& conv, size_t axis) {
  constexpr int64_t kLeastOutputs = 96;
  const int64_t dilation = conv.window.dilations[axis];
  const int64_t first = conv.window.pads_before[axis];
  const int64_t lines = conv.input.shape[axis + 2] / dilation - (problem_1d(conv).span() - kTileSide);
  const int64_t count = std::min(lines, (conv.output.shape[axis + 2] - first) / dilation) / kTileSide * kTileSide;
  return first >= 0 && count * dilation >= kLeastOutputs && count >= 2 * kTileSide
             ? Range{first, first + count * dilation}
             : Range{};
}

/// The same convolution for some of its outputs alone.
Convolution part_along(Convolution conv, size_t axis, Range outputs) {
  const int64_t start = outputs.begin - conv.window.pads_before[axis];
  const int64_t length = conv.input.shape[axis + 2];
  const int64_t first = std::clamp<int64_t>(start, 0, length - 1);
  const int64_t end = std::clamp<int64_t>(start + outputs.size() + conv.window.span(axis) - 1, first + 1, length);
  conv.window.pads_before[axis] = first - start;
  conv.input = conv.input.sliced(axis + 2, first, end - first);
  conv.output = conv.output.sliced(axis + 2, outputs.begin, outputs.size());
  conv.residual = conv.residual.sliced(axis + 2, outputs.begin, outputs.size());
  return conv;
}

/// One block of tiles, with the grids that start at its first.
struct Block1d {
  TileGrid tiles;
  kernels::Rows<const float> input;
  kernels::Rows<const float> residual;
  kernels::Rows<float> output;

  Block1d lines(Range some) const {
    const auto from = [&](auto rows) {
      if (rows.data != nullptr) rows.data = rows.at(some.begin * kTileSide, 0);
      return rows;
    };
    return {{some.size(), tiles.width}, from(input), from(residual), from(output)};
  }
};

/// Computes blocks whose grid is at most `largest`.
class Tiles1d {
 public:
  Tiles1d(CpuBinder& binder, const Convolution& conv, TileGrid largest, OffsetTable direct_offsets)
      : isa_(binder.isa()),
        problem_(problem_1d(conv)),
        panels_(isa_, problem_.output_channels),
        activation_(conv.activation),
        direct_offsets_(std::move(direct_offsets)),
        direct_run_(kernels::longest_run(direct_offsets_)),
        direct_(binder.weights(binder.prepared()->matrices[0])),
        weights_(binder.weights(binder.prepared()->winograd_1d)),
        guard_(binder.weights(binder.prepared()->winograd_guard)),
        width_(largest.width),
        input_row_(round_up(problem_.input_channels, kernels::lanes(isa_))),
        input_step_(point_step((largest.lines + problem_.parts() - 1) * width_, input_row_)),
        product_step_(point_step(largest.lines * width_, panels_.padded_columns())) {
    for (int64_t k = 0; k < problem_.parts() * problem_.input_channels; ++k) {
      offsets_.push_back(table_offset(k / problem_.input_channels * width_ * input_row_ + k % problem_.input_channels));
    }
  }

  Addresses constants() const { return {direct_, weights_, guard_}; }
  int64_t scratch_floats() const { return problem_.points() * (input_step_ + product_step_); }

  void run(const Frame& frame, const Block1d& block, float* scratch) const {
    std::array<bool, Winograd1d::kMostTileLines> all_flags{};
    const std::span is_direct(all_flags.data(), block.tiles.lines);
    kernels::find_direct_lines(isa_, problem_, frame.at(guard_), block.input, block.tiles, is_direct.data());
    if (2 * std::ranges::count(is_direct, true) > block.tiles.lines) return run_directly(frame, block);

    const kernels::Rows<float> products = multiply(frame, block, scratch);
    const float* biases = frame.at(weights_) + problem_.points() * panels_.packed_size(std::ssize(offsets_));
    for (Range lines; lines.end < block.tiles.lines;) {
      const bool are_direct = is_direct[lines.end];
      lines = {lines.end, std::ranges::find(is_direct.subspan(lines.end), !are_direct) - is_direct.begin()};
      const Block1d part = block.lines(lines);
      if (are_direct) {
        run_directly(frame, part);
        continue;
      }
      const float* first = products.at(0, lines.begin * block.tiles.width);
      kernels::winograd_1d_output(
          isa_, problem_, part.tiles,
          {{first, products.step, products.line_step}, biases, part.residual, activation_, part.output});
    }
  }

 private:
  kernels::Rows<float> multiply(const Frame& frame, const Block1d& block, float* scratch) const {
    const TileGrid tiles = block.tiles;
    const kernels::Rows<float> products{scratch + problem_.points() * input_step_, panels_.padded_columns(),
                                        product_step_};
    // A narrower block keeps the usual step from line to line, which the offsets count on.
    const int64_t line_step = width_ * input_row_;
    kernels::winograd_1d_input(isa_, problem_, block.input, {tiles.lines + problem_.parts() - 1, tiles.width},
                               {scratch, input_row_, line_step}, input_step_);
    const int64_t count = tiles.lines * tiles.width;
    kernels::Gemm gemm{.offsets = offsets_.data(),
                       .depth = std::ssize(offsets_),
                       .run = problem_.input_channels,
                       .columns = products.step,
                       .width = tiles.width == width_ ? count : tiles.width};
    for (int64_t point = 0; point < problem_.points(); ++point) {
      gemm.input = {scratch + point * input_step_, input_row_, line_step};
      gemm.weights = frame.at(weights_) + point * panels_.packed_size(gemm.depth);
      gemm.output = {products.at(point, 0), products.step, tiles.width * products.step};
      kernels::gemm(isa_, gemm, {0, count}, {0, panels_.count()});
    }
    return products;
  }

  void run_directly(const Frame& frame, const Block1d& block) const {
    const kernels::Gemm gemm{.input = block.input,
                             .offsets = direct_offsets_.data(),
                             .depth = std::ssize(direct_offsets_),
                             .run = direct_run_,
                             .weights = frame.at(direct_),
                             .columns = problem_.output_channels,
                             .output = block.output,
                             .residual = block.residual,
                             .width = block.tiles.width,
                             .activation = activation_};
    kernels::gemm(isa_, gemm, {0, block.tiles.lines * kTileSide * block.tiles.width}, {0, panels_.count()});
  }

  kernels::Isa isa_;
  Winograd1d problem_;
  kernels::Panels panels_;
  kernels::Activation activation_;
  OffsetTable direct_offsets_;
  int64_t direct_run_;
  Address direct_;
  Address weights_;
  Address guard_;
  int64_t width_;
  int64_t input_row_;
  int64_t input_step_;
  int64_t product_step_;
  OffsetTable offsets_;
};

/// A block's points should stay in L2 beside the weights. It is narrow, since its last lines are transformed twice.
TileGrid block_grid(const Winograd1d& problem, int64_t dilation, int64_t cache_bytes) {
  constexpr int64_t kMostWidth = 6;
  constexpr int64_t kLeastTiles = 48;
  const int64_t tile_bytes = problem.points() * (problem.input_channels + problem.output_channels) * 4;
  const int64_t tiles =
      std::clamp<int64_t>(cache_bytes / 2 / tile_bytes / 12 * 12, kLeastTiles, Winograd1d::kMostTileLines);
  const int64_t width = ceil_div(dilation, ceil_div(dilation, kMostWidth));
  return {tiles / width, width};
}

/// `conv` reads no padding, and its outputs are whole lines of tiles.
void emit_tiles_1d(CpuBinder& binder, const Convolution& conv, size_t axis) {
  const Winograd1d problem = problem_1d(conv);
  const int64_t dilation = conv.window.dilations[axis];
  const TileGrid all{conv.output.shape[axis + 2] / dilation / kTileSide, dilation};
  const TileGrid largest = block_grid(problem, dilation, binder.traits().cache_bytes);
  const auto tiles =
      std::allocate_shared<const Tiles1d>(PoolAllocator<Tiles1d>(), binder, conv, largest,
                                          Phases(conv).input_offsets(Ints(conv.window.rank()), conv.input));
  const std::array views{&conv.input, &conv.residual, &conv.output};
  const auto steps_along = [&](size_t of) -> Offsets {
    return {views[0]->strides[of], views[1]->strides[of], views[2]->strides[of]};
  };
  Loops signals;
  for (size_t other = 0; other < conv.output.rank(); ++other) {
    if (other != 1 && other != axis + 2) signals.push_back({conv.output.shape[other], steps_along(other)});
  }
  const int64_t across = ceil_div(all.width, largest.width);
  const int64_t blocks = across * ceil_div(all.lines, largest.lines);
  const int64_t tile_count = iterations(signals) * all.lines * all.width;
  const Range pieces{0, iterations(signals) * blocks};
  const int64_t tasks =
      std::min(pieces.size(), binder.tasks_for(tile_count * cycles_1d(problem, kernels::lanes(binder.isa()))));
  const Address scratch = binder.scratch(tiles->scratch_floats() * binder.threads()).address;

  const auto run_block = [=, steps = steps_along(axis + 2), input = conv.input.address,
                          residual = conv.residual.address,
                          output = conv.output.address](const Frame& frame, int64_t piece, int thread) {
    const int64_t line = piece % blocks / across * largest.lines;
    const int64_t x = piece % across * largest.width;
    const Offsets start = offsets_at(signals, piece / blocks);
    const auto grid = [&]<class Element>(Element* data, size_t i) -> kernels::Rows<Element> {
      if (data == nullptr) return {};
      return {data + start[i] + (line * kTileSide * dilation + x) * steps[i], steps[i], dilation * steps[i]};
    };
    const Block1d block{{std::min(largest.lines, all.lines - line), std::min(largest.width, all.width - x)},
                        grid(frame.at<const float>(input), 0),
                        grid(frame.at<const float>(residual), 1),
                        grid(frame.at(output), 2)};
    tiles->run(frame, block, frame.at(scratch) + thread * tiles->scratch_floats());
  };
  Addresses touched = tiles->constants();
  touched.insert(touched.end(), {conv.input.address, conv.residual.address, conv.output.address, scratch});
  binder.emit(binder.tuned("winograd_1d"), touched, [=](const Frame& frame) {
    frame.pool.run(tasks, [&](int64_t task, int thread) {
      const Range share = pieces.part(task, tasks);
      for (int64_t piece = share.begin; piece < share.end; ++piece) run_block(frame, piece, thread);
    });
  });
  const int64_t spared = kTileSide * problem.taps - problem.points() * problem.parts();
  binder.work().flops -=
      static_cast<double>(2 * tile_count * spared * problem.input_channels * problem.output_channels);
}

}  // namespace

void prepare_winograd_1d(Preparer& preparer, const Convolution& conv, const Shape& result, PreparedWeights& prepared) {
  const auto axis = long_axis(conv.window);
  const Winograd1d problem = problem_1d(conv);
  if (!axis || conv.transposed || conv.groups != 1 || conv.integer || preparer.encoded(conv.weights) != nullptr ||
      !pays_1d(problem, kernels::lanes(preparer.isa()))) {
    return;
  }
  if (result.is_ranked() && result[*axis + 2].is_known() && tiled_outputs(conv, *axis).size() == 0) return;
  const Matrices matrices = Phases(conv).matrices(Ints(conv.window.rank()));
  if (has_whole_column(preparer, matrices)) return;
  const auto unpacked = [&](const std::byte* weights, const std::byte* bias) -> kernels::UnpackedMatrix {
    return {reinterpret_cast<const float*>(weights), matrices.offsets, matrices.columns, matrices.column_step,
            reinterpret_cast<const float*>(bias)};
  };
  Tensor guard(ElementType::f32, {2 * problem.input_channels});
  const auto* source = reinterpret_cast<const std::byte*>(preparer.floats_of(conv.weights));
  if (!kernels::make_winograd_1d_guard(problem, unpacked(source, nullptr), guard.values<float>())) return;
  const auto pack = [&](const std::byte* weights, const std::byte* bias, std::byte* target) {
    kernels::winograd_1d_weights(preparer.isa(), problem, unpacked(weights, bias), reinterpret_cast<float*>(target));
  };
  const int64_t count = kernels::winograd_1d_weights_size(preparer.isa(), problem);
  prepared.winograd_1d =
      preparer.pack({conv.weights.address, conv.bias.address, ElementType::f32, count, pack}, "winograd 1d");
  prepared.winograd_guard = guard;
}

bool emit_winograd_1d(CpuBinder& binder, Convolution conv) {
  if (binder.prepared() == nullptr || !binder.prepared()->winograd_1d) return false;
  const size_t axis = long_axis(conv.window).value();
  const Range tiled = tiled_outputs(conv, axis);
  if (tiled.size() == 0) return false;
  conv.input = binder.packed(conv.input, channels_last(conv.input.rank()), Packing::rows);
  for (const Range end : {Range{0, tiled.begin}, Range{tiled.end, conv.output.shape[axis + 2]}}) {
    if (end.size() > 0) emit_direct(binder, part_along(conv, axis, end));
  }
  emit_tiles_1d(binder, part_along(conv, axis, tiled), axis);
  return true;
}

}  // namespace brink::cpu
