// This program links the executor alone: no graph, pass or reader.
#include <gtest/gtest.h>

#include "base/numbers.h"
#include "execute/cpu/execution.h"
#include "execute/load.h"
#include "ops/elementwise/unary.h"
#include "ops/layers/matmul.h"

namespace brink {
namespace {

/// y = relu(x w), for any number of rows.
Program written_by_hand() {
  Program program{.devices = {"CPU"}};
  const Fact rows{{ElementType::f32, {Dim::symbol("rows"), 2}}};
  const WeightId weights = program.weights.add(Tensor::of<float>({2, 2}, {1, -1, 10, 1}));
  const Step step{.nodes = {{ops::MatMul{}, {{0}, {1}}, {{2}}, {{"dense", "Gemm"}}}, {ops::Unary{}, {{2}}, {{3}}}},
                  .has_activation = true};
  const Block block{.values = {{rows}, {{{ElementType::f32, {2, 2}}}, weights}, {rows}, {rows}},
                    .steps = {step},
                    .inputs = {{0}},
                    .is_size_input = {false},
                    .outputs = {{3}},
                    .is_open = true};
  program.main = {.values = {{rows}, {rows}},
                  .stages = {{Stage::OnDevice{0, block}, {{0}}, {{1}}}},
                  .inputs = {{0}},
                  .outputs = {{1}}};
  return program;
}

TEST(Program, RunsWithoutTheCompilerAtEachSize) {
  cpu::CpuBackend backend(1, {}, Denormals::kept);
  const auto executable = load(written_by_hand(), std::vector<Backend*>{&backend});
  const auto runner = executable->instantiate({});
  const auto run = [&](const std::vector<int64_t>& shape, const std::vector<float>& x) {
    const Tensor input = Tensor::of(shape, x);
    return to_reals(*runner->run(std::vector{&input})[0]);
  };
  EXPECT_EQ(run({1, 2}, {1, 2}), (std::vector<double>{21, 1}));
  EXPECT_EQ(run({2, 2}, {3, 1, -1, 0}), (std::vector<double>{13, 0, 0, 1}));
  EXPECT_THROW(run({1, 3}, {1, 2, 3}), Error);
  EXPECT_EQ(run({0, 2}, {}), std::vector<double>());
}

TEST(Program, PrintsItsWeightsSizesAndSourceNames) {
  const std::string text = to_string(written_by_hand());
  EXPECT_NE(text.find("w0: f32[2,2]"), std::string::npos) << text;
  EXPECT_NE(text.find("0: %3: f32[rows,2] = MatMul(%0, w0), then Relu  # 'dense'"), std::string::npos) << text;
}

TEST(WeightTable, HoldsEqualTensorsOnce) {
  WeightTable table;
  Tensor first = filled(ElementType::f32, {1000}, 1);
  Tensor other = first.clone();
  other.values<float>()[0] = 2;
  EXPECT_EQ(table.add(first), table.add(first.clone()));
  EXPECT_NE(table.add(other), table.add(first));
  EXPECT_NE(table.add(first.reshaped({10, 100})), table.add(first));
  EXPECT_EQ(table.size(), 3U);
}

}  // namespace
}  // namespace brink
