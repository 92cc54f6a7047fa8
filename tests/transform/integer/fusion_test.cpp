#include <algorithm>
#include <cmath>

#include "base/numbers.h"
#include "base/text.h"
#include "graph/evaluate.h"
#include "graph/operators/build.h"
#include "graph/operators/quantization.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/layers/pool.h"
#include "ops/movement/pad.h"
#include "ops/quantized/quantized.h"
#include "support/tensors.h"
#include "transform/flip.h"
#include "transform/integer/integer.h"

namespace brink::testing {
namespace {

using enum ElementType;
using Function = ops::Unary::Function;

/// Builds a small QDQ graph with seeded weights, and checks what fusion makes of it.
class QdqSketch : public Builder {
 public:
  QdqSketch() : Builder(graph_) {}

  /// An input of bytes, dequantised.
  ValueId input(const Ints& shape, float scale = 0.021F, int64_t zero_point = 101) {
    arguments_.push_back(converted(random_.floats(shape, 0, 255.9F), u8));
    const ValueId x = graph_.add_input(format("x{}", arguments_.size()), {u8, shape});
    return ops::dequantize(*this, x, ops::per_tensor(scale, zero_point));
  }

  /// With a scale for each index along `axis`.
  ValueId weights(const Ints& shape, size_t axis = 0) {
    Quantization quantization{{}, Ints(shape[axis]), axis};
    for (int64_t i = 0; i < shape[axis]; ++i) quantization.scales.push_back(random_.real(0.001F, 0.003F));
    return ops::dequantize(*this, constant(converted(random_.floats(shape, -127, 127), i8)),
                           std::make_shared<const Quantization>(quantization));
  }

  ValueId reals(const Ints& shape, float low = -1, float high = 1) {
    return constant(random_.floats(shape, low, high));
  }
  ValueId conv(ValueId x) { return emit(ops::Conv{ops::Window::of({3, 3})}, {x, weights({6, 4, 3, 3}), reals({6})}); }
  ValueId levels(ValueId x, float scale = 0.033F, int64_t zero_point = 90, ElementType type = u8) {
    return ops::quantize(*this, x, ops::per_tensor(scale, zero_point), type);
  }
  ValueId rounded(ValueId x, float scale = 0.033F, int64_t zero_point = 90) {
    return ops::dequantize(*this, levels(x, scale, zero_point), ops::per_tensor(scale, zero_point));
  }
  ValueId pad(ValueId x, double value) {
    return emit(ops::Pad{}, {x, ops::integers(*this, {0, 0, 1, 2, 0, 0, 1, 0}), ops::scalar(*this, f32, value)});
  }

  /// Fuses the graph with these outputs, expects the same results but for one step, and gives its operators' names.
  /// Those inside a Quantized start with 'Q'.
  std::string fused(const ValueIds& outputs, const std::function<bool(const Graph&, const Node&)>& may_fuse = {}) {
    for (const ValueId output : outputs) graph_.add_output(format("y{}", graph_.outputs().size()), output);
    const Graph result = fuse_quantized(graph_, may_fuse);
    EXPECT_EQ(to_string(fuse_quantized(result, may_fuse)), to_string(result));
    const std::vector<Tensor> expected = evaluate(graph_, arguments_);
    for (const Graph& other : {result, expand_quantized(result)}) {
      const std::vector<Tensor> actual = evaluate(other, arguments_);
      for (size_t i = 0; i < expected.size(); ++i) expect_close(actual[i], expected[i]);
    }
    std::vector<std::string> names;
    for (const Node& node : result.nodes()) {
      names.push_back(format("{}{}", node.op.is<ops::Quantized>() ? "Q" : "", ops::unwrapped(node.op).name()));
    }
    return join(names, " ");
  }

 private:
  static void expect_close(const Tensor& actual, const Tensor& expected) {
    if (is_float(expected.type())) {
      EXPECT_TRUE(close(actual, expected));
      return;
    }
    const Ints ours = to_integers(actual);
    const Ints theirs = to_integers(expected);
    ASSERT_EQ(actual.shape(), expected.shape());
    ASSERT_NE(*std::min_element(theirs.begin(), theirs.end()), *std::max_element(theirs.begin(), theirs.end()));
    for (size_t i = 0; i < ours.size(); ++i) ASSERT_LE(std::abs(ours[i] - theirs[i]), 1) << "at " << i;
  }

