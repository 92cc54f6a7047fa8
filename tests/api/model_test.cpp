#include "api/models.h"
#include "base/files/mapped_file.h"
#include "ops/layers/matmul.h"

namespace brink::testing {
namespace {

/// y = x * -W, for x of [batch, 3] and W of [3, 5].
Model dense() {
  Graph graph;
  graph.info.source_nodes = {{"a", "Neg"}, {"b", "Dense"}, {"c", "Identity"}, {"d", "Identity"}};
  Builder b(graph);
  const ValueId x = graph.add_input("x", {ElementType::f32, {Dim::symbol("batch"), 3}});
  const ValueId weights = ops::unary(b, ops::Unary::Function::neg, b.constant(filled(ElementType::f32, {3, 5}, 1)));
  graph.add_output("y", b.emit(ops::MatMul{}, {x, weights}));
  return model_of(graph);
}

TEST(Model, IsSummedUp) {
  const Model model = dense();
  EXPECT_EQ(to_string(model.outputs().at(0)), "f32[batch,5]");
  EXPECT_EQ(model.outputs()[0].static_shape(), std::nullopt);
  EXPECT_EQ(model.weight_bytes(), 3 * 5 * 4);
  EXPECT_EQ(model.flops(), std::nullopt);
  EXPECT_EQ(model.with_shapes({{"x", {2, 3}}}).flops(), 2 * (2 * 3 * 5));
  const auto counts = model.operator_counts();
  ASSERT_EQ(counts.size(), 3);
  EXPECT_EQ(counts[0].op, "Identity");
  EXPECT_EQ(counts[0].count, 2);
}

TEST(Model, IsUnchangedByWhatIsMadeOfIt) {
  const Model model = dense();
  EXPECT_EQ(to_string(model.with_shapes({{"x:0", {7, 3}}}).outputs()[0]), "f32[7,5]");
  Model copy = model;
  std::move(copy).compile();
  Request request = model.compile().create_request();
  EXPECT_TRUE(close(run(request, {floats({1, 3}, {1, 2, 3})}), filled(ElementType::f32, {1, 5}, -6)));
}

TEST(Model, IsReadFromMemory) {
  const std::string path = scratch_path("dense.ONNX");
  dense().save(path);
  std::string bytes(MappedFile::open(path).bytes());
  unlink(path.c_str());
  const Model model = Model::read(std::as_bytes(std::span(bytes)), "memory", {.inputs = {{"x", Ints{1, 3}}}});
  bytes.assign(bytes.size(), 0);
  EXPECT_EQ(model.format(), "ONNX");
  Request request = model.compile().create_request();
  EXPECT_TRUE(close(run(request, {floats({1, 3}, {1, 2, 3})}), filled(ElementType::f32, {1, 5}, -6)));
}

TEST(Model, RefusesWrongOptions) {
  EXPECT_TRUE(refuses([] { dense().compile("TPU"); }, kInvalid, "the devices are 'CPU', "));
  EXPECT_TRUE(refuses([] { dense().compile("CPU", {.threads = -1}); }, kInvalid, "but is -1"));
  EXPECT_TRUE(refuses([] { dense().save("model.pb"); }, kInvalid, "model.pb: expected a name that ends in .onnx"));
  EXPECT_TRUE(refuses([] { dense().with_shapes({{"z", {1}}}); }, kInvalid, "sample.onnx: there is no input 'z'"));
  EXPECT_TRUE(refuses([] { dense().with_shapes({{"x", {-2, 3}}}); }, kInvalid, "cannot have the shape [-2,3]"));
}

}  // namespace
}  // namespace brink::testing
