#include "formats/common/import/import.h"

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/common/encoding/wire.h"
#include "graph/evaluate.h"
#include "graph/operators/build.h"
#include "graph/operators/opaque.h"
#include "support/tensors.h"

namespace brink::formats {
namespace {

using testing::close;
using testing::floats;
using testing::refuses;
using Names = std::vector<std::string>;

/// y = (x + w) * -x, with its nodes out of order and an input that nothing reads.
SourceGraph sample() {
  return {.inputs = {{"x", {.shape = {2}}}, {"spare", {}}},
          .nodes = {{{"product", "Mul"}, {"s", "n"}, {"y"}},
                    {{"sum", "Add"}, {"x", "w"}, {"s"}},
                    {{"", "Neg"}, {"x"}, {"n"}}},
          .outputs = {{"y", "y"}},
          .constants = {"w"}};
}

class SampleTranslator final : public Translator {
 public:
  explicit SampleTranslator(const SourceGraph& source) : source_(source) {}

  ValueIds translate(size_t index, Builder& b, const ValueIds& in) override {
    const std::string& op = source_.nodes[index].origin.op;
    if (op == "Add") return {ops::add(b, in[0], in[1])};
    if (op == "Mul") return {ops::mul(b, in[0], in[1])};
    if (op == "Neg") return {ops::unary(b, ops::Unary::Function::neg, in[0])};
    throw Unsupported(kNoSuchOperator);
  }
  Tensor constant(const std::string&) override { return floats({2}, {10, 20}); }
  std::optional<TensorType> declared_type(const std::string&) const override { return std::nullopt; }

 private:
  const SourceGraph& source_;
};

Graph imported(const SourceGraph& source, const ReadOptions& options = {}) {
  SampleTranslator translator(source);
  return import_graph(source, translator, options);
}

Names names(const std::vector<Port>& ports) {
  Names result;
  for (const Port& port : ports) result.push_back(port.name);
  return result;
}

Tensor run(const Graph& graph, const std::vector<Tensor>& inputs) { return evaluate(graph, inputs)[0]; }

TEST(Import, OrdersNodesAndKeepsEveryInput) {
  const Graph graph = imported(sample());
  EXPECT_EQ(names(graph.inputs()), (Names{"x", "spare"}));
  EXPECT_EQ(graph.info.source_nodes[1].name, "Neg_2");
  EXPECT_TRUE(close(run(graph, {floats({2}, {1, 2}), floats({}, {0})}), floats({2}, {-11, -44})));
}

TEST(Import, ACutTakesTheNameAndTypeOfItsTensor) {
  for (const char* name : {"s", "s:0", "sum:0", "0:product"}) {
    const Graph graph = imported(sample(), {.inputs = {{name}}});
    EXPECT_EQ(names(graph.inputs()), (Names{"s", "x"})) << name;
    EXPECT_EQ(to_string(graph.fact(graph.inputs()[0].value).type), "f32[2]");
    EXPECT_TRUE(close(run(graph, {floats({2}, {3, 4}), floats({2}, {1, 2})}), floats({2}, {-3, -8})));
  }
}

TEST(Import, ACutInFrontOfANodeLeavesOtherReadersAlone) {
  const Graph graph = imported(sample(), {.inputs = {{"sum"}}});
  EXPECT_EQ(names(graph.inputs()), (Names{"sum", "x"}));
  EXPECT_TRUE(close(run(graph, {floats({2}, {3, 4}), floats({2}, {1, 2})}), floats({2}, {-13, -48})));
}

TEST(Import, FreezesAndRetypesInputs) {
  const Graph frozen =
      imported(sample(), {.inputs = {{.name = "x", .frozen = std::vector{1.0, 2.0}}}, .outputs = {"sum", "sum"}});
  EXPECT_EQ(names(frozen.outputs()), Names{"sum"});
  EXPECT_TRUE(close(run(frozen, {}), floats({2}, {11, 22})));
  const Graph retyped = imported(sample(), {.inputs = {{.name = "x", .element = ElementType::u8}}, .outputs = {"n"}});
  EXPECT_TRUE(close(run(retyped, {filled(ElementType::u8, {2}, 200)}), floats({2}, {-200, -200})));
}

TEST(Import, WhatIsCutOffNeedNotBeSupported) {
  SourceGraph source = sample();
  source.nodes[1].origin.op = "Mystery";
  EXPECT_EQ(ops::unsupported_nodes(imported(source)).size(), 1U);
  EXPECT_TRUE(ops::unsupported_nodes(imported(source, {.inputs = {{"s", Shape{2}}}})).empty());
}

TEST(Import, RefusesWrongChoices) {
  const auto refuses_options = [](const ReadOptions& options, const std::string& text) {
    return refuses([&] { imported(sample(), options); }, Error::Kind::invalid_argument, text);
  };
  EXPECT_TRUE(refuses_options({.outputs = {"prodcut"}}, "nearest names are 'product'"));
  EXPECT_TRUE(refuses_options({.inputs = {{"product"}}}, "0:product"));
  EXPECT_TRUE(refuses_options({.inputs = {{"sum:3"}}}, "no output port 3"));
  EXPECT_TRUE(refuses_options({.inputs = {{""}}}, "2 inputs"));
  EXPECT_TRUE(refuses_options({.inputs = {{"x"}, {"x:0"}}}, "twice"));
  EXPECT_TRUE(refuses_options({.inputs = {{"s"}}, .outputs = {"n"}}, "no output depends on 's'"));
  EXPECT_TRUE(refuses_options({.inputs = {{.name = "x", .frozen = std::vector{1.0, 2.0, 3.0}}}}, "3 values"));
}

TEST(Import, RefusesCyclesAndUndefinedTensors) {
  SourceGraph source = sample();
  source.nodes[2].inputs = {"y"};
  EXPECT_TRUE(refuses([&] { imported(source); }, Error::Kind::invalid_model, "its own result"));
  source.nodes[2].inputs = {"lost"};
  EXPECT_TRUE(refuses([&] { imported(source); }, Error::Kind::invalid_model, "reads 'lost'"));
}

TEST(Wire, ReadsRepeatedFieldsPackedOrNot) {
  const std::string_view bytes = "\x08\x07\x0a\x03\x01\xac\x02";
  const auto read = [](std::string_view message) {
    Ints values;
    for (const wire::Field& field : wire::Message(message)) field.append_to(values);
    return values;
  };
  EXPECT_EQ(read(bytes), (Ints{7, 1, 300}));
  EXPECT_TRUE(refuses([&] { read(bytes.substr(0, 6)); }, Error::Kind::invalid_model, "truncated or damaged"));
  EXPECT_EQ(wire::outline(bytes.substr(0, 6), 4).size(), 2U);
}

}  // namespace
}  // namespace brink::formats
