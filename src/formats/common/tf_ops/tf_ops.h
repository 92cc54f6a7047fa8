#pragma once

#include <array>

#include "formats/common/composite/helpers.h"
#include "formats/common/composite/size_lists.h"
#include "formats/common/composite/space_to_batch.h"
#include "graph/operators/build.h"
#include "ops/layers/window.h"

// Most TFLite builtins are TensorFlow's operators with the attributes stored another way. They are translated here for
// both readers, under TensorFlow's names for operators and attributes.
namespace brink::formats::tf_ops {

/// One node that is being translated.
class Call {
 public:
  Call(Builder& builder, BlockTranslator& block_translator, ValueIds operands, size_t outputs)
      : b(builder), blocks(block_translator), inputs(std::move(operands)), output_count(outputs) {}
  virtual ~Call() = default;

  /// Throws InvalidModel if the input is missing.
  ValueId operator[](size_t index) const;
  /// None if the input was left out.
  ValueId optional(size_t index) const { return index < inputs.size() ? inputs[index] : ValueId{}; }

  virtual int64_t integer(std::string_view name, int64_t fallback) const = 0;
  virtual float real(std::string_view name, float fallback) const = 0;
  virtual Ints integers(std::string_view name) const = 0;
  virtual std::vector<float> reals(std::string_view name) const = 0;
  virtual std::string text(std::string_view name, std::string_view fallback) const = 0;
  /// An attribute that chooses the element type of an output.
  virtual ElementType output_type(std::string_view name, ElementType fallback) const = 0;
  bool flag(std::string_view name, bool fallback = false) const { return integer(name, fallback ? 1 : 0) != 0; }

  Builder& b;
  BlockTranslator& blocks;
  ValueIds inputs;
  size_t output_count;
};

using Translation = ValueIds (*)(Call&);
struct Entry {
  /// Operators with one translation are separated by spaces.
  std::string_view names;
  Translation translate;
};
using Table = std::span<const Entry>;

Table math_ops();
Table array_ops();
Table indexing_ops();
Table image_ops();
Table detection_ops();
Table random_ops();

/// All the tables above.
std::array<Table, 6> common_tables();
std::vector<std::string> names_in(Table table);
/// Null if `name` is not in the table.
Translation find_in(Table table, std::string_view name);
/// Searches the common tables.
Translation find_translation(std::string_view name);

// Parts of the operators that differ between the two formats.

ValueId clamp(Builder& b, ValueId x, ValueId low, ValueId high);
ValueId round_half_away(Builder& b, ValueId x);
/// Rounds x to the nearest of 2^bits levels that span about [low, high] and include zero.
ValueId fake_quantize(Builder& b, ValueId x, ValueId low, ValueId high, int64_t bits, bool narrow_range);
/// 0, 1, ..., count - 1, where `count` is a scalar or a list of one.
ValueId positions(Builder& b, ValueId count);
/// Along one axis, cut or padded with `filler` to `length`.
ValueId fitted(Builder& b, ValueId x, int64_t axis, int64_t length, double filler = 0);

/// A complex tensor is a real one with a last axis of 2. Transforms the last lengths.size() axes of a real x.
ValueId real_fourier_transform(Builder& b, ValueId x, const Ints& lengths);

/// The sizes of constant weights. Throws unless they have that rank.
Ints weight_sizes(const Builder& b, ValueId weights, size_t rank);
/// `window` has no kernel yet; x and the weights are as Conv takes them. The groups follow from their channels.
ValueId convolve(Builder& b, ValueId x, ValueId weights, ValueId bias, ops::Window window,
                 std::optional<int64_t> channels = {});
/// The same for ConvTranspose, where `window` describes the convolution that it is the gradient of, and `sizes` lists
/// the spatial sizes of that convolution's input.
ValueId convolve_backwards(Builder& b, ValueId x, ValueId weights, ValueId bias, ops::Window window, ValueId sizes);

struct SuppressionLimits {
  int64_t per_class;
  int64_t total;
  /// A box is dropped if it overlaps a better one by more than this, or its score is not above `score`.
  double overlap;
  double score;
};
/// Each is [N, total], best first. Where `valid` is false the others are zero.
struct Detections {
  ValueId box_indices;
  ValueId classes;
  ValueId scores;
  ValueId valid;
};
/// Non-maximum suppression of boxes [N, B, 4] in each class of scores [N, C, B], with results of a fixed size.
/// Here and below, boxes of rank 4 have an axis for the classes after N.
Detections best_detections(Builder& b, ValueId boxes, ValueId scores, const SuppressionLimits& limits);
/// The rows of x [N, B, K] that were detected, as [N, total, K], with zeros after the last detection.
ValueId detected_rows(Builder& b, ValueId x, const Detections& detections);

}  // namespace brink::formats::tf_ops
