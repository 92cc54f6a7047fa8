#include "base/errors.h"
#include "base/numbers.h"
#include "formats/tensorflow/read/node_reader.h"
#include "graph/operators/opaque.h"

// Many frozen graphs still hold dropout, with its keep probability at 1. Its mask, floor(1 + uniform) or uniform >= 0,
// is then all ones whatever the random numbers are, and nothing reads them any more.
namespace brink::formats::tensorflow {
namespace {

using namespace ops;
using tf_ops::Call;

constexpr std::string_view kRandomUniform = "RandomUniform";

std::optional<double> single_number(const Builder& b, ValueId x) {
  const Tensor* tensor = b.constant_value(x);
  return tensor != nullptr && tensor->rank() == 0 ? std::optional(real_at(*tensor, 0)) : std::nullopt;
}

/// If x is `offset` plus random numbers from [0, 1), the sizes of those; otherwise none.
ValueId sizes_of_uniform(const Builder& b, ValueId x, double offset) {
  constexpr int kMostSteps = 3;  // Times (max - min), plus min, plus the keep probability.
  for (int step = 0; step <= kMostSteps; ++step) {
    const Node* node = b.graph().producer(x);
    if (node == nullptr) break;
    if (node->op.name() == kRandomUniform) return offset == 0 && !node->inputs.empty() ? node->inputs[0] : ValueId{};
    const auto* op = node->op.as<Binary>();
    if (op == nullptr) break;
    const size_t side = single_number(b, node->inputs[0]) ? 0 : 1;
    const std::optional<double> number = single_number(b, node->inputs[side]);
    const bool adds = number && op->function == Binary::Function::add;
    if (!adds && (number != 1 || op->function != Binary::Function::mul)) break;
    offset -= adds ? *number : 0;
    x = node->inputs[1 - side];
  }
  return {};
}

ValueIds random_uniform(Call& n) {
  const Hint reason(
      "brink has no random numbers; if this is dropout, freeze its keep probability or the training flag, as in {} or "
      "{}",
      Remedy{Remedy::freeze, {"keep_prob", "1"}}, Remedy{Remedy::freeze, {"is_training", "0"}});
  const Opaque op{
      .type = std::string(kRandomUniform),
      .reason = reason.text,
      .outputs = {{n.output_type("dtype", ElementType::f32), n.b.shape(fill(n.b, scalar_like(n.b, n[0], 0), n[0]))}},
      .remedies = reason.remedies};
  return n.b.emit_all(op, {n[0]});
}

ValueIds floor_or_mask(Call& n) {
  const ValueId sizes = sizes_of_uniform(n.b, n[0], 1);
  return {sizes ? fill(n.b, scalar_like(n.b, n[0], 1), sizes) : unary(n.b, Unary::Function::floor, n[0])};
}

ValueIds comparison_or_mask(Call& n) {
  const ValueId sizes = single_number(n.b, n[1]) == 0 ? sizes_of_uniform(n.b, n[0], 0) : ValueId{};
  if (sizes) return {fill(n.b, scalar(n.b, ElementType::boolean, 1), sizes)};
  return {binary(n.b, Binary::Function::greater_or_equal, n[0], n[1])};
}

constexpr tf_ops::Entry kDropoutOps[] = {
    {kRandomUniform, random_uniform},
    {"Floor", floor_or_mask},
    {"GreaterEqual", comparison_or_mask},
};

}  // namespace

tf_ops::Table dropout_ops() { return kDropoutOps; }

}  // namespace brink::formats::tensorflow
