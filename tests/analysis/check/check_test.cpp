#include <iostream>

#include "api/models.h"
#include "ops/elementwise/unary.h"

namespace brink::testing {
namespace {

/// y = 1 / squared, squared = x * x.
Model inverse_square() {
  Graph graph;
  const ValueId x = graph.add_input("x", {ElementType::f32, {1, 2}});
  Builder square(graph, {{"square", "Mul"}});
  const ValueId squared = ops::mul(square, x, x);
  graph.add_name(squared, {"squared"});
  Builder divide(graph, {{"invert", "Div"}});
  const ValueId y = ops::div(divide, ops::scalar_like(divide, x, 1), squared);
  graph.add_name(y, {"y"});
  graph.add_output("y", y);
  return model_of(std::move(graph));
}

Samples samples_of(const std::vector<Tensor>& inputs) {
  return {inputs.size(), [inputs](size_t index) { return Sample{{inputs[index]}}; }};
}

TEST(Check, RunsTheManualsSnippet) {
  const Model model = inverse_square();
  const Tensor input = floats({1, 2}, {2, 300});
  ::testing::internal::CaptureStdout();
  // clang-format off
  const brink::Samples samples{1, [&](std::size_t) { return brink::Sample{{input}}; }};
  const brink::CheckResult result = brink::check({model, "VPU_SIM"}, {model, "REFERENCE"}, samples);
  if (const brink::CheckedLayer* layer = result.first_bad()) std::cout << layer->name << ": " << layer->reason << '\n';
  // clang-format on
  EXPECT_EQ(::testing::internal::GetCapturedStdout(),
            "squared: 1 of 2 values overflow f16, which ends at 65504: the reference reaches 90000\n");
}

TEST(Check, LinksEachLayerToThoseThatFeedIt) {
  const Model model = inverse_square();
  const Report page = check({model, "VPU_SIM"}, {model, "CPU"}, samples_of({floats({1, 2}, {2, 300})})).report();
  ASSERT_EQ(page.rows.size(), 3);
  EXPECT_EQ(page.rows[1].name, "squared");
  EXPECT_FALSE(page.rows[1].alert.empty());
  for (size_t row = 1; row < 3; ++row) EXPECT_EQ(page.rows[row].inputs, std::vector{row - 1});
}

TEST(Check, CastsSamplesAndAddsTheirBatchAxis) {
  const Model model = inverse_square();
  const CheckResult result =
      check({model}, {model, "REFERENCE"}, samples_of({integer_list({1, 2}), integer_list({4, 2})}));
  EXPECT_TRUE(result.ok());
  EXPECT_EQ(result.layers.back().elements, 4);
  EXPECT_EQ(result.layers.back().values.min, 1.0 / 16);
}

TEST(Check, ComparesWithADumpInMemory) {
  const Model model = inverse_square();
  Dump dump = record_dump({model, "REFERENCE"}, samples_of({floats({1, 2}, {2, 4})})).dump;
  EXPECT_TRUE(close(dump.at("squared"), floats({1, 2}, {4, 16})));
  EXPECT_TRUE(check({model}, dump).ok());
  dump["y"] = floats({1, 2}, {0.25, 0.125});
  const CheckResult result = check({model}, dump);
  ASSERT_FALSE(result.ok());
  EXPECT_EQ(result.first_bad()->name, "y");
  EXPECT_EQ(result.first_bad()->own.max_abs, 0.0625);
}

TEST(Check, RefusesSamplesThatDoNotFit) {
  const Model model = inverse_square();
  const auto run = [&](const Samples& samples) { check({model}, {model, "REFERENCE"}, samples); };
  EXPECT_TRUE(refuses([&] { run({}); }, kInvalid, "at least one sample"));
  EXPECT_TRUE(refuses([&] { run(samples_of({Tensor()})); }, kInvalid, "one tensor for each"));
  EXPECT_TRUE(refuses([&] { run(samples_of({floats({3}, {1, 2, 3})})); }, kInvalid, "is given f32[3]"));
}

}  // namespace
}  // namespace brink::testing
