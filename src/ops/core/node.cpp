#include "ops/core/node.h"

#include "base/errors.h"

namespace brink {

std::string describe(const Origin& origin) { return format("node '{}' ({})", origin.name, origin.op); }

std::string describe(const Node& node) {
  return node.origins.empty() ? format("a {} node", node.op.name()) : describe(node.origins.front());
}

std::vector<Tensor> evaluate(const Node& node, std::span<const Tensor> inputs) {
  try {
    return node.op.evaluate(inputs);
  } catch (const Error& error) {
    throw with_context(error, describe(node));
  }
}

}  // namespace brink
