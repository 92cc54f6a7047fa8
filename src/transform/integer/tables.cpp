// A function of single elements of one 8-bit or 16-bit tensor has few possible inputs. So a chain of such operators,
// however long, is evaluated once on every level, and becomes a Lookup.
#include <map>

#include "ops/movement/reshape.h"
#include "ops/quantized/lookup.h"
#include "ops/quantized/quantize_linear.h"
#include "transform/integer/fusion.h"

namespace brink::integer {
namespace {

/// Follows a value back through work on single elements, and runs that work on all the levels of its source.
class Tabulator {
 public:
  Tabulator(const Patch& patch, const MayFuse& may_fuse) : patch_(&patch), may_fuse_(&may_fuse) {}

  std::optional<Table> run(ValueId value) {
    if (!collect(value, 0) || !source_ || patch_->shape(source_) != patch_->shape(value)) return std::nullopt;
    std::map<ValueId, Tensor> results{{source_, ops::all_levels(patch_->element(source_))}};
    Origins work;
    Origins conversions;
    for (const auto& [output, node] : nodes_) {
      std::vector<Tensor> inputs;
      for (const ValueId input : node->inputs) {
        const auto found = results.find(input);
        inputs.push_back(found != results.end() ? found->second : input ? *patch_->constant_value(input) : Tensor());
        if (inputs.back() && inputs.back().size() == 1) inputs.back() = inputs.back().reshaped({});
      }
      results[output] = node->op.evaluate(inputs)[0];
      Origins& origins = node->op.is<ops::DequantizeLinear>() ? conversions : work;
      origins = joined(std::move(origins), node->origins);
    }
    return Table{source_, results.at(value), joined(std::move(work), conversions)};
  }

 private:
  /// Longer than any activation that exporters spell out.
  static constexpr int kDeepest = 12;

  bool collect(ValueId value, int depth) {
    if (const Tensor* constant = patch_->constant_value(value)) return constant->size() == 1;
    if (nodes_.contains(value)) return true;
    const Node* node = patch_->graph().producer(value);
    const size_t operands = node != nullptr && depth < kDeepest ? operand_count(*node) : 0;
    if (operands == 0) {
      if (!source_ && is_short_integer(patch_->element(value))) source_ = value;
      return value == source_;
    }
    for (size_t i = 0; i < operands; ++i) {
      if (!collect(node->inputs[i], depth + 1)) return false;
    }
    nodes_[value] = node;
    return true;
  }

  /// How many of the first inputs the node maps element by element; the rest are constant. 0 to stop at its result.
  size_t operand_count(const Node& node) const {
    const Graph& graph = patch_->graph();
    const ValueId result = node.outputs[0];
    if (node.op.is<ops::DequantizeLinear>()) return activation_from(graph, result) ? 1 : 0;
    if (!(*may_fuse_)(graph, node)) return 0;
    if (graph.element(result) == ElementType::f32) {
      return node.op.quantization_role().is_elementwise ? node.inputs.size() : 0;
    }
    // Integers that others read are computed anyway, and are the nearest source.
    if (patch_->uses(result) != 1) return 0;
    if (node.op.is<ops::Lookup>()) return graph.constant(node.inputs[1]) != nullptr ? 1 : 0;
    const auto* wrapper = node.op.as<ops::Quantized>();
    return wrapper != nullptr && wrapper->op.is<ops::Identity>() && wrapper->input(0) != nullptr ? 1 : 0;
  }

  const Patch* patch_;
  const MayFuse* may_fuse_;
  ValueId source_;
  /// By result, which is an order in which they can run.
  std::map<ValueId, const Node*> nodes_;
};

}  // namespace

std::optional<Table> tabulate(const Patch& patch, ValueId value, const MayFuse& may_fuse) {
  return Tabulator(patch, may_fuse).run(value);
}

}  // namespace brink::integer
