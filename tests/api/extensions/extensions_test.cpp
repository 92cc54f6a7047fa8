#include "api/models.h"

namespace brink::testing {
namespace {

/// y = Repeat(x), as IR, with the attributes times="2" and gain="0.5".
Model read_repeat(const Extensions& extensions) {
  constexpr std::string_view kText = R"(<net version="11"><layers>
    <layer id="0" name="x" type="Parameter" version="opset1"><data shape="?" element_type="f32"/>
      <output><port id="0" precision="FP32" names="x"/></output></layer>
    <layer id="1" name="node" type="Repeat" version="mine"><data times="2" gain="0.5" axes="0,1" mode="edge"/>
      <input><port id="0"/></input><output><port id="1" precision="FP32" names="y"/></output></layer>
    <layer id="2" name="result" type="Result" version="opset1"><input><port id="0"/></input></layer>
    </layers><edges><edge from-layer="0" from-port="0" to-layer="1" to-port="0"/>
    <edge from-layer="1" from-port="1" to-layer="2" to-port="0"/></edges></net>)";
  return Model::read(std::as_bytes(std::span(kText)), "repeat.xml", {.extensions = extensions});
}

Tensor run_repeat(const Extensions& extensions, const char* device) {
  Request request = read_repeat(extensions).compile(device, {.threads = 1}).create_request();
  return run(request, {Tensor::of<float>({2}, {1, 3})});
}

std::string failure_of(const CustomOperator& op) {
  try {
    run_repeat(Extensions().add(op), "CPU");
  } catch (const Error& error) {
    return error.what();
  }
  return "nothing failed";
}

std::vector<float> floats_in(const Tensor& tensor) {
  return {tensor.values<float>().begin(), tensor.values<float>().end()};
}

TEST(Extensions, TheManualsOperatorRunsOnEachDevice) {
  brink::CustomOperator repeat{.type = "Repeat"};
  repeat.infer = [](const brink::CustomNode& node, const auto& inputs, const auto& /*declared*/) {
    const auto times = std::get<std::int64_t>(node.attributes.at("times"));
    return std::vector{brink::TensorSpec{brink::ElementType::f32, std::vector{inputs[0]->shape->at(0) * times}}};
  };
  repeat.compute = [](const brink::CustomNode& node, std::span<const brink::Tensor> inputs) {
    const auto x = inputs[0].values<float>();
    std::vector<float> y(x.size() * std::get<std::int64_t>(node.attributes.at("times")));
    for (std::size_t i = 0; i < y.size(); ++i) y[i] = x[i % x.size()];
    return std::vector{brink::Tensor::of({std::ssize(y)}, y)};
  };
  brink::ReadOptions options;
  options.extensions.add(repeat);
  EXPECT_EQ(to_string(read_repeat(options.extensions).outputs()[0]), "f32[?]");
  for (const char* device : {"CPU", "REFERENCE"}) {
    EXPECT_EQ(floats_in(run_repeat(options.extensions, device)), (std::vector<float>{1, 3, 1, 3}));
  }
}

TEST(Extensions, GiveTheNodeInItsFilesWords) {
  CustomNode seen;
  const auto pass_on = [&](const CustomNode& node, std::span<const Tensor> inputs) {
    seen = node;
    return std::vector{inputs[0]};
  };
  EXPECT_EQ(floats_in(run_repeat(Extensions().add({.type = "REPEAT", .compute = pass_on}), "CPU")),
            (std::vector<float>{1, 3}));
  EXPECT_EQ(seen.name + " " + seen.type + " " + seen.domain, "node Repeat mine");
  EXPECT_EQ(std::get<double>(seen.attributes.at("gain")), 0.5);
  EXPECT_EQ(std::get<std::vector<int64_t>>(seen.attributes.at("axes")), (Ints{0, 1}));
  EXPECT_EQ(std::get<std::string>(seen.attributes.at("mode")), "edge");
}

TEST(Extensions, CopiesAreIndependent) {
  const auto pass_on = [](const CustomNode&, std::span<const Tensor> inputs) { return std::vector{inputs[0]}; };
  Extensions first;
  first.add({.type = "Other", .compute = pass_on});
  Extensions second = first;
  second.add({.type = "Repeat", .compute = pass_on});
  EXPECT_EQ(read_repeat(first).unsupported().size(), 1);
  EXPECT_TRUE(read_repeat(second).unsupported().empty());
}

TEST(Extensions, AWrongResultOrAnExceptionNamesTheNode) {
  using Tensors = std::vector<Tensor>;
  const auto with = [](const std::function<Tensors()>& result) {
    return failure_of({.type = "Repeat", .compute = [=](const CustomNode&, auto) { return result(); }});
  };
  const std::string start = "repeat.xml: node 'node' (Repeat): callback: ";
  EXPECT_EQ(with([]() -> Tensors { throw std::runtime_error("no"); }), start + "no");
  EXPECT_EQ(with([] { return Tensors{Tensor(ElementType::f32, {3})}; }),
            start + "it gives f32[3] as its output 0, which was inferred to be f32[2]");
  EXPECT_TRUE(with([] { return Tensors(); }).starts_with(start + "it must give 1"));
  EXPECT_EQ(failure_of({.type = "Repeat"}), "a custom operator needs a type and a compute function");
}

}  // namespace
}  // namespace brink::testing
