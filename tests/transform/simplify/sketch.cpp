#include "transform/simplify/sketch.h"

#include "base/text.h"
#include "graph/evaluate.h"

namespace brink::testing {

ValueId Sketch::input(Shape shape) {
  return graph_.add_input(format("x{}", graph_.inputs().size()), {ElementType::f32, std::move(shape)});
}

ValueId Sketch::conv(ValueId x, int64_t channels, int64_t kernel, int64_t pad, int64_t groups, int64_t stride) {
  ops::Window window = ops::Window::of(Ints(rank(x) - 2, kernel));
  window.pads_before = window.pads_after = Ints(window.rank(), pad);
  window.strides = Ints(window.rank(), stride);
  Ints sizes = window.kernel;
  sizes.insert(sizes.begin(), {channels, shape(x)[1].value() / groups});
  return emit(ops::Conv{window, groups}, {x, weights(sizes, -0.5F, 0.5F), weights({channels})});
}

ValueId Sketch::conv_channels_last(ValueId x, int64_t channels) {
  return ops::to_channels_last(*this, conv(ops::to_channels_first(*this, x, rank(x)), channels), rank(x));
}

std::string Sketch::simplified(const ValueIds& outputs, const SimplifyOptions& options) {
  Graph original = graph_;
  for (const ValueId output : outputs) original.add_output(format("y{}", original.outputs().size()), output);
  result = simplify(original, options);

  std::vector<Tensor> arguments;
  for (const Port& port : original.inputs()) {
    Ints sizes;
    for (const Dim& dim : original.shape(port.value).dims()) sizes.push_back(dim.known().value_or(6));
    arguments.push_back(random.floats(sizes, -4, 4));
  }
  const std::vector<Tensor> expected = evaluate(original, arguments);
  const std::vector<Tensor> actual = evaluate(result, arguments);
  for (size_t i = 0; i < outputs.size(); ++i) {
    EXPECT_TRUE(close(actual[i], expected[i])) << to_string(original) << "became\n" << to_string(result);
  }

  std::vector<std::string> names;
  for (const Node& node : result.nodes()) names.emplace_back(node.op.name());
  return join(names, " ");
}

}  // namespace brink::testing
