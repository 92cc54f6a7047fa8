// 3x3 convolutions by Winograd's transform: whether it pays, and the blocks of tiles that go through its stages.
#include "base/whole_numbers.h"
#include "execute/cpu/products.h"
#include "execute/cpu/winograd.h"
#include "kernels/direct_tiles.h"
#include "kernels/gemm.h"
#include "kernels/integer/winograd.h"
#include "kernels/pack.h"
#include "kernels/winograd_guard.h"

namespace brink::cpu {
namespace {

using kernels::Winograd;

constexpr double kMostWeightBytes = 64 << 20;
constexpr int64_t kUsualBlockTiles = 48;
/// A small picture is one block.
constexpr int64_t kMostBlockTiles = kUsualBlockTiles * 3 / 2;

Winograd problem_of(const Convolution& conv, int64_t tile) {
  return {tile, window_2d(conv.window, conv.input, conv.output), conv.input.shape[1], conv.output.shape[1]};
}

/// The problem in floats that has the same cost and needs the same room: two i16 count as one float.
Winograd in_words(const Convolution& conv, int64_t tile) {
  Winograd problem = problem_of(conv, tile);
  if (conv.integer) problem.input_channels = kernels::point_summation(problem).words;
  return problem;
}

/// How many tiles are transformed and multiplied together. Their points should stay in L2, but every block reads all
/// the weights again, and that must not take longer than its arithmetic.
int64_t block_tiles(const Winograd& problem) {
  const int64_t cache = kernels::level2_cache_bytes();
  const int64_t tile_bytes = problem.points() * (problem.input_channels + problem.output_channels) * 4;
  const int64_t weight_bytes = problem.points() * problem.input_channels * problem.output_channels * 4;
  const int64_t least = weight_bytes <= cache / 2 ? 12 : weight_bytes <= 4 * cache ? 24 : kUsualBlockTiles;
  const int64_t block = std::clamp<int64_t>(cache / 3 / tile_bytes / 6 * 6, least, kUsualBlockTiles);
  return problem.tiles() < block * 3 / 2 ? problem.tiles() : block;
}

/// Cycles for arithmetic that streams weights as it goes. Prefetching hides most of the shorter of the two.
double with_weights(double arithmetic, double weight_bytes) {
  constexpr double kBytesPerCycle = 6;
  const double memory = weight_bytes / kBytesPerCycle;
  return std::max(arithmetic, memory) + std::min(arithmetic, memory) / 4;
}

double winograd_cycles(const Winograd& problem, int64_t lanes) {
  const auto tiles = static_cast<double>(problem.tiles());
  const auto points = static_cast<double>(problem.points());
  const auto depth = static_cast<double>(problem.input_channels);
  const auto input_vectors = static_cast<double>(ceil_div(problem.input_channels, lanes));
  const auto output_vectors = static_cast<double>(ceil_div(problem.output_channels, lanes));
  // A transform takes about four cycles for each vector of each point, most of them loads and stores.
  const double transforms = tiles * points * (input_vectors + output_vectors) * 4;
  return transforms + with_weights(tiles * points * (depth + 4) * output_vectors / 2,
                                   points * depth * output_vectors * static_cast<double>(lanes) * 4);
}

/// Nothing for weights that must be applied directly.
PreparedWeights float_weights(Preparer& preparer, const Convolution& conv, const Winograd& problem) {
  const int64_t depth = problem.input_channels;
  for (int64_t filter = 0; filter < problem.output_channels; ++filter) {
    const float* taps = preparer.floats_of(conv.weights) + filter * 9 * depth;
    if (has_whole_weights(9 * depth, [&](int64_t k) { return taps[k]; })) return {};
  }
  OffsetTable offsets;
  for (int64_t tap = 0; tap < 9; ++tap) {
    for (int64_t channel = 0; channel < depth; ++channel) offsets.push_back(table_offset(channel * 9 + tap));
  }
  const auto packed = [&](const std::string& form, int64_t count, auto kernel) {
    const auto pack = [&](const std::byte* weights, const std::byte* bias, std::byte* target) {
      const kernels::UnpackedMatrix direct{reinterpret_cast<const float*>(weights), offsets, problem.output_channels,
                                           9 * depth, reinterpret_cast<const float*>(bias)};
      kernel(preparer.isa(), problem, direct, reinterpret_cast<float*>(target));
    };
    return preparer.pack({conv.weights.address, conv.bias.address, ElementType::f32, count, pack}, form);
  };
  const Tensor guard =
      packed("winograd guard", kernels::winograd_guard_size(preparer.isa(), problem), kernels::make_winograd_guard);
  if (!kernels::admits_tiles(guard.values<float>().data())) return {};
  const int64_t count = problem.matrices() * packed_size(preparer.isa(), depth, problem.output_channels);
  return {.matrices = {packed(format("winograd {}", problem.tile), count, kernels::winograd_weights)},
          .winograd_tile = problem.tile,
          .winograd_guard = guard};
}

/// Calls action() for each run of tiles among `some` that are not direct.
template <class Action>
void for_transformed_tiles(const WinogradBlock& block, Range some, const Action& action) {
  for (int64_t first = some.begin; first < some.end;) {
    const bool* flags = block.is_direct + (first - block.tiles.begin);
    const int64_t count = std::find(flags, flags + (some.end - first), true) - flags;
    if (count > 0) action(Range{first, first + count});
    first += count + 1;
  }
}

WinogradStages float_stages(CpuBinder& binder, const Convolution& conv, const View& input, const Winograd& problem,
                            const PreparedWeights& prepared) {
  const kernels::Isa isa = binder.isa();
  const kernels::Panels panels(isa, problem.output_channels);
  const Address weights = binder.weights(prepared.matrices[0]);
  const Address guard = binder.weights(prepared.winograd_guard);
  const Image from = Image::of(input);
  const Image added = Image::of(conv.residual);
  const Image to = Image::of(conv.output);

  const auto transform_inputs = [=](const WinogradBlock& block, Range tiles) {
    const auto pixels = from.rows<const float>(block.frame, block.image);
    kernels::find_direct_tiles(isa, problem, block.frame.at(guard), pixels, tiles,
                               block.is_direct + (tiles.begin - block.tiles.begin));
    kernels::winograd_input(isa, problem, pixels, tiles, block.from(block.inputs, tiles));
  };
  const auto multiply = [=, offsets = strided_offsets(problem.input_channels, 1)](const WinogradBlock& block,
                                                                                  Range points) {
    kernels::Gemm gemm{.offsets = offsets.data(),
                       .depth = problem.input_channels,
                       .run = problem.input_channels,
                       .columns = panels.padded_columns(),
                       .width = block.tiles.size()};
    for (int64_t point = points.begin; point < points.end; ++point) {
      gemm.input = {block.inputs.at(point, 0), block.inputs.step};
      gemm.weights = block.frame.at(weights) + point * panels.packed_size(gemm.depth);
      gemm.output = {block.products.at(point, 0), block.products.step};
      kernels::gemm(isa, gemm, {0, gemm.width}, {0, panels.count()});
    }
  };
  const auto transform_outputs = [=, activation = conv.activation](const WinogradBlock& block, Range tiles) {
    for_transformed_tiles(block, tiles, [&](Range some) {
      const kernels::Rows<float> products = block.from(block.products, some);
      kernels::winograd_output(isa, problem, {products.data, products.step, products.line_step}, some,
                               added.rows<const float>(block.frame, block.image), activation,
                               to.rows(block.frame, block.image));
    });
  };
  const auto compute_directly = [=, offsets = strided_offsets(problem.input_channels, 1), activation = conv.activation](
                                    const WinogradBlock& block, Range tiles, float* scratch) {
    const kernels::DirectTiles direct{.problem = problem,
                                      .input = from.rows<const float>(block.frame, block.image),
                                      .weights = block.frame.at(weights),
                                      .offsets = offsets.data(),
                                      .residual = added.rows<const float>(block.frame, block.image),
                                      .activation = activation,
                                      .output = to.rows(block.frame, block.image)};
    direct.run(isa, tiles, block.is_direct + (tiles.begin - block.tiles.begin), scratch);
  };
  return {binder.tuned(Label("winograd_", problem.tile, "x", problem.tile)),
          {weights, guard},
          transform_inputs,
          multiply,
          transform_outputs,
          compute_directly};
}

/// Products of four bytes at a time are as fast without it.
bool suits_integers(const Convolution& conv) {
  const int64_t channels = conv.input.shape[1];
  return conv.integer->per_word() == 2 && kernels::is_byte(conv.input.type) && kernels::is_byte(conv.weights.type) &&
         conv.output.type != ElementType::i32 && channels >= kernels::kLeastIntegerWinogradChannels &&
         channels <= kernels::kMostIntegerWinogradChannels;
}

/// The side of the tile that should be fastest, or nothing if the direct way should.
std::optional<int64_t> best_tile(kernels::Isa isa, const Convolution& conv) {
  const Ints ones{1, 1};
  const ops::Window& window = conv.window;
  if ((conv.integer && !suits_integers(conv)) || conv.transposed || conv.groups != 1 || window.kernel != Ints{3, 3} ||
      window.strides != ones || window.dilations != ones || conv.input.shape[1] < 8) {
    return std::nullopt;
  }
  const int64_t lanes = kernels::lanes(isa);
  const auto weight_vectors =
      static_cast<double>(9 * in_words(conv, 2).input_channels * ceil_div(conv.output.shape[1], lanes));
  const auto pixels = static_cast<double>(conv.output.shape[2] * conv.output.shape[3]);
  const double weight_bytes = weight_vectors * static_cast<double>(lanes) * 4;
  double best = with_weights(pixels * weight_vectors / 2, weight_bytes);
  // Larger weights and rounding errors are worth only a clear gain. But integers are exact, their products take two
  // instructions each, and the direct way must first widen its input.
  const double margin = conv.integer ? 1.1 : 0.9;
  std::optional<int64_t> chosen;
  for (const int64_t tile : {2, 4}) {
    // The larger tile makes weights four times their size, which a small gain does not pay for in the largest layers.
    if (tile == 4 && (conv.integer || 4 * weight_bytes > kMostWeightBytes)) continue;
    const double cycles = winograd_cycles(in_words(conv, tile), lanes);
    if (cycles < margin * best) {
      best = cycles;
      chosen = tile;
    }
  }
  return chosen;
}

}  // namespace

PreparedWeights prepare_winograd(Preparer& preparer, const Convolution& conv) {
  const auto tile = best_tile(preparer.isa(), conv);
  if (!tile) return {};
  const Winograd problem = problem_of(conv, *tile);
  if (!conv.integer) return float_weights(preparer, conv, problem);
  return {.matrices = {conv.integer->pack_winograd(preparer, conv.weights, conv.bias, problem)},
          .winograd_tile = *tile};
}

void emit_winograd(CpuBinder& binder, const Convolution& conv, const PreparedWeights& prepared) {
  const int64_t tile = prepared.winograd_tile;
  const View input = binder.packed(conv.input, channels_last(4), Packing::rows);
  const WinogradStages stages = conv.integer
                                    ? integer_winograd_stages(binder, conv, input, problem_of(conv, tile), prepared)
                                    : float_stages(binder, conv, input, problem_of(conv, tile), prepared);
  const Winograd problem = in_words(conv, tile);

  const int64_t lanes = kernels::lanes(binder.isa());
  const int64_t block_size = block_tiles(problem);
  const int64_t blocks = ceil_div(problem.tiles(), block_size);
  const int64_t images = input.shape[0];
  const int64_t tasks = binder.tasks_for(images * static_cast<int64_t>(winograd_cycles(problem, lanes)));
  // With many blocks each thread takes whole ones. With few, the threads share each stage of a block, and so each
  // reads only its part of the weights.
  const bool whole_blocks = tasks > 1 && images * blocks >= 4 * binder.threads();
  const int64_t parts = whole_blocks ? 1 : std::min(tasks, binder.threads());

  const int64_t input_row = round_up(problem.input_channels, lanes);
  const int64_t product_row = round_up(problem.output_channels, lanes);
  const int64_t input_step = point_step(block_size, input_row);
  const int64_t product_step = point_step(block_size, product_row);
  // The direct tiles come last, and work where the points were.
  const int64_t direct_floats = !conv.integer ? kernels::DirectTiles::scratch_size(problem) : 0;
  const int64_t scratch_floats = std::max(problem.points() * (input_step + product_step), parts * direct_floats);
  const Address scratch = binder.scratch(scratch_floats * (whole_blocks ? binder.threads() : 1)).address;

  // For each pair of channels it multiplies once at each point of a tile, not nine times at each pixel.
  const auto pairs = static_cast<double>(input.shape[1] * problem.output_channels);
  const int64_t pixels = conv.output.shape[2] * conv.output.shape[3];
  binder.work().flops -= 2 * pairs * static_cast<double>(images * (9 * pixels - problem.tiles() * problem.points()));
  const int64_t direct_bytes = 9 * static_cast<int64_t>(size_of(conv.weights.type));
  binder.work().bytes += pairs * static_cast<double>(problem.points() * (conv.integer ? 2 : 4) - direct_bytes);

  const auto run_block = [=](const Frame& frame, int64_t image, Range tiles, int thread) {
    float* points = frame.at(scratch) + thread * scratch_floats;
    std::array<bool, kMostBlockTiles> is_direct{};
    const WinogradBlock block{frame,
                              image,
                              tiles,
                              {points, input_row, input_step},
                              {points + problem.points() * input_step, product_row, product_step},
                              is_direct.data()};
    const auto share = [&](const WinogradStages::Stage& stage, Range all) {
      frame.pool.run(parts, [&](int64_t part, int) { stage(block, all.part(part, parts)); });
    };
    share(stages.transform_inputs, tiles);
    const int64_t direct_tiles = std::count(is_direct.begin(), is_direct.end(), true);
    if (direct_tiles < tiles.size()) {
      share(stages.multiply, {0, problem.points()});
      share(stages.transform_outputs, tiles);
    }
    if (direct_tiles == 0) return;
    frame.pool.run(parts, [&](int64_t part, int) {
      stages.compute_directly(block, tiles.part(part, parts), points + part * direct_floats);
    });
  };
  Addresses touched{input.address, conv.residual.address, conv.output.address, scratch};
  touched.insert(touched.end(), stages.weights.begin(), stages.weights.end());
  binder.emit(stages.kernel, touched, [=](const Frame& frame) {
    const auto run_one = [&](int64_t index, int thread) {
      const int64_t first = index % blocks * block_size;
      run_block(frame, index / blocks, {first, std::min(problem.tiles(), first + block_size)}, thread);
    };
    if (whole_blocks) return frame.pool.run(images * blocks, run_one);
    for (int64_t index = 0; index < images * blocks; ++index) run_one(index, 0);
  });
  if (!(whole_blocks || binder.threads() == 1) || problem.tiles_across() < block_size) return;
  const auto run_lines = [=](const Frame& frame, int64_t image, Range lines, int thread) {
    const Range tiles{lines.begin / tile * problem.tiles_across(), ceil_div(lines.end, tile) * problem.tiles_across()};
    for (int64_t first = tiles.begin; first < tiles.end; first += block_size)
      run_block(frame, image, {first, std::min(tiles.end, first + block_size)}, thread);
  };
  binder.allow_bands({input, conv.output, problem.window.y, tile, run_lines}, {conv.residual.address});
}

}  // namespace brink::cpu
