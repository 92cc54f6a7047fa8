#include "devices/vpu/rounding.h"

#include "base/numbers.h"
#include "compile/graph_steps.h"
#include "graph/builder.h"
#include "ops/elementwise/cast.h"
#include "ops/quantized/quantize_linear.h"
#include "ops/vision/resize.h"

namespace brink::vpu {
namespace {

/// The operator of a made-up last origin, whose name is the index of a step. It comes back in the CPU's steps.
constexpr std::string_view kStepTag = "(step)";
constexpr const char* kKernel = "emulated_f16";

/// By value index: whether it only passes between nodes that one source node was lowered to, as a product does on the
/// way to its bias. A device keeps such a value in its accumulators.
std::vector<bool> inner_values(const Graph& graph) {
  std::vector<bool> is_inner(graph.value_count());
  for (const Node& node : graph.nodes()) {
    for (const ValueId input : node.inputs) {
      if (input && is_inner[input.index] && graph.producer(input)->origins != node.origins)
        is_inner[input.index] = false;
    }
    for (const ValueId output : node.outputs) {
      is_inner[output.index] = !node.origins.empty() && graph.value(output).names.empty();
    }
  }
  for (const Port& port : graph.outputs()) is_inner[port.value.index] = false;
  return is_inner;
}

class Rounder {
 public:
  explicit Rounder(const Graph& source)
      : source_(&source), builder_(result_.graph), is_inner_(inner_values(source)), wide_(source.value_count()) {}

  Rounded run() {
    for (const Port& port : source_->inputs()) {
      begin(move_step(kTransferOp, *source_, port.value, "to_device"), port.value);
      const ValueId input = result_.graph.add_input(port.name, source_->fact(port.value).type);
      store(port.value, is_float(source_->element(port.value)) ? input : copy(input, source_->element(port.value)));
    }
    for (const Node& node : source_->nodes()) add(node);
    for (const Port& port : source_->outputs()) {
      begin(move_step(kTransferOp, *source_, port.value, "from_device"), port.value);
      result_.graph.add_output(port.name, copy(operand(port.value, true), source_->element(port.value)));
    }
    return std::move(result_);
  }

 private:
  void begin(StepInfo step, ValueId operand) {
    step.precision = is_float(source_->element(operand)) ? ElementType::f16 : source_->element(operand);
    if (step.result && is_float(step.result->element)) step.result->element = ElementType::f16;
    Origins origins = step.origins;
    origins.push_back({format("{}", result_.steps.size()), std::string(kStepTag)});
    builder_.set_origins(std::move(origins));
    result_.steps.push_back(std::move(step));
  }

  ValueId copy(ValueId value, ElementType type) { return builder_.emit(ops::Cast{type}, {value}); }

  void add(const Node& node) {
    begin(step_of(*source_, node, kKernel),
          is_float(source_->element(node.inputs[0])) ? node.inputs[0] : node.outputs[0]);
    ValueIds inputs;
    for (size_t i = 0; i < node.inputs.size(); ++i)
      inputs.push_back(operand(node.inputs[i], is_data(*source_, node, i)));
    const auto* cast = node.op.as<ops::Cast>();
    const ValueIds outputs =
        builder_.emit_all(cast != nullptr && is_float(cast->to) ? ops::Cast{ElementType::f32} : node.op, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) store(node.outputs[i], outputs[i]);
  }

  void store(ValueId source, ValueId computed) {
    const bool is_rounded = is_float(source_->element(source)) && !is_inner_[source.index];
    const ValueId stored = is_rounded ? copy(computed, ElementType::f16) : computed;
    for (const SourceName& name : source_->value(source).names) result_.graph.add_name(stored, name);
    wide_[source.index] = is_rounded ? copy(stored, ElementType::f32) : stored;
  }

  ValueId operand(ValueId value, bool is_rounded) {
    if (!value) return value;
    const Tensor* constant = source_->constant(value);
    if (constant == nullptr) return wide_[value.index];
    if (!is_rounded || !is_float(constant->type())) return builder_.constant(*constant);
    return builder_.constant(converted(converted(*constant, ElementType::f16), ElementType::f32));
  }

  const Graph* source_;
  Rounded result_;
  Builder builder_;
  // By the source's value index.
  std::vector<bool> is_inner_;
  ValueIds wide_;
};

}  // namespace

Rounded rounded(const Graph& graph) { return Rounder(graph).run(); }

std::optional<size_t> tagged_step(const Origins& origins) {
  for (const Origin& origin : origins) {
    if (origin.op == kStepTag) return parse_integer(origin.name);
  }
  return std::nullopt;
}

bool is_data(const Graph& graph, const Node& node, size_t input) {
  return node.inputs[input] && is_float(graph.element(node.inputs[input])) &&
         (input == 0 || !(node.op.is<ops::Resize>() || node.op.is<ops::DequantizeLinear>()));
}

}  // namespace brink::vpu