  Graph graph_;
  Random random_{1};
  std::vector<Tensor> arguments_;
};

const Ints kPicture{1, 4, 7, 6};

TEST(FuseQuantized, AConvolutionTakesInPadScaleShiftAndClip) {
  QdqSketch s;
  const ValueId y = ops::mul(s, s.conv(s.pad(s.input(kPicture), 0)), s.reals({6, 1, 1}, 0.5F, 2));
  EXPECT_EQ(s.fused({s.levels(ops::unary(s, Function::clip, ops::sub(s, y, s.reals({6, 1, 1})), -1, 2))}), "QConv");
}

TEST(FuseQuantized, APadWithAnotherValueStays) {
  QdqSketch s;
  EXPECT_EQ(s.fused({s.levels(s.conv(s.rounded(s.pad(s.input(kPicture), 0.5), 0.021F, 101)))}), "Pad QConv");
}

TEST(FuseQuantized, WhatAScaleCannotExpressStaysInFloat) {
  QdqSketch s;
  const ValueId x = s.input(kPicture);
  const ValueId negated = ops::mul(s, s.conv(x), s.reals({6, 1, 1}, -2, -1));
  const ValueId shifted_after_relu = ops::add(s, ops::unary(s, Function::relu, s.conv(x)), s.reals({6, 1, 1}));
  const ValueId shifted_by_column = ops::add(s, s.conv(x), s.reals({4}));
  EXPECT_EQ(s.fused({negated, shifted_after_relu, shifted_by_column}), "QConv Mul QConv Add QConv Add");
}

TEST(FuseQuantized, AProductThatIsAlsoReadInFloatGivesFloats) {
  QdqSketch s;
  const ValueId y = s.conv(s.input(kPicture));
  EXPECT_EQ(s.fused({y, s.levels(ops::unary(s, Function::relu, y))}), "QConv Relu QuantizeLinear");
}

TEST(FuseQuantized, QuantisingMovesAheadOfWhatOnlySelects) {
  QdqSketch s;
  const ValueId y = s.conv(ops::transpose(s, s.input({1, 7, 6, 4}), {0, 3, 1, 2}));
  const ValueId pooled = s.emit(ops::MaxPool{ops::Window::of({2, 2})}, {y});
  EXPECT_EQ(s.fused({s.levels(ops::unary(s, Function::relu, s.pad(pooled, -1)))}), "Transpose QConv MaxPool Pad");
}

TEST(FuseQuantized, AReluBetweenEqualScalesBecomesTheClamp) {
  QdqSketch s;
  EXPECT_EQ(s.fused({s.levels(ops::unary(s, Function::relu, s.rounded(s.conv(s.input(kPicture)))))}), "QConv");
}

TEST(FuseQuantized, WeightsMayBeTransposedAfterTheyAreDequantised) {
  QdqSketch s;
  const ValueId y = s.emit(ops::MatMul{}, {s.input({5, 8}), ops::transpose(s, s.weights({3, 8}), {1, 0})});
  EXPECT_EQ(s.fused({s.levels(ops::add(s, s.reals({3}), y), 0.0002F, -5, i16)}), "QMatMul");
}

TEST(FuseQuantized, ScalesAlongTheSummedAxisStayInFloat) {
  QdqSketch s;
  EXPECT_EQ(s.fused({s.emit(ops::MatMul{}, {s.input({5, 8}), s.weights({8, 3})})}),
            "DequantizeLinear DequantizeLinear MatMul");
}

TEST(FuseQuantized, FunctionsOfOneTensorBecomeOneTable) {
  QdqSketch s;
  const ValueId x = s.input({300});
  const ValueId gate = s.rounded(ops::unary(s, Function::sigmoid, x), 1.0F / 256, 0);
  const ValueId y = s.rounded(ops::mul(s, x, gate));
  EXPECT_EQ(s.fused({s.levels(ops::add(s, y, ops::scalar(s, f32, 0.3)), 0.02F, -100, i8)}), "Lookup");
}

TEST(FuseQuantized, TwoTensorsAreNoTable) {
  QdqSketch s;
  const ValueId a = s.input({300});
  const ValueId b = s.input({300}, 0.01F, 3);
  EXPECT_EQ(s.fused({s.levels(ops::sub(s, a, b)), s.levels(ops::concat(s, {a, b}, 0))}), "QSub QConcat");
}

TEST(FuseQuantized, PartsOfAConcatenationAreQuantisedWhereTheyAreMade) {
  QdqSketch s;
  const ValueId y = ops::concat(s, {s.conv(s.input(kPicture)), s.reals({1, 2, 5, 4})}, 1);
  EXPECT_EQ(s.fused({s.levels(y)}), "QConv Concat");
}

TEST(FuseQuantized, NodesThatMayNotFuseStay) {
  QdqSketch s;
  const auto all_but_conv = [](const Graph&, const Node& node) { return !node.op.is<ops::Conv>(); };
  EXPECT_EQ(s.fused({s.levels(s.conv(s.input(kPicture)))}, all_but_conv),
            "DequantizeLinear DequantizeLinear Conv QuantizeLinear");
}

TEST(FuseQuantized, PassesAnOperatorThatOnlyItsMembersDescribe) {
  QdqSketch s;
  EXPECT_EQ(s.fused({s.levels(s.conv(s.emit(Flip{1}, {s.input({1, 4, 5, 5})})))}), "Flip QConv");
}

}  // namespace
}  // namespace brink::testing
