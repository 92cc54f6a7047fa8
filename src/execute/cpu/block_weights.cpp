#include "execute/cpu/block_weights.h"

#include <algorithm>

#include "execute/cpu/coverage.h"
#include "execute/cpu/narrow_weights.h"

namespace brink::cpu {
namespace {

using kernels::BlockMatrix;

/// Some formats' integers of 4 bits reach the compiler with a byte each.
bool fits_4_bits(const Tensor& bytes) {
  const int offset = bytes.type() == ElementType::i8 ? 8 : 0;
  return std::all_of(bytes.data(), bytes.data() + bytes.size(),
                     [&](std::byte level) { return static_cast<std::uint8_t>(static_cast<int>(level) + offset) < 16; });
}

kernels::UnpackedBlockMatrix unpacked_blocks(const EncodedTensor& weights, size_t term_axis, int64_t planes) {
  const Ints strides = row_major_strides(weights.shape());
  const Ints scale_strides = row_major_strides(weights.scales.shape());
  const int sign = weights.stored.type() != ElementType::i8 ? 0 : planes > 1 ? 128 : 8;
  const size_t column_axis = 1 - term_axis;
  return {.data = weights.stored.data(),
          .element_bits = weights.nibbles ? 4 : 8,
          .flip = weights.nibbles ? weights.nibbles->flip() : sign,
          .offset = weights.nibbles ? weights.nibbles->offset() : sign,
          .term_step = strides[term_axis],
          .column_step = strides[column_axis],
          .scales = weights.scales.values<float>().data(),
          .zero_points = weights.zero_points ? weights.zero_points.values<float>().data() : nullptr,
          .scale_block_step = scale_strides[term_axis],
          .scale_column_step = scale_strides[column_axis]};
}

/// On dense rows.
struct BlockProduct {
  const BlockMatrix* matrix;
  int64_t rows;
  Address x;
  Address residual;
  Address y;
  Address weights;
  kernels::Activation activation;
};

/// How a product is shared among threads: by strips, and by whole tiles of rows if there are too few of those.
struct BlockShares {
  BlockShares(const CpuBinder& binder, const BlockMatrix& matrix, int64_t all_rows)
      : rows(all_rows), tiles(ceil_div(rows, BlockMatrix::kMostTileRows)), strips(matrix.strips()) {
    // A vector of weights takes about a cycle to read, and a half or a quarter of one for each row.
    int64_t tasks = binder.tasks_for(strips * matrix.depth * (1 + rows / (matrix.rounds_input ? 4 : 2)));
    // One row reads fastest from few long stretches of memory.
    if (rows == 1) tasks = std::min(tasks, binder.threads());
    strip_parts = std::min(ceil_div(strips, kLeastStrips), tasks);
    row_parts = std::min(tiles, tasks / strip_parts);
  }

  Range some_rows(int64_t part, int64_t parts) const {
    const Range some = Range{0, tiles}.part(part, parts);
    return {some.begin * BlockMatrix::kMostTileRows, std::min(rows, some.end * BlockMatrix::kMostTileRows)};
  }

  /// Calls kernel(rows, strips, thread) for each share.
  template <class Kernel>
  void run(ThreadPool& pool, const Kernel& kernel) const {
    pool.run(row_parts * strip_parts, [&](int64_t task, int thread) {
      const Range some = Range{0, ceil_div(strips, kLeastStrips)}.part(task % strip_parts, strip_parts);
      kernel(some_rows(task / strip_parts, row_parts),
             Range{some.begin * kLeastStrips, std::min(strips, some.end * kLeastStrips)}, thread);
    });
  }

