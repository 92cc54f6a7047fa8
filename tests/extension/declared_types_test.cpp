#include "ops/custom/declared_types.h"

#include <gtest/gtest.h>

namespace brink::ops {
namespace {

std::string restated(const std::optional<Shape>& stated_input, const Shape& stated_output, const Shape& actual) {
  const Fact fact{{ElementType::f32, actual}};
  const DeclaredTypes declared{{stated_input}, {TensorType{ElementType::f32, stated_output}}};
  return to_string(declared.outputs_for(Inputs({&fact}))[0]->shape);
}

TEST(DeclaredTypes, HoldWhileTheInputsAreAsStated) {
  EXPECT_EQ(restated(Shape{1, 4}, {3, 2}, {1, 4}), "[3,2]");
  EXPECT_EQ(restated(Shape{1, 4}, {3, 2}, {1, 8}), "[...]");
  EXPECT_EQ(restated(Shape{1, 4}, {3, 2}, {2, 4}), "[...]");
  EXPECT_EQ(restated(std::nullopt, {3, 2}, {1, 4}), "[...]");
}

TEST(DeclaredTypes, FollowAnEqualShapeTheBatchAndNames) {
  const auto named = [](const char* name) { return Dim::symbol(name); };
  EXPECT_EQ(restated(Shape{1, 4}, {1, 4}, {2, 8}), "[2,8]");
  EXPECT_EQ(restated(Shape{1, 4}, {1, 2}, {5, 4}), "[5,2]");
  EXPECT_EQ(restated(Shape{Dim::unknown(), 4}, {Dim::unknown(), 2}, {5, 4}), "[5,2]");
  EXPECT_EQ(restated(Shape{named("h"), named("w")}, {named("w"), named("h")}, {3, 7}), "[7,3]");
  EXPECT_EQ(restated(Shape{1, named("w")}, {1, named("other")}, {1, 7}), "[1,?]");
}

}  // namespace
}  // namespace brink::ops
