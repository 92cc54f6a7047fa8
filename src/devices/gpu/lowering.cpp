#include "devices/gpu/lowering.h"

#include <cmath>

#include "base/half.h"
#include "base/numbers.h"
#include "compile/graph_steps.h"
#include "ops/movement/concat.h"

namespace brink::gpu {
namespace {

bool is_packed(const View& view, const Order& order, Packing packing) {
  if (packing == Packing::any || view.size() <= 1) return true;
  return packing == Packing::dense ? view.is_dense(order) : view.has_unit_stride(order.back());
}

/// Numbers beyond f16 become its largest: a mask of -1e9 then still works, where an infinity would give NaN.
Tensor narrowed(const Tensor& tensor, Machine& machine) {
  Tensor result(ElementType::f16, tensor.shape());
  auto* bits = reinterpret_cast<std::uint16_t*>(result.data());
  bool is_cut = false;
  for (const float value : tensor.values<float>()) {
    const bool is_beyond = std::isfinite(value) && std::abs(value) > kLargestF16;
    is_cut = is_cut || is_beyond;
    *bits++ = to_f16(is_beyond ? std::copysign(kLargestF16, value) : value);
  }
  if (is_cut) machine.notify("GPU has limited constants of the model to 65504, the largest f16");
  return result;
}

}  // namespace

Lowering::Lowering(const Graph& graph, Machine& machine)
    : Assembler(machine), graph_(&graph), uses_(count_uses(graph)), places_(graph.value_count()) {
  for (size_t port = 0; port < graph.inputs().size(); ++port) {
    const ValueId value = graph.inputs()[port].value;
    if (uses_[value.index] == 0) continue;
    StepInfo step = move_step(kTransferOp, graph, value, "to_device");
    if (step.tensor.empty()) step.tensor = graph.inputs()[port].name;
    begin_step(std::move(step));
    const View given = temporary(graph.element(value), shape(value), row_major(graph.shape(value).rank()));
    transfer(Transfer::Direction::to_device, port, given);
    arrive(value, given);
  }
  for (const State& state : graph.states()) {
    const View present = lasting(state.initial.type(), state.initial.shape());
    const View& next = next_states_.emplace_back(lasting(present.type, present.shape));
    add_state(state.initial, present.address, next.address);
    arrive(state.read, present);
    if (next.type == stored_type(state.write)) places_[state.write.index].reserved = next;
  }
  for (const Node& node : graph.nodes()) {
    if (!node.op.is<ops::Concat>()) continue;
    for (const ValueId part : node.inputs) {
      if (places_[part.index].concat == nullptr) places_[part.index].concat = &node;
    }
  }
}

void Lowering::arrive(ValueId value, const View& dense) {
  const ElementType type = stored_type(value);
  place(value, dense.type == type ? dense : reordered(dense, row_major(dense.rank()), type, value));
  given_blocks_.insert(view(value).address.buffer);
}

ElementType Lowering::stored_type(ValueId value) const {
  const ElementType type = graph_->element(value);
  return type == ElementType::f32 ? real() : type;
}

View Lowering::view(ValueId value) {
  if (!places_[value.index].view) {
    const Tensor* tensor = graph_->constant(value);
    if (tensor == nullptr) throw InternalError("{} has no place on the GPU yet", describe(*graph_, value));
    place(value, constant(tensor->type() == stored_type(value) ? *tensor : narrowed(*tensor, machine())));
  }
  return *places_[value.index].view;
}

View Lowering::view(ValueId value, const Order& order, Packing packing) {
  const View source = view(value);
  if (is_packed(source, order, packing)) return source;
  const View result = reordered(source, order, source.type, value);
  if (is_temporary(result)) {
    // Whoever reads it next probably wants the same.
    place(value, result);
    places_[value.index].relabelled_by.clear();
  }
  return result;
}

View Lowering::beside(const View& y, ValueId value) {
  View operand = view(value);
  if (host_data(operand) != nullptr) {
    Ints aligned = operand.shape;
    aligned.insert(aligned.begin(), y.rank() - operand.rank(), 1);
    operand = packed(operand.reshaped(aligned).value(), y.order(), Packing::dense);
  }
  return operand.broadcast_to(y.shape);
}

Epilogue Lowering::epilogue_of(const Fused& group, const View& y) {
  Epilogue epilogue{.activation = group.activation};
  for (const ValueId addend : group.addends) epilogue.addends.push_back(beside(y, addend));
  return epilogue;
}

void Lowering::as_reorder(const View& source, ValueId value, const std::function<void()>& copies) {
  StepInfo step{.op = std::string(kReorderOp), .result = TensorType{source.type, source.shape}};
  if (value) {
    step = move_step(kReorderOp, *graph_, value, "");
    step.origins = places_[value.index].relabelled_by;
  }
  step.precision = source.type;
  step.bytes = 2 * static_cast<double>(source.size()) * static_cast<double>(size_of(source.type));
  interrupt(std::move(step), copies);
}

View Lowering::reordered(const View& source, const Order& order, ElementType type, ValueId value) {
  const View result = place_for_copy(*this, source, type, source.shape, order);
  as_reorder(source, value, [&] { copy(*this, source, result); });
  return result;
}

View Lowering::packed(const View& source, const Order& order, Packing packing, ValueId value) {
  return is_packed(source, order, packing) ? source : reordered(source, order, source.type, value);
}

View Lowering::reshaped(const View& source, const Ints& shape) {
  if (const auto same = source.reshaped(shape)) return *same;
  return reordered(source, row_major(source.rank()), source.type).reshaped(shape).value();
}

/// The outermost of nested Concats takes the order of the first part that is computed.
void Lowering::reserve(ValueId value, const Order& order) {
  ValueIds parts;
  for (; !places_[value.index].reserved && places_[value.index].concat != nullptr;
       value = places_[value.index].concat->outputs[0]) {
    parts.push_back(value);
  }
  std::optional<View>& outermost = places_[value.index].reserved;
  if (!outermost) outermost = temporary(stored_type(value), shape(value), order);
  for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
    const Node& concat = *places_[part->index].concat;
    const View& whole = *places_[concat.outputs[0].index].reserved;
    const size_t axis = concat.op.as<ops::Concat>()->axis.in(whole.rank());
    int64_t start = 0;
    for (auto before = concat.inputs.begin(); *before != *part; ++before) start += shape(*before)[axis];
    places_[part->index].reserved = whole.sliced(axis, start, shape(*part)[axis]);
  }
}