  /// The widest panel of gemm(), and whole cache lines of the result.
  static constexpr int64_t kLeastStrips = 4;
  int64_t rows;
  int64_t tiles;
  int64_t strips;
  int64_t strip_parts = 1;
  int64_t row_parts = 1;
};

void emit_staged_product(CpuBinder& binder, const Label& kernel, const BlockProduct& p) {
  const BlockShares shares(binder, *p.matrix, p.rows);
  const Address staged = binder.scratch(p.rows * p.matrix->staged_floats()).address;
  const int64_t staging_tasks = std::min(shares.tiles, binder.tasks_for(p.rows * p.matrix->depth));
  binder.emit(kernel, {p.x, p.weights, p.residual, p.y, staged}, [=](const Frame& frame) {
    frame.pool.run(staging_tasks, [&](int64_t task, int) {
      kernels::stage_rows(*p.matrix, frame.at(p.x), shares.some_rows(task, staging_tasks), frame.at(staged));
    });
    const kernels::BlockGemm problem{frame.at(staged), frame.at<std::byte>(p.weights), frame.at(p.y),
                                     p.residual ? frame.at(p.residual) : nullptr, p.activation};
    shares.run(frame.pool,
               [&](Range rows, Range strips, int) { kernels::block_gemm(*p.matrix, problem, rows, strips); });
  });
}

void emit_decoded_product(CpuBinder& binder, const Label& kernel, const BlockProduct& p) {
  const BlockShares shares(binder, *p.matrix, p.rows);
  const int64_t depth = p.matrix->depth;
  const int64_t lanes = kernels::lanes(p.matrix->isa);
  // The strips that are decoded at a time take a third of the L2 cache.
  const int64_t least_bytes = BlockShares::kLeastStrips * lanes * (depth + 1) * int64_t{sizeof(float)};
  const int64_t at_once =
      std::max<int64_t>(1, binder.traits().cache_bytes / 3 / least_bytes) * BlockShares::kLeastStrips;
  const int64_t room = at_once * lanes * (depth + 1);
  const Address scratch = binder.scratch(room * binder.threads()).address;
  binder.emit(
      kernel, {p.x, p.weights, p.residual, p.y, scratch}, [=, offsets = strided_offsets(depth, 1)](const Frame& frame) {
        const int64_t columns = p.matrix->columns;
        shares.run(frame.pool, [&](Range rows, Range strips, int thread) {
          float* decoded = frame.at(scratch) + thread * room;
          for (int64_t first = strips.begin; first < strips.end; first += at_once) {
            const Range some{first, std::min(strips.end, first + at_once)};
            kernels::decode_strips(*p.matrix, frame.at<std::byte>(p.weights), some, decoded);
            const kernels::Gemm gemm{.input = {frame.at(p.x), depth},
                                     .offsets = offsets.data(),
                                     .depth = depth,
                                     .run = depth,
                                     .weights = decoded,
                                     .columns = std::min(columns, some.end * lanes) - first * lanes,
                                     .output = {frame.at(p.y) + first * lanes, columns},
                                     .residual = {p.residual ? frame.at(p.residual) + first * lanes : nullptr, columns},
                                     .width = p.rows,
                                     .activation = p.activation};
            kernels::gemm(p.matrix->isa, gemm, rows, {0, kernels::Panels(p.matrix->isa, gemm.columns).count()});
          }
        });
      });
}

}  // namespace

PreparedWeights prepare_block_product(Preparer& preparer, const Step& step, const ops::MatMul& op) {
  const View view = preparer.view(step.input(1));
  const EncodedTensor* weights = preparer.encoded(view);
  if (weights == nullptr || !weights->scales || view.rank() != 2) return {};
  const size_t term_axis = op.transpose_b ? 1 : 0;
  BlockMatrix matrix{preparer.traits.isa, view.shape[term_axis], view.shape[1 - term_axis], weights->block[term_axis]};
  const bool has_blocks = matrix.block < matrix.depth;
  if (weights->block[1 - term_axis] != 1 || (has_blocks && matrix.block % BlockMatrix::kLeastRun != 0)) return {};
  matrix.rounds_input = std::min(op.rounding_block, matrix.depth) == matrix.block;
  matrix.planes = weights->nibbles || (has_blocks && fits_4_bits(weights->stored)) ? 1 : 2;
  if (matrix.planes > 1 && !matrix.rounds_input) return {};
  if (!matrix.rounds_input) matrix.isa = preparer.isa();
  matrix.bypasses_caches = preparer.encoded_elements() / 2 > preparer.traits.most_cached_weight_bytes;

  kernels::UnpackedBlockMatrix source = unpacked_blocks(*weights, term_axis, matrix.planes);
  matrix = with_parameters_for(matrix, source);
  const auto pack = [&](const std::byte*, const std::byte* bias, std::byte* target) {
    source.bias = reinterpret_cast<const float*>(bias);
    kernels::pack_blocks(matrix, source, target);
  };
  const PackJob job{.weights = view.address,
                    .bias = preparer.view(step.bias).address,
                    .type = ElementType::u8,
                    .count = checked_multiply(matrix.strips(), matrix.strip_bytes()),
                    .pack = pack,
                    .reads_encoded = true};
  return {.matrices = {preparer.pack(job, format("blocks {} {}", term_axis, matrix.planes))},
          .saved_bytes = matrix.columns * (matrix.depth * int64_t{sizeof(float)} - matrix.column_bytes()),
          .blocks = matrix};
}

void bind_block_product(CpuBinder& binder, const Step& step, const PreparedWeights& prepared) {
  // From so many rows on, the wider tiles of gemm() make up for storing the weights as floats.
  constexpr int64_t kLeastDecodedRows = 16;
  const BlockMatrix& matrix = *prepared.blocks;
  const View x = binder.dense_view(step.input(0));
  const BlockProduct product{.matrix = &matrix,
                             .rows = x.size() / matrix.depth,
                             .x = x.address,
                             .residual = binder.dense_view(step.addends.empty() ? ValueId{} : step.addends[0]).address,
                             .y = binder.dense_output(step.result()).address,
                             .weights = binder.weights(prepared.matrices[0]),
                             .activation = activation_of(binder, step)};
  const Label kernel(product.rows == 1 ? "gemv" : "gemm", block_suffix(matrix), matrix.rounds_input ? "_i8_" : "_",
                     to_string(matrix.isa));
  const bool decodes = !matrix.rounds_input && product.rows >= kLeastDecodedRows;
  (decodes ? emit_decoded_product : emit_staged_product)(binder, kernel, product);
  if (matrix.rounds_input) binder.work().precision = ElementType::i8;
  charge_for_weights(binder);
}

const char* block_suffix(const BlockMatrix& matrix) {
  return matrix.planes > 1 ? narrow_suffix(ElementType::u8) : kNibbleSuffix;
}

}  // namespace brink::cpu
