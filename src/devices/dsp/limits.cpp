#include "devices/dsp/limits.h"

#include <algorithm>
#include <bit>

#include "base/errors.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/unary.h"
#include "ops/indexing/gather.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/layers/normalization.h"
#include "ops/layers/pool.h"
#include "ops/movement/concat.h"
#include "ops/movement/depth_to_space.h"
#include "ops/movement/pad.h"
#include "ops/movement/reshape.h"
#include "ops/movement/shape_of.h"
#include "ops/movement/slice.h"
#include "ops/movement/split.h"
#include "ops/movement/transpose.h"
#include "ops/quantized/lookup.h"
#include "ops/quantized/quantize_linear.h"
#include "ops/quantized/quantized.h"
#include "ops/reduction/reduce.h"
#include "ops/reduction/softmax.h"
#include "ops/vision/resize.h"
#include "transform/integer/fusion.h"

namespace brink::dsp {
namespace {

using Verdict = std::optional<std::string>;
constexpr size_t kImageRank = 4;

Verdict unless(bool holds, std::string reason) { return holds ? Verdict() : std::move(reason); }
Verdict lacks(const Op& op) { return format("it has no {}", op.name()); }

bool is_square_of(const Ints& sizes, std::initializer_list<int64_t> choices) {
  return std::any_of(choices.begin(), choices.end(), [&](int64_t size) { return sizes == Ints(sizes.size(), size); });
}

std::string window_text(const ops::Window& window) {
  const auto text = [](const Ints& sizes) {
    std::vector<std::string> parts;
    for (const int64_t size : sizes) parts.push_back(format("{}", size));
    return join(parts, "x");
  };
  return format("{} at stride {}", text(window.kernel), text(window.strides));
}

/// One node's operands, and a limit for each kind of operator. Every input has a rank.
class Limits {
 public:
  Limits(const Graph& graph, const Node& node)
      : graph_(graph),
        node_(node),
        in_(graph.facts(node.inputs)),
        rank_(in_.rank(0)),
        result_(graph.shape(node.outputs[0])) {}

  Verdict of(const ops::Conv& conv) const {
    const ops::Window& window = conv.window;
    if (window.rank() > 2) return "it has no 3-D convolution";
    if (!is_fixed(1)) return "a convolution's weights must be constant";
    const int64_t stride = window.strides[0];
    if (!is_square_of(window.strides, {stride}))
      return format("strides must be equal, and this is {}", window_text(window));
    if (conv.groups > 1 && in_.shape(1)[1] == 1) {
      return unless(
          is_square_of(window.kernel, {3, 5, 7}) && stride <= 2,
          format("a depthwise convolution must be 3x3, 5x5 or 7x7 at stride 1 or 2, not {}", window_text(window)));
    }
    if (stride == 2 && *std::max_element(window.kernel.begin(), window.kernel.end()) > 7) {
      return format("at stride 2 a kernel may be at most 7 long, and this is {}", window_text(window));
    }
    return unless(stride <= 3 || (stride == 4 && is_square_of(window.kernel, {11})),
                  format("past stride 3 it has only 11x11 at stride 4, not {}", window_text(window)));
  }

  Verdict of(const ops::ConvTranspose& conv) const {
    if (conv.window.rank() > 2 || conv.groups != 1 || !is_fixed(1)) {
      return "a transposed convolution must have one group and constant weights, and not be 3-D";
    }
    return unless(is_square_of(conv.window.kernel, {2, 4}) && is_square_of(conv.window.strides, {2}),
                  format("a transposed convolution must be 2x2 or 4x4 at stride 2, not {}", window_text(conv.window)));
  }

  Verdict of(const ops::MaxPool& pool) const {
    return pool.indices != ops::MaxPool::Indices::none ? "its MaxPool gives no indices" : of_pool(pool.window);
  }

  Verdict of(const ops::AveragePool& pool) const {
    bool covers_plane = pool.window.rank() <= 2;
    for (size_t axis = 0; axis < pool.window.rank(); ++axis) {
      const int64_t kernel = pool.window.kernel[axis];
      covers_plane = covers_plane && in_.shape(0)[axis + 2].known().value_or(kernel) == kernel &&
                     result_[axis + 2].known().value_or(1) == 1;
    }
    return covers_plane ? of_global_pool(product(pool.window.kernel)) : of_pool(pool.window);
  }

