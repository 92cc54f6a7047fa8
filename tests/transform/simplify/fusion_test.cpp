#include <cmath>

#include "base/numbers.h"
#include "ops/layers/matmul.h"
#include "ops/layers/normalization.h"
#include "ops/layers/pool.h"
#include "ops/movement/pad.h"
#include "transform/simplify/sketch.h"

namespace brink::testing {
namespace {

using namespace ops;
using Single = Unary::Function;
using Pair = Binary::Function;

ValueId batch_norm(Sketch& s, ValueId x) {
  const Ints size{s.shape(x)[1].value()};
  return s.emit(BatchNorm{}, {x, s.weights(size), s.weights(size), s.weights(size), s.weights(size, 0.5F, 2)});
}

TEST(Weights, TakeInTheArithmeticAfterAConvolution) {
  Sketch s;
  const ValueId x = s.input({2, 4, 5, 5});
  s.set_origins({{"conv", "Conv"}});
  const ValueId conv = s.conv(x, 6, 3, 1, 2);
  s.set_origins({{"norm", "BatchNormalization"}});
  const ValueId y = div(s, sub(s, s.weights({6, 1, 1}), batch_norm(s, conv)), s.number(3));
  EXPECT_EQ(s.simplified({y}), "Conv");
  EXPECT_EQ(s.result.nodes()[0].origins, (Origins{{"conv", "Conv"}, {"norm", "BatchNormalization"}}));
  EXPECT_EQ(s.simplified({y}, {.fuse = false}), "Conv BatchNorm Sub Div");

  const ValueId up = s.emit(ConvTranspose{Window::of({2, 2}), 2}, {x, s.weights({4, 3, 2, 2})});
  EXPECT_EQ(s.simplified({batch_norm(s, up)}), "ConvTranspose");
}

TEST(Weights, StayAsTheyAreWhereFoldingWouldBeWrong) {
  Sketch s;
  const ValueId conv = s.conv(s.input({1, 4, 4, 4}), 4);
  EXPECT_EQ(s.simplified({batch_norm(s, conv), conv}), "Conv Mul Add");
  EXPECT_EQ(s.simplified({mul(s, conv, s.weights({4}))}), "Conv Mul");
  EXPECT_EQ(s.simplified({div(s, s.number(2), conv)}), "Conv Div");
  EXPECT_EQ(s.simplified({div(s, conv, s.number(0))}), "Conv Div");
}

TEST(Weights, AreSharedNotCopiedByASecondRun) {
  Sketch s;
  s.simplified({batch_norm(s, s.conv(s.input({1, 4, 4, 4}), 4))});
  const Graph again = simplify(s.result);
  EXPECT_EQ(again.constant(again.nodes()[0].inputs[1])->data(),
            s.result.constant(s.result.nodes()[0].inputs[1])->data());
}

TEST(Weights, TakeInTheArithmeticAfterAMatMul) {
  for (const bool transposed : {false, true}) {
    Sketch s;
    const ValueId product =
        s.emit(MatMul{transposed}, {s.input({3, 4}), s.weights(transposed ? Ints{5, 4} : Ints{4, 5})});
    EXPECT_EQ(s.simplified({batch_norm(s, add(s, product, s.weights({5})))}), "MatMul Add");
    EXPECT_EQ(s.simplified({mul(s, product, s.number(2))}), "MatMul");
    EXPECT_EQ(s.simplified({mul(s, product, s.weights({3, 1}))}), "MatMul Mul");
  }
}

TEST(Weights, TakeInPreprocessingWhereThatIsExact) {
  Sketch s;
  const ValueId x = s.input({1, 3, 5, 5});
  const auto normalize = [&](ValueId v) { return div(s, sub(s, v, s.weights({3, 1, 1})), s.weights({3, 1, 1}, 1, 2)); };
  const ValueId reordered = gather(s, normalize(x), integers(s, {1, 2, 0}), 1);
  EXPECT_EQ(s.simplified({s.conv(reordered, 4, 3, 0)}), "Sub Conv");
  EXPECT_EQ(s.simplified({s.conv(reordered, 4, 3, 1)}), "Sub Conv");
  EXPECT_EQ(s.simplified({s.conv(reordered, 3, 3, 0, 3)}), "Sub Div Gather Conv");
  EXPECT_EQ(s.simplified({s.conv(normalize(x), 6, 3, 0, 3)}), "Sub Conv");
  EXPECT_EQ(s.simplified({s.conv(normalize(slice(s, x, 1, -1, INT64_MIN, -1)), 4)}), "Add Conv");
  EXPECT_EQ(s.simplified({s.conv(gather(s, x, integers(s, {0, 0, 2}), 1), 4)}), "Gather Conv");
}

TEST(Weights, LeaveLargeShiftsAndExtremeScalesAsTheModelHasThem) {
  Sketch s;
  const ValueId x = s.input({1, 4, 4, 4});
  const auto rounded = [&](ValueId v) { return sub(s, add(s, v, s.number(12582912)), s.number(12582912)); };
  EXPECT_EQ(s.simplified({rounded(s.conv(x, 4))}), "Conv Add Sub");
  EXPECT_EQ(s.simplified({rounded(s.emit(MatMul{}, {x, s.weights({4, 4})}))}), "MatMul Add Sub");
  EXPECT_EQ(s.simplified({mul(s, x, unary(s, Single::sigmoid, rounded(x)))}), "Add Sub Sigmoid Mul");
  EXPECT_EQ(s.simplified({binary(s, Pair::max, x, mul(s, rounded(x), s.number(0.1)))}), "Add Sub Mul Max");
  EXPECT_EQ(s.simplified({s.conv(mul(s, x, s.number(1e-37)), 4)}), "Mul Conv");
  EXPECT_EQ(s.simplified({mul(s, s.conv(x, 4), s.number(1e30))}), "Conv Mul");
  const ValueId steep = unary(s, Single::clip, mul(s, sub(s, x, s.number(10)), s.number(1e4)), 0, 6);
  EXPECT_EQ(s.simplified({div(s, steep, s.number(6))}), "Sub Mul HardSigmoid");
  const ValueId ramp = unary(s, Single::clip, sub(s, x, s.number(5)), 0, 6);
  EXPECT_EQ(s.simplified({div(s, ramp, s.number(6))}), "Sub HardSigmoid");
}

TEST(Weights, StayWholeNumbers) {
  Sketch s;
  const ValueId x = s.input({1, 1, 5, 5});
  const ValueId ones = s.constant(filled(ElementType::f32, {1, 1, 3, 3}, 1));
  const auto count = [&](ValueId v) { return s.emit(Conv{Window::of({3, 3})}, {v, ones}); };
  EXPECT_EQ(s.simplified({div(s, count(x), s.number(9))}), "Conv Div");
  EXPECT_EQ(s.simplified({count(div(s, x, s.number(255)))}), "Div Conv");
  EXPECT_EQ(s.simplified({div(s, count(x), s.number(8))}), "Conv");
}

TEST(Weights, ABatchNormTakesOffALargeMeanFirst) {
  Sketch s;
  const auto list = [&](double value) { return s.constant(filled(ElementType::f32, {2}, value)); };
  const ValueId y = s.emit(BatchNorm{}, {s.input({1, 2, 3}), list(1e-4), list(0.5), list(101325), list(9)});
  EXPECT_EQ(s.simplified({y}), "Sub Mul Add");
}

TEST(Functions, AddingZeroStaysWhereItChangesTheSignOfZero) {
  Sketch s;
  const ValueId x = s.relu(s.input({4}));
  EXPECT_EQ(s.simplified({add(s, x, s.number(0))}), "Relu Add");
  EXPECT_EQ(s.simplified({sub(s, x, s.number(0))}), "Relu");
}

TEST(Padding, FoldsIntoAWindowOnlyWhereItIsZerosThatCount) {
  Sketch s;
  const ValueId x = s.input({1, 2, Dim::symbol("T")});
  const ValueId pads = integers(s, {0, 0, 2, 0, 0, 1});
  const ValueId padded = s.emit(Pad{}, {x, pads});
  EXPECT_EQ(s.simplified({s.conv(padded, 3)}), "Conv");
  EXPECT_EQ(s.simplified({s.conv(s.emit(Pad{}, {x, pads, s.number(1)}), 3)}), "Pad Conv");
  EXPECT_EQ(s.simplified({s.conv(s.emit(Pad{Pad::Mode::edge}, {x, pads}), 3)}), "Pad Conv");
  EXPECT_EQ(s.simplified({s.conv(s.emit(Pad{}, {x, integers(s, {0, 1, 0, 0, 0, 0})}), 3)}), "Pad Conv");
  Window window = Window::of({4});
  EXPECT_EQ(s.simplified({s.emit(AveragePool{window}, {padded})}), "AveragePool");
  EXPECT_EQ(s.simplified({s.emit(MaxPool{window}, {padded})}), "Pad MaxPool");
  window.pads_after = {1};
  EXPECT_EQ(s.simplified({s.emit(AveragePool{window}, {padded})}), "Pad AveragePool");
}

TEST(Padding, TakesInTheTrimOfACausalConvolution) {
  Sketch s;
  const ValueId conv = s.conv(s.input({1, 2, Dim::symbol("T")}), 3, 3, 2);
  EXPECT_EQ(s.simplified({slice(s, conv, 2, 0, -2)}), "Conv");
  const ValueId strided = s.conv(s.input({1, 2, 9}), 3, 3, 2, 1, 2);
  EXPECT_EQ(s.simplified({slice(s, strided, 2, 1, -1)}), "Conv");
  EXPECT_EQ(s.simplified({slice(s, strided, 2, 2, INT64_MAX)}), "Conv Slice");
  EXPECT_EQ(s.simplified({slice(s, strided, 1, 1, 3)}), "Conv Slice");
}

TEST(Functions, ClipsAndLeakyRelu) {
  Sketch s;
  const ValueId x = s.input({64});
  const auto with = [&](Pair function, ValueId v, double scalar) { return binary(s, function, v, s.number(scalar)); };
  EXPECT_EQ(s.simplified({with(Pair::max, x, 0)}), "Relu");
  EXPECT_EQ(s.simplified({with(Pair::min, s.relu(x), 2)}), "Clip");
  EXPECT_EQ(s.simplified({with(Pair::max, with(Pair::min, x, 1), 2)}), "Clip");
  EXPECT_EQ(s.simplified({binary(s, Pair::max, with(Pair::mul, x, 0.1), x)}), "LeakyRelu");
  EXPECT_EQ(s.simplified({binary(s, Pair::max, with(Pair::mul, x, 2), x)}), "Mul Max");
  EXPECT_EQ(s.simplified({with(Pair::pow, x, 2)}), "Mul");
}

TEST(Functions, GatedActivations) {
  Sketch s;
  const ValueId x = s.input({64});
  const auto times = [&](ValueId v, double scalar) { return mul(s, v, s.number(scalar)); };
  const auto plus = [&](ValueId v, double scalar) { return add(s, v, s.number(scalar)); };
  const ValueId gate = unary(s, Single::sigmoid, x);
  EXPECT_EQ(s.simplified({mul(s, gate, x)}), "Swish");
  EXPECT_EQ(s.simplified({mul(s, gate, x), gate}), "Sigmoid Mul");
  EXPECT_EQ(s.simplified({mul(s, gate, s.input({64}))}), "Sigmoid Mul");
  EXPECT_EQ(s.simplified({mul(s, x, unary(s, Single::sigmoid, times(x, 1.702)))}), "Swish");

  const ValueId relu6 = unary(s, Single::clip, plus(x, 3), 0, 6);
  EXPECT_EQ(s.simplified({div(s, relu6, s.number(6))}), "HardSigmoid");
  EXPECT_EQ(s.simplified({mul(s, x, times(relu6, 1.0 / 6))}), "HardSwish");
  EXPECT_EQ(s.simplified({div(s, mul(s, x, relu6), s.number(6))}), "HardSwish");
  EXPECT_EQ(s.simplified({mul(s, x, unary(s, Single::hard_sigmoid, x, 0.2F, 0.5F))}), "HardSigmoid Mul");

  const ValueId erf = plus(unary(s, Single::erf, div(s, x, s.number(std::sqrt(2.0)))), 1);
  EXPECT_EQ(s.simplified({times(mul(s, x, erf), 0.5)}), "Gelu");
  EXPECT_EQ(s.simplified({mul(s, times(x, 0.5), erf)}), "Gelu");
  EXPECT_EQ(s.simplified({mul(s, times(x, 0.6), erf)}), "Div Erf Add Mul Mul");
  const ValueId cubic = times(add(s, x, times(binary(s, Pair::pow, x, s.number(3)), 0.044715)), 0.7978845608);
  EXPECT_EQ(s.simplified({mul(s, x, times(plus(unary(s, Single::tanh, cubic), 1), 0.5))}), "Gelu");
  EXPECT_EQ(s.simplified({mul(s, x, unary(s, Single::tanh, unary(s, Single::softplus, x)))}), "Mish");
}

TEST(Functions, LayerNormOverTrailingAxesOnly) {
  Sketch s;
  const ValueId x = s.input({2, 3, 8});
  const auto normalized = [&](int64_t axis) {
    const ValueId centered = sub(s, x, reduce(s, Reduce::Function::mean, x, {axis}, true));
    const ValueId variance =
        reduce(s, Reduce::Function::mean, binary(s, Pair::pow, centered, s.number(2)), {axis}, true);
    return div(s, centered, unary(s, Single::sqrt, add(s, variance, s.number(1e-3))));
  };
  EXPECT_EQ(s.simplified({add(s, mul(s, normalized(-1), s.weights({8})), s.weights({8}))}), "LayerNorm");
  EXPECT_EQ(s.simplified({normalized(1)}), "ReduceMean Sub Mul ReduceMean Add Sqrt Div");
}

}  // namespace
}  // namespace brink::testing
