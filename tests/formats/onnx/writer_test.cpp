// What the writer does with graphs that no ONNX file gives. The Python tests run its files in ONNX Runtime.
#include "formats/onnx/writer.h"

#include <unistd.h>

#include "base/numbers.h"
#include "base/text.h"
#include "formats/onnx/reader.h"
#include "graph/evaluate.h"
#include "graph/operators/build.h"
#include "ops/indexing/gather.h"
#include "ops/layers/conv.h"
#include "ops/layers/normalization.h"
#include "ops/layers/pool.h"
#include "ops/movement/depth_to_space.h"
#include "ops/movement/pad.h"
#include "support/tensors.h"

namespace brink::formats::onnx {
namespace {

using namespace ops;

class OnnxWriter : public ::testing::Test {
 protected:
  ~OnnxWriter() override {
    std::remove(path.c_str());
    std::remove((path + ".data").c_str());
  }

  void expect_same_result(std::uint64_t largest_file_bytes, size_t files) {
    EXPECT_EQ(write(graph, path, {.largest_file_bytes = largest_file_bytes}).files.size(), files);
    const std::vector inputs{random.floats({2, 3, 6, 8})};
    const std::vector<Tensor> expected = evaluate(graph, inputs);
    const std::vector<Tensor> actual = evaluate(read(MappedFile::open(path)), inputs);
    for (size_t i = 0; i < expected.size(); ++i)
      EXPECT_TRUE(testing::close(actual.at(i), expected[i])) << graph.outputs()[i].name;
  }

  const std::string path = format("{}brink-writer-{}.onnx", ::testing::TempDir(), getpid());
  testing::Random random{1};
  Graph graph;
  Builder b{graph};
  const ValueId x = graph.add_input("x", {.shape = {2, 3, Dim::symbol("H"), 8}});
};

TEST_F(OnnxWriter, RewritesWhatOnnxHasNoOperatorFor) {
  Window same = Window::of({3, 3});
  same.strides = same.dilations = {2, 2};
  same.padding = Window::Padding::same_lower;
  Window extended = Window::of({2, 2});
  extended.pads_before = {-1, 0};
  extended.pads_after = {1, -2};
  const ValueId rows = b.constant(Tensor::of<std::int16_t>({2, 1, 2}, {7, 0, 3, -1}));
  graph.add_output("symmetric", b.emit(Pad{Pad::Mode::symmetric}, {x, integers(b, {0, 0, 2, 1, 0, 0, 3, 0})}));
  graph.add_output("batched", b.emit(Gather{3, 1}, {x, rows}));
  graph.add_output("depth", b.emit(SpaceToDepth{2, BlockOrder::depth_first}, {x}));
  graph.add_output("norm", b.emit(LayerNorm{}, {x}));
  graph.add_output("mod", binary(b, Binary::Function::mod, x, scalar_like(b, x, -0.3)));
  graph.add_output("swish", unary(b, Unary::Function::swish, x, 1.7F));
  graph.add_output("conv", b.emit(Conv{same}, {x, b.constant(random.floats({2, 3, 3, 3}))}));
  graph.add_output("pool", b.emit(MaxPool{same}, {x}));
  graph.add_output("extended", b.emit(ConvTranspose{extended},
                                      {x, b.constant(random.floats({3, 2, 2, 2})), b.constant(random.floats({2}))}));
  expect_same_result(kLargestFileBytes, 1);
}

TEST_F(OnnxWriter, PutsWeightsPastTheLimitInASecondFile) {
  graph.add_output("y",
                   mul(b, add(b, x, b.constant(random.floats({2, 3, 6, 8}))), b.constant(random.floats({2, 3, 6, 8}))));
  expect_same_result(2000, 2);
}

TEST_F(OnnxWriter, StampsTheSecondFileSoThatOneOfAnotherConversionIsRefused) {
  const auto write_with = [&](float weight) {
    Graph scaled;
    Builder s(scaled);
    const ValueId input = scaled.add_input("x", {.shape = {300}});
    scaled.add_output("y", mul(s, input, s.constant(filled(ElementType::f32, {300}, weight))));
    write(scaled, path, {.largest_file_bytes = 1000});
  };
  write_with(2);
  const MappedFile earlier = MappedFile::open(path);
  EXPECT_NO_THROW(read(earlier));
  EXPECT_TRUE(MappedFile::open(path + ".data").bytes().starts_with("brink-weights-1:"));
  write_with(3);
  EXPECT_TRUE(testing::refuses([&] { read(earlier); }, Error::Kind::invalid_model, "not the weights file"));
}

}  // namespace
}  // namespace brink::formats::onnx