  Verdict of(const ops::Reduce& reduce) const {
    using enum ops::Reduce::Function;
    const auto reduced = ops::Reduce::reduced_axes(in_);
    if (reduce.function != mean && reduce.function != max && reduce.function != min) return lacks(reduce);
    if (!reduced) return "the axes of a reduction must be constant";
    Ints axes;
    int64_t pixels = 1;
    for (size_t axis = 0; axis < rank_; ++axis) {
      if (!(*reduced)[axis]) continue;
      axes.push_back(static_cast<int64_t>(axis));
      pixels *= in_.shape(0)[axis].known().value_or(1);
    }
    if (reduce.function != mean) {
      return unless(reduce.keep_dims && axes == Ints{static_cast<int64_t>(rank_) - 2},
                    format("{} must be along the height, and keep that axis", reduce.name()));
    }
    const bool is_plane =
        rank_ == kImageRank ? axes == Ints{2, 3} || axes == Ints{1, 2} : rank_ == 3 && axes == Ints{2};
    return is_plane ? of_global_pool(pixels) : "a mean must be over height and width, as a global average pool is";
  }

  Verdict of(const ops::Binary& binary) const {
    using enum ops::Binary::Function;
    switch (binary.function) {
      case prelu:
      case pow:
        return unless(is_fixed(1), format("the second operand of {} must be constant", binary.name()));
      case sub:
        return unless(is_fixed_vector(0) || is_fixed_vector(1), "one side of Sub must be a constant scalar or vector");
      case add:
      case mul:
      case div:
      case max:
        return unless(!spreads_over_batch(0) && !spreads_over_batch(1), "it cannot broadcast over the batch");
      default:
        return lacks(binary);
    }
  }

  static Verdict of(const ops::Unary& unary) {
    using enum ops::Unary::Function;
    if (unary.function == clip) {
      return unless(unary.alpha <= 0 && unary.beta > 0,
                    format("Clip must have min <= 0 < max, not {:g} and {:g}", unary.alpha, unary.beta));
    }
    constexpr std::array kFunctions{relu, leaky_relu, sigmoid, tanh, elu, hard_sigmoid, hard_swish, swish,
                                    gelu, gelu_tanh,  mish,    exp,  log, sqrt,         abs,        neg};
    return std::find(kFunctions.begin(), kFunctions.end(), unary.function) != kFunctions.end() ? Verdict()
                                                                                               : lacks(unary);
  }

  Verdict of(const ops::Resize& resize) const {
    using Resize = ops::Resize;
    const bool is_centred = resize.coordinates == Resize::Coordinates::half_pixel ||
                            resize.coordinates == Resize::Coordinates::pytorch_half_pixel;
    if (resize.mode == Resize::Mode::cubic) return "Resize must be nearest or linear";
    if (resize.mode == Resize::Mode::linear && !is_centred) return "a linear Resize must have half_pixel coordinates";
    const bool rounds_right = is_centred ? resize.rounding == Resize::Rounding::round_prefer_ceil
                                         : resize.coordinates == Resize::Coordinates::asymmetric &&
                                               resize.rounding == Resize::Rounding::floor;
    if (resize.mode == Resize::Mode::nearest && !rounds_right) {
      return "a nearest Resize must be half_pixel with round_prefer_ceil, or asymmetric with floor";
    }
    if (!in_.shape(0).is_static() || !result_.is_static()) return std::nullopt;
    const Ints from = in_.shape(0).sizes();
    const Ints to = result_.sizes();
    const int64_t factor = rank_ == kImageRank && from[2] > 0 ? to[2] / from[2] : 0;
    const bool fits = std::has_single_bit(static_cast<std::uint64_t>(factor)) &&
                      (to == Ints{from[0], from[1], from[2] * factor, from[3] * factor} ||
                       to == Ints{from[0], from[1] * factor, from[2] * factor, from[3]});
    return unless(fits, format("Resize must enlarge height and width by one power of two, not {} to {}", from, to));
  }

  Verdict of(const ops::Concat& concat) const { return off_batch(concat.axis, "Concat"); }
  Verdict of(const ops::Split& split) const { return off_batch(split.axis, "Split"); }

  Verdict of(const ops::Slice&) const {
    const auto ranges = ops::Slice::ranges(in_);
    if (!ranges) return unless(!in_.shape(0).is_static(), "the bounds of Slice must be constant");
    if (std::any_of(ranges->begin(), ranges->end(), [](const auto& range) { return range.step != 1; })) {
      return "Slice must have step 1";
    }
    return unless(rank_ < kImageRank || in_.shape(0)[0].known().value_or(1) == 1, "Slice needs a batch of 1");
  }

  Verdict of(const ops::Pad& pad) const {
    if (pad.mode != ops::Pad::Mode::constant) return "Pad must fill with a constant";
    const auto pads = in_.integers(1);
    if (!pads) return unless(!in_.shape(0).is_static(), "the amounts of Pad must be constant");
    const auto grows = [&](size_t axis) { return (*pads)[axis] != 0 || (*pads)[rank_ + axis] != 0; };
    bool grows_before_plane = false;
    for (size_t axis = 0; axis + 2 < rank_; ++axis) grows_before_plane = grows_before_plane || grows(axis);
    const bool is_channels_last = rank_ == kImageRank && !grows(0) && grows(1) && grows(2) && !grows(3);
    return unless(!grows_before_plane || is_channels_last, "it can pad only height and width");
  }

