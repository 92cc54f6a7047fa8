#include "execute/cpu/narrow_weights.h"

#include <algorithm>

namespace brink::cpu {
namespace {

using kernels::Narrow;

Narrow narrow_type(ElementType stored) {
  return stored == ElementType::f16    ? Narrow::f16
         : stored == ElementType::bf16 ? Narrow::bf16
         : stored == ElementType::i8   ? Narrow::i8
                                       : Narrow::u8;
}

const char* suffix_of(Narrow type) {
  return type == Narrow::f16 ? "_f16_weights" : type == Narrow::bf16 ? "_bf16_weights" : "_byte_weights";
}

const float* parameters_at(const Tensor& parameters, int64_t index) {
  return parameters ? reinterpret_cast<const float*>(parameters.data()) + index : nullptr;
}

/// Where a matrix's scales lie, from that of its first element. See kernels::UnpackedNarrowMatrix.
struct ScaleLayout {
  int64_t block = 0;
  int64_t block_step = 0;
  int64_t column_step = 0;

  bool operator==(const ScaleLayout&) const = default;
};

/// Nothing unless the scales go by column and by block of rows. Rows and columns run along different axes of the
/// weights, so the first of each tells of all.
std::optional<ScaleLayout> scale_layout(const EncodedTensor& weights, const Matrices& matrices, int64_t first) {
  // With shorter blocks the scales would take as much memory and time as the weights.
  constexpr int64_t kLeastBlock = 8;
  if (weights.scales.size() <= 1) return ScaleLayout{};
  const int64_t origin = weights.run_at(first + matrices.offsets[0]).first_scale;
  const auto scale_of = [&](int64_t k, int64_t column) {
    return weights.run_at(first + matrices.offsets[k] + column * matrices.column_step).first_scale - origin;
  };
  ScaleLayout layout{.column_step = matrices.columns > 1 ? scale_of(0, 1) : 0};
  for (int64_t column = 0; column < matrices.columns; ++column) {
    if (scale_of(0, column) != column * layout.column_step) return std::nullopt;
  }
  for (int64_t k = 0; k < std::ssize(matrices.offsets); ++k) {
    const int64_t scale = scale_of(k, 0);
    if (layout.block == 0 && scale != 0) layout = {k, scale, layout.column_step};
    if (layout.block != 0 && (layout.block < kLeastBlock || scale != k / layout.block * layout.block_step))
      return std::nullopt;
  }
  return layout;
}

bool has_zero_points(const EncodedTensor& weights) {
  const float middle = weights.stored.type() == ElementType::u8 ? 128 : 0;
  if (!weights.zero_points) return middle != 0;
  return std::ranges::any_of(weights.zero_points.values<float>(), [&](float zero) { return zero != middle; });
}

void decode_nibbles(const EncodedTensor& weights, const EncodedTensor::Run& run, int64_t first, int64_t count,
                    float* output) {
  const float* scales = parameters_at(weights.scales, run.first_scale);
  const float* zero_points = parameters_at(weights.zero_points, run.first_scale);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t at = run.has_own_scales ? i : 0;
    const auto level = static_cast<float>(weights.nibbles->level(weights.stored.data(), first + i));
    output[i] = (level - (zero_points != nullptr ? zero_points[at] : 0)) * scales[at];
  }
}

}  // namespace

bool add_narrow_matrices(Preparer& preparer, const Matrices& matrices, PreparedWeights& prepared) {
  const EncodedTensor* weights = preparer.encoded(matrices.source);
  if (weights == nullptr || matrices.depthwise || matrices.paired || matrices.offsets.empty()) return false;
  const EncodedTensor in_bytes = weights->unpacked();
  weights = &in_bytes;
  const int64_t count = iterations(matrices.loops);
  // The views of encoded weights are of the floats that they stand for.
  const auto first_of = [&](int64_t index) {
    return matrices.source.address.bytes / int64_t{sizeof(float)} + offsets_at(matrices.loops, index)[0];
  };
  const auto layout = scale_layout(*weights, matrices, first_of(0));
  if (!layout) return false;
  for (int64_t index = 1; index < count; ++index) {
    if (scale_layout(*weights, matrices, first_of(index)) != layout) return false;
  }

  const kernels::NarrowMatrix matrix{preparer.isa(),
                                     narrow_type(weights->stored.type()),
                                     std::ssize(matrices.offsets),
                                     matrices.columns,
                                     layout->block,
                                     has_zero_points(*weights)};
  const auto pack = [&](const std::byte*, const std::byte* biases, std::byte* target) {
    for (int64_t index = 0; index < count; ++index) {
      const int64_t first_scale = weights->run_at(first_of(index) + matrices.offsets[0]).first_scale;
      const kernels::UnpackedNarrowMatrix source{
          .data = weights->stored.data() + first_of(index) * bytes_of(matrix.type),
          .offsets = matrices.offsets,
          .column_step = matrices.column_step,
          .bias = biases != nullptr ? reinterpret_cast<const float*>(biases) + offsets_at(matrices.loops, index)[1]
                                    : nullptr,
          .scales = parameters_at(weights->scales, first_scale),
          .zero_points = parameters_at(weights->zero_points, first_scale),
          .scale_block_step = layout->block_step,
          .scale_column_step = layout->column_step};
      kernels::pack_narrow(matrix, source, reinterpret_cast<float*>(target) + index * matrix.packed_size());
    }
  };
  const PackJob job{.weights = matrices.source.address,
                    .bias = matrices.bias.address,
                    .count = checked_multiply(count, matrix.packed_size()),
                    .pack = pack,
                    .reads_encoded = true};
  prepared.narrow.resize(prepared.matrices.size());
  prepared.narrow.emplace_back(matrix);
  prepared.matrices.push_back(preparer.pack(job, "narrow " + form_of(matrices)));
  prepared.saved_bytes += count * (matrix.depth * matrix.columns * int64_t{sizeof(float)} - matrix.weight_bytes());
  return true;
}

const char* narrow_suffix(ElementType stored) { return suffix_of(narrow_type(stored)); }

const char* narrow_suffix(const std::optional<kernels::NarrowMatrix>& matrix) {
  return matrix ? suffix_of(matrix->type) : "";
}

void decode_elements(kernels::Isa isa, const EncodedTensor& weights, int64_t first, int64_t count, float* output) {
  const Narrow type = narrow_type(weights.stored.type());
  for (int64_t done = 0; done < count;) {
    const EncodedTensor::Run run = weights.run_at(first + done);
    const int64_t length = std::min(run.count, count - done);
    if (weights.nibbles) {
      decode_nibbles(weights, run, first + done, length, output + done);
      done += length;
      continue;
    }
    kernels::decode_run(isa,
                        {type, weights.stored.data() + (first + done) * bytes_of(type), length,
                         parameters_at(weights.scales, run.first_scale),
                         parameters_at(weights.zero_points, run.first_scale), run.has_own_scales},
                        output + done);
    done += length;
  }
}

}  // namespace brink::cpu