View Lowering::output(ValueId value, const Order& order, Packing packing) {
  reserve(value, order);
  const View& reserved = *places_[value.index].reserved;
  place(value, is_packed(reserved, order, packing) ? reserved : temporary(reserved.type, reserved.shape, order));
  return view(value);
}

void Lowering::relabel(const Node& node, size_t output, View view) {
  constexpr size_t kMostOrigins = 16;
  Origins origins = places_[node.inputs[0].index].relabelled_by;
  if (origins.size() >= kMostOrigins) origins.clear();
  origins.insert(origins.end(), node.origins.begin(), node.origins.end());
  places_[node.outputs[output].index].relabelled_by = std::move(origins);
  place(node.outputs[output], std::move(view));
}

void Lowering::probe(const Node& node) {
  for (const ValueId value : node.outputs) {
    const std::optional<View>& stored = places_[value.index].view;
    if (graph_->value(value).names.empty() || uses_[value.index] == 0 || !stored || stored->size() == 0) continue;
    if (host_data(*stored) != nullptr) continue;
    bool repeats = false;
    for (size_t axis = 0; axis < stored->rank(); ++axis)
      repeats |= stored->strides[axis] == 0 && stored->shape[axis] > 1;
    Probe probe = probe_of(*graph_, value, {});
    probe.type = stored->type;
    add_probe(std::move(probe), *stored, !given_blocks_.contains(stored->address.buffer) && !repeats);
  }
}

std::unique_ptr<GpuProgram> Lowering::finish() {
  for (size_t index = 0; index < next_states_.size(); ++index) {
    const ValueId value = graph_->states()[index].write;
    const View next = view(value);
    as_reorder(next, value, [&] { copy(*this, next, next_states_[index]); });
  }
  for (size_t port = 0; port < graph_->outputs().size(); ++port) {
    const auto& [name, value] = graph_->outputs()[port];
    View result = view(value);
    const Order order = row_major(result.rank());
    if (result.type != graph_->element(value) || !is_packed(result, order, Packing::dense)) {
      result = reordered(result, order, graph_->element(value), value);
    }
    StepInfo step = move_step(kTransferOp, *graph_, value, "from_device");
    if (step.tensor.empty()) step.tensor = name;
    begin_step(std::move(step));
    transfer(Transfer::Direction::from_device, port, result);
  }
  return Assembler::finish();
}

}  // namespace brink::gpu