  Verdict of(const ops::Softmax& softmax) const {
    return softmax.log ? lacks(softmax)
                       : unless(softmax.axis.in(rank_) + 2 >= rank_, "Softmax must be along height or width");
  }
  Verdict of(const ops::ArgReduce& arg) const {
    return !arg.largest ? lacks(arg)
                        : unless(arg.keep_dims && arg.axis.in(rank_) == 1,
                                 "ArgMax must be along the channels, and keep that axis");
  }
  Verdict of(const ops::LayerNorm& norm) const {
    return unless(norm.first_axis.in(rank_) + 1 == rank_, "LayerNorm must be along the width alone");
  }
  Verdict of(const ops::Gather&) const { return unless(in_.rank(1) <= 1, "the indices of Gather must be a list"); }
  Verdict of(const ops::Transpose&) const {
    const Dims& sizes = in_.shape(0).dims();
    return unless(std::count_if(sizes.begin(), sizes.end(), [](const Dim& size) { return size.known() > 1; }) <= 6,
                  "Transpose may have at most 6 axes above size 1");
  }

  Verdict of(const ops::Cast&) const {
    ValueId x = node_.inputs[0];
    while (graph_.producer(x) != nullptr && integer::only_selects(graph_.producer(x)->op))
      x = graph_.producer(x)->inputs[0];
    const auto is_result = [&](const Port& port) { return port.value == node_.outputs[0]; };
    return unless(
        graph_.producer(x) == nullptr || std::any_of(graph_.outputs().begin(), graph_.outputs().end(), is_result),
        "it has Cast only at the model's inputs and outputs");
  }

 private:
  /// Whether the input is a constant, perhaps stored as integers.
  bool is_fixed(size_t index) const {
    const integer::Dequantized stored = integer::dequantized_from(graph_, node_.inputs[index]);
    return graph_.constant(stored ? stored.integers : node_.inputs[index]) != nullptr;
  }
  bool is_fixed_vector(size_t index) const {
    const Dims& sizes = in_.shape(index).dims();
    return is_fixed(index) && std::count(sizes.begin(), sizes.end(), Dim(1)) + 1 >= std::ssize(sizes);
  }
  bool spreads_over_batch(size_t index) const {
    return !is_fixed(index) && result_.rank() == kImageRank && result_[0].known() > 1 &&
           (in_.rank(index) < kImageRank || in_.shape(index)[0] == 1);
  }

  static Verdict of_pool(const ops::Window& window) {
    if (window.rank() > 2 || !is_square_of(window.dilations, {1})) return "a pool can be neither 3-D nor dilated";
    return unless(is_square_of(window.kernel, {1, 2, 3}) && is_square_of(window.strides, {1, 2}),
                  format("a pool must be 1x1, 2x2 or 3x3 at stride 1 or 2, not {}", window_text(window)));
  }
  static Verdict of_global_pool(int64_t pixels) {
    return unless(pixels <= 1024, format("a global average pool may cover 1024 pixels, not {}", pixels));
  }
  Verdict off_batch(Axis axis, std::string_view name) const {
    return unless(rank_ < kImageRank || axis.in(rank_) + 3 >= rank_,
                  format("{} must be along channels, height or width", name));
  }

  const Graph& graph_;
  const Node& node_;
  Inputs in_;
  size_t rank_;
  const Shape& result_;
};

template <class... Ops>
Verdict limit_among(const Graph& graph, const Node& node) {
  const Op& op = ops::unwrapped(node.op);
  if (!(op.is<Ops>() || ...)) return lacks(op);
  if (!graph.facts(node.inputs).all_ranked() || !graph.shape(node.outputs[0]).is_ranked()) return std::nullopt;
  const Limits limits(graph, node);
  Verdict verdict;
  ((verdict = op.is<Ops>() ? limits.of(*op.as<Ops>()) : verdict), ...);
  return verdict;
}

}  // namespace

std::optional<std::string> broken_limit(const Graph& graph, const Node& node) {
  using namespace ops;
  const Op& op = unwrapped(node.op);
  if (only_reshapes(op) || op.is<MatMul>() || op.is<Lookup>() || op.is<DepthToSpace>() || op.is<SpaceToDepth>() ||
      op.is<QuantizeLinear>() || op.is<DequantizeLinear>() || op.is<ShapeOf>()) {
    return std::nullopt;
  }
  return limit_among<Conv, ConvTranspose, MaxPool, AveragePool, Reduce, Binary, Unary, Resize, Concat, Split, Slice,
                     Pad, Softmax, ArgReduce, LayerNorm, Gather, Transpose, Cast>(graph, node);
}

}  // namespace brink::dsp
