#include "base/numbers.h"
#include "graph/evaluate.h"
#include "graph/operators/control_flow.h"
#include "ops/elementwise/cast.h"
#include "ops/movement/expand.h"
#include "ops/movement/pad.h"
#include "ops/movement/reshape.h"
#include "ops/vision/resize.h"
#include "transform/simplify/sketch.h"

namespace brink::testing {
namespace {

using namespace ops;

Body body_of(Sketch& sketch, const ValueIds& outputs) {
  for (const ValueId output : outputs) sketch.graph().add_output("out", output);
  return std::make_shared<const Graph>(sketch.graph());
}

TEST(Cleanup, RemovesNodesThatDoNothing) {
  Sketch s;
  ValueId y = s.input({Dim::symbol("N"), 3});
  y = s.emit(Cast{ElementType::f32}, {s.emit(Identity{}, {y})});
  y = slice(s, s.emit(Pad{}, {y, integers(s, {0, 0, 0, 0})}), 0, 0, INT64_MAX);
  y = s.emit(Expand{}, {reshape(s, y, Ints{-1, 3}), integers(s, {1, 3})});
  y = s.emit(Resize{}, {y, {}, s.constant(floats({2}, {1, 1}))});
  y = add(s, s.number(-0.0), mul(s, y, s.constant(floats({3}, {1, 1, 1}))));
  y = concat(s, {y, s.weights({0, 3})}, 0);
  EXPECT_EQ(s.simplified({s.relu(y)}), "Relu");
}

TEST(Cleanup, KeepsNodesThatOnlyLookIdle) {
  Sketch s;
  const ValueId x = s.input({3});
  EXPECT_EQ(s.simplified({add(s, x, s.constant(Tensor(ElementType::f32, {2, 3})))}), "Add");
  EXPECT_EQ(s.simplified({sub(s, s.number(0), x)}), "Sub");
  EXPECT_EQ(s.simplified({slice(s, x, 0, -1, INT64_MIN, -1)}), "Slice");
  EXPECT_EQ(s.simplified({s.emit(Pad{}, {x, integers(s, {1, -1})})}), "Pad");
}

TEST(Cleanup, FoldsShapeArithmeticAndMergesReshapes) {
  Sketch s;
  const ValueId x = s.input({Dim::symbol("N", 1), Dim::symbol("T", 1), 4});
  const ValueId sizes = concat(s, {size_of_axis(s, x, 0), size_of_axis(s, x, 1), integers(s, {2, 2})}, 0);
  EXPECT_EQ(s.simplified({reshape(s, unsqueeze(s, x, {0}), sizes)}), "Reshape");
  EXPECT_EQ(s.simplified({s.relu(squeeze(s, unsqueeze(s, x, {1}), {1}))}), "Relu");
}

TEST(Cleanup, ComputesEqualNodesOnce) {
  Sketch s;
  const ValueId x = s.input({4});
  EXPECT_EQ(s.simplified({mul(s, s.relu(slice(s, x, 0, 0, 2)), s.relu(slice(s, x, 0, 0, 2)))}), "Slice Relu Mul");
  EXPECT_EQ(s.simplified({mul(s, slice(s, x, 0, 0, 2), slice(s, x, 0, 2, 4))}), "Slice Slice Mul");
}

TEST(Cleanup, InlinesAKnownBranchAndSimplifiesTheOthers) {
  Sketch yes;
  Sketch no;
  const ValueId kept = yes.input(Shape::unranked());
  const Body then_body = body_of(yes, {yes.relu(mul(yes, kept, yes.input(Shape())))});
  const ValueId other = no.input(Shape::unranked());
  const Body else_body = body_of(no, {sub(no, no.input(Shape()), other)});

  Sketch s;
  const ValueId x = s.input({3});
  const auto choose = [&](ValueId size) {
    return s.emit(If{then_body, else_body}, {cast(s, size, ElementType::boolean), x, s.number(1)});
  };
  EXPECT_EQ(s.simplified({choose(size_of_axis(s, x, 0))}), "Relu");
  EXPECT_EQ(s.simplified({choose(s.input(Shape()))}), "Cast If");
  const Node& branch = s.result.nodes().back();
  EXPECT_EQ(branch.inputs.size(), 2U);
  EXPECT_EQ(bodies_of(branch.op)[0]->nodes().size(), 1U);
}

TEST(Cleanup, DoesNotFixTheShapeOfALoopValueThatGrows) {
  Sketch body;
  body.graph().add_input("i", {ElementType::i64, Shape()});
  const ValueId going = body.graph().add_input("going", {ElementType::boolean, Shape()});
  const ValueId list = body.input({1});
  const ValueId longer = concat(body, {list, cast(body, shape_of(body, list), ElementType::f32)}, 0);

  Sketch s;
  const ValueId y = s.emit(Loop{body_of(body, {going, longer}), 1}, {scalar(s, ElementType::i64, 3), {}, s.input({1})});
  EXPECT_EQ(s.simplified({y}), "Loop");
  EXPECT_TRUE(close(evaluate(s.result, std::vector{floats({1}, {9})})[0], floats({4}, {9, 1, 2, 3})));
}

}  // namespace
}  // namespace brink::testing
