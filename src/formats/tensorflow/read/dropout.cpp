#include "base/numbers.h"
#include "formats/tensorflow/read/node_reader.h"
#include "ops/random/random.h"

// Many frozen graphs still hold dropout, with its keep probability at 1. Its mask, floor(1 + uniform) or uniform >= 0,
// is then all ones whatever the random numbers are, and nothing reads them any more.
namespace brink::formats::tensorflow {
namespace {

using namespace ops;
using tf_ops::Call;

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
    if (const auto* random = node->op.as<RandomFill>()) {
      return offset == 0 && random->distribution == RandomFill::Distribution::uniform ? node->inputs[0] : ValueId{};
    }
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
    {"Floor", floor_or_mask},
    {"GreaterEqual", comparison_or_mask},
};

}  // namespace

tf_ops::Table dropout_ops() { return kDropoutOps; }

}  // namespace brink::formats::tensorflow
