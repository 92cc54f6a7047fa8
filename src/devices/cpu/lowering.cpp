#include "devices/cpu/lowering.h"

#include "ops/movement/concat.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/movement/transpose.h"
#include "plan/step.h"

namespace brink::cpu {
namespace {

bool has_packing(const View& view, const Order& order, Packing packing) {
  if (packing == Packing::dense) return view.is_dense(order);
  return packing == Packing::any || order.empty() || view.has_unit_stride(order.back());
}

}  // namespace

Lowering::Lowering(const Graph& graph, Machine& machine)
    : Assembler(machine),
      graph_(&graph),
      uses_(count_uses(graph)),
      views_(graph.value_count()),
      reserved_(graph.value_count()),
      destinations_(graph.value_count()),
      relabelled_by_(graph.value_count()) {
  const auto external_view = [&](ValueId value) {
    return View::dense(external(), graph.element(value), shape(value), row_major(graph.shape(value).rank()));
  };
  for (const Port& port : graph.inputs()) views_[port.value.index] = external_view(port.value);
  for (const Port& port : graph.outputs()) sinks_.emplace_back(port.value, external_view(port.value));

  for (const State& state : graph.states()) {
    StateLayout& layout = states_.emplace_back(StateLayout{state.initial, external_view(state.read)});
    views_[state.read.index] = layout.value;
    if (const auto history = as_history(states_.size() - 1)) {
      histories_.emplace(graph.producer(state.write)->inputs[0], *history);
    } else if (state.write != state.read) {
      layout.next_buffer = sinks_.emplace_back(state.write, external_view(state.write)).second.address.buffer;
    }
  }
  for (const auto& [value, place] : sinks_) {
    if (!reserved_[value.index] && !histories_.contains(value)) reserved_[value.index] = place;
  }
  find_destinations();
}

/// Matches next = Slice(Concat(state, new frames...)), where the slice is the end of the window.
std::optional<Lowering::History> Lowering::as_history(size_t index) const {
  const State& state = graph_->states()[index];
  const Node* slice = graph_->producer(state.write);
  if (slice == nullptr || !slice->op.is<ops::Slice>() || state.initial.size() == 0) return std::nullopt;
  const Node* concat = graph_->producer(slice->inputs[0]);
  if (concat == nullptr || !concat->op.is<ops::Concat>() || concat->inputs[0] != state.read ||
      uses_[state.read.index] != 1) {
    return std::nullopt;
  }
  const auto ranges = ops::Slice::ranges(graph_->facts(slice->inputs));
  const Ints window = shape(concat->outputs[0]);
  for (size_t axis = 0; ranges && axis < window.size(); ++axis) {
    const auto& range = (*ranges)[axis];
    if (range.step != 1 || range.start + range.count != window[axis]) return std::nullopt;
  }
  return ranges ? std::optional(History{index, concat->op.as<ops::Concat>()->axis.in(window.size())}) : std::nullopt;
}

void Lowering::find_destinations() {
  for (auto node = graph_->nodes().rbegin(); node != graph_->nodes().rend(); ++node) {
    if (node->outputs.empty()) continue;
    const auto output = node->outputs[0].index;
    if (node->op.is<ops::Concat>()) {
      for (const ValueId input : node->inputs) destinations_[input.index] = &*node;
    } else if ((node->op.is<ops::Transpose>() || ops::only_reshapes(node->op)) &&
               (reserved_[output] || destinations_[output] != nullptr)) {
      destinations_[node->inputs[0].index] = &*node;
    }
  }
}

View Lowering::reserve_history(ValueId window, History history, const Order& order) {
  StateLayout& state = states_[history.state];
  View place = View::dense(state.value.address, state.value.type, shape(window), with_outermost(order, history.axis));
  state.value = place.sliced(history.axis, 0, state.value.shape[history.axis]);
  state.appended_bytes = (place.size() - state.value.size()) * static_cast<int64_t>(size_of(place.type));
  views_[graph_->states()[history.state].read.index] = state.value;
  return place;
}

/// The place that is set aside for a value, if any. A Concat takes the order of the first part that is computed.
const std::optional<View>& Lowering::reserve(ValueId value, const Order& order, int depth) {
  constexpr int kDeepest = 256;
  std::optional<View>& place = reserved_[value.index];
  if (place) return place;
  if (const auto history = histories_.find(value); history != histories_.end())
    return place = reserve_history(value, history->second, order);
  const Node* node = destinations_[value.index];
  if (node == nullptr || depth > kDeepest) return place;

  const ValueId whole = node->outputs[0];
  const Ints sizes = shape(value);
  if (const auto* concat = node->op.as<ops::Concat>()) {
    if (!reserve(whole, order, depth + 1))
      reserved_[whole.index] = temporary(graph_->element(whole), shape(whole), order);
    const size_t axis = concat->axis.in(sizes.size());
    int64_t start = 0;
    for (size_t i = 0; node->inputs[i] != value; ++i) start += graph_->shape(node->inputs[i])[axis].value();
    place = reserved_[whole.index]->sliced(axis, start, sizes[axis]);
  } else if (const auto* transpose = node->op.as<ops::Transpose>()) {
    const Ints inverse = inverse_permutation(transpose->permutation);
    if (const auto& outer = reserve(whole, permuted(inverse, order), depth + 1)) place = outer->transposed(inverse);
  } else if (const auto reshaped = View::dense({}, {}, sizes, order).reshaped(shape(whole))) {
    if (const auto& outer = reserve(whole, reshaped->order(), depth + 1)) place = outer->reshaped(sizes);
  }
  return place;
}

View Lowering::view(ValueId value) {
  if (!value) return {};
  std::optional<View>& known = views_[value.index];
  if (!known) {
    const Tensor* tensor = graph_->constant(value);
    if (tensor == nullptr) throw InternalError("{} is read before it is computed", describe(*graph_, value));
    known = constant(*tensor);
  }
  return *known;
}

View Lowering::view(ValueId value, const Order& order, Packing packing) {
  if (!value) return {};
  const View source = view(value);
  // Later readers probably want the same layout.
  View result = packed(source, order, packing, value);
  if (result.address != source.address && !is_constant(source)) {
    views_[value.index] = result;
    relabelled_by_[value.index].clear();
  }
  return result;
}

StepInfo Lowering::reorder_step(const View& source, ValueId value) const {
  if (!value) {
    return {.op = std::string(kReorderOp), .precision = source.type, .result = TensorType{source.type, source.shape}};
  }
  StepInfo step = move_step(kReorderOp, *graph_, value, "");
  step.origins = relabelled_by_[value.index];
  return step;
}

View Lowering::packed(const View& source, const Order& order, Packing packing, ValueId value) {
  if (has_packing(source, order, packing) || source.size() == 0) return source;
  if (!is_constant(source)) {
    View copy = temporary(source.type, source.shape, order);
    reorder(source, copy, reorder_step(source, value));
    return copy;
  }
  View copy = View::dense({}, source.type, source.shape, order);
  copy.address =
      prepared(format("reorder {}", order), {source}, source.type, source.size(), [&](auto sources, std::byte* target) {
        StridedCopy(source, copy).run(sources[0], target);
      }).address;
  return copy;
}

View Lowering::output(ValueId value, const Order& order, Packing packing) {
  const std::optional<View>& place = reserve(value, order);
  views_[value.index] =
      place && has_packing(*place, order, packing) ? *place : temporary(graph_->element(value), shape(value), order);
  return *views_[value.index];
}

void Lowering::relabel(const Node& node, size_t output, View view) {
  constexpr size_t kMostOrigins = 16;
  const auto index = node.outputs[output].index;
  views_[index] = std::move(view);
  const Origins& earlier = relabelled_by_[node.inputs[0].index];
  relabelled_by_[index] = earlier.size() < kMostOrigins ? earlier : Origins();
  relabelled_by_[index].insert(relabelled_by_[index].end(), node.origins.begin(), node.origins.end());
}

LineSums Lowering::keep_line_sums(ValueId picture) {
  const Ints sizes = shape(picture);
  return line_sums_[picture] = {isa(), view(picture),
                                temporary(ElementType::f32, {sizes[0], sizes[2], sizes[1]}, row_major(3))};
}

const LineSums* Lowering::line_sums(ValueId picture) const {
  const auto found = line_sums_.find(picture);
  return found != line_sums_.end() ? &found->second : nullptr;
}

void Lowering::probe_outputs(const Node& node) {
  for (const ValueId value : node.outputs) {
    const std::optional<View>& place = views_[value.index];
    if (graph_->value(value).names.empty() || uses_[value.index] == 0 || !place || is_constant(*place)) continue;
    bool is_writable = place->address.buffer >= std::ssize(graph_->inputs());
    for (size_t axis = 0; axis < place->rank(); ++axis) {
      if (place->strides[axis] <= 0 && place->shape[axis] > 1) is_writable = false;
    }
    Action sum_again;
    if (const LineSums* kept = line_sums(value))
      sum_again = [sums = *kept](const Frame& frame) { sums.compute(frame, sums.lines()); };
    add_probe(probe_of(*graph_, value, {}), *place, is_writable, std::move(sum_again));
  }
}

std::unique_ptr<CpuProgram> Lowering::finish() {
  for (const auto& [value, place] : sinks_) reorder(view(value), place, reorder_step(place, value));
  return Assembler::finish(std::move(states_));
}

}  // namespace brink::cpu
