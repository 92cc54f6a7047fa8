#include "ops/random/random.h"

#include <numbers>

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/ir/element_types.h"
#include "formats/ir/write/network_writer.h"

namespace brink::formats::ir {
namespace {

/// The layer gets the source node's name, which chooses the numbers that brink draws for it.
Wire add_drawing_layer(NodeWriter& n, std::string_view type, int opset, Wires inputs, Attributes data) {
  const ops::RandomSource& source = *ops::random_source(n.node.op);
  const auto [global_seed, op_seed] = source.seed.value_or(std::array<std::uint64_t, 2>{});
  data.add({"global_seed", std::to_string(global_seed)});
  data.add({"op_seed", std::to_string(op_seed)});
  const Wire y = n.w.add(type, opset, std::move(inputs), std::move(data), n.output().element);
  n.w.layer(y).name = source.name;
  return y;
}

/// OpenVINO merges layers with the same inputs and attributes, even if they draw without a seed.
bool could_be_merged(const Node& a, const Node& b) {
  const ops::RandomSource* first = ops::random_source(a.op);
  const ops::RandomSource* second = ops::random_source(b.op);
  return &a != &b && first != nullptr && second != nullptr && !first->seed && !second->seed &&
         a.op.name() == b.op.name();
}

/// Where there are several such draws, each is made in rows of a length of its own, and then cut to its shape.
Wire uniform_numbers(NodeWriter& n, ElementType type, Wire sizes) {
  NetworkWriter& w = n.w;
  const auto draw = [&](Wire shape) {
    const Wires inputs{shape, w.constant(filled(type, {}, 0)), w.constant(filled(type, {}, 1))};
    return add_drawing_layer(n, "RandomUniform", 8, inputs, {{"output_type", type_text(type)}});
  };
  int64_t others = 0;
  int64_t row = 0;
  for (const Node& other : w.graph().nodes()) {
    others += could_be_merged(n.node, other) ? 1 : 0;
    if (&other == &n.node) row = others + 1;
  }
  if (others == 0) return draw(sizes);
  const Wire all_sizes = w.concat({sizes, w.integers({1})}, 0);
  const Wire count = w.add("ReduceProd", 1, {all_sizes, w.integers({0})}, {{"keep_dims", true}});
  const Wire rows = w.combine("Add", w.combine("Divide", count, w.integers({row})), w.integers({1}));
  const Wire numbers = w.reshape(draw(w.concat({rows, w.integers({row})}, 0)), {-1});
  const Wire wanted = w.sliced_by(numbers, w.integers({0}), count, {0});
  return w.add("Reshape", 1, {wanted, sizes}, {{"special_zero", false}});
}

Wires write_random_fill(NodeWriter& n, const ops::RandomFill& op) {
  NetworkWriter& w = n.w;
  const bool is_normal = op.distribution == ops::RandomFill::Distribution::normal;
  const auto number = [&](double value) { return w.constant(filled(op.type, {}, value)); };
  const Wire drawn =
      uniform_numbers(n, op.type, is_normal ? w.concat({n.integers(0), w.integers({2})}, 0) : n.integers(0));
  if (!is_normal) return {drawn};
  const Wire logarithm = w.add("Log", 1, {w.combine("Subtract", number(1), w.gather(drawn, w.integer(0), -1))});
  const Wire angle = w.combine("Multiply", w.gather(drawn, w.integer(1), -1), number(2 * std::numbers::pi));
  const Wire radius = w.add("Sqrt", 1, {w.combine("Multiply", logarithm, number(-2))});
  return {w.combine("Multiply", radius, w.add("Cos", 1, {angle}))};
}

Wires write_multinomial(NodeWriter& n, const ops::Multinomial& op) {
  for (const Node& other : n.w.graph().nodes()) {
    if (could_be_merged(n.node, other) && other.inputs[0] == n.node.inputs[0]) {
      throw Unsupported("OpenVINO would merge it with {}, which draws from the same logits", describe(other));
    }
  }
  // Given logits, OpenVINO takes their exponentials as they are, which may overflow.
  const Wire probabilities = n.w.add("SoftMax", 1, {n[0]}, {{"axis", 1}});
  return {add_drawing_layer(n, "Multinomial", 13, {probabilities, n.integers(1)},
                            {{"convert_type", type_text(op.type)}, {"with_replacement", true}, {"log_probs", false}})};
}

}  // namespace

Wires write_random(NodeWriter& n) { return write_with(n, write_random_fill, write_multinomial); }

}  // namespace brink::formats::ir
