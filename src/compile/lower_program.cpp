#include "compile/lower_program.h"

#include <numeric>
#include <set>

#include "compile/foreign.h"
#include "compile/graph_steps.h"
#include "compile/in_place_states.h"
#include "compile/lower_block.h"
#include "compile/partition.h"
#include "graph/operators/control_flow.h"
#include "graph/operators/custom.h"

namespace brink {
namespace {

/// Where a loop that never runs finds the sizes of a stacked output's parts. One that it cannot find is 0.
std::vector<Stage::Loop::Size> part_shape(const Graph& graph, const Node& loop, const Shape& stacked) {
  const auto source_of = [&](const Dim& dim) -> Stage::Loop::Size {
    for (size_t argument = 0; argument < loop.inputs.size() && !dim.is_known(); ++argument) {
      const Shape shape = loop.inputs[argument] ? graph.shape(loop.inputs[argument]) : Shape();
      for (size_t axis = 0; shape.is_ranked() && axis < shape.rank(); ++axis) {
        if (shape[axis] == dim) return {0, argument, axis};
      }
    }
    return {dim.known().value_or(0)};
  };
  std::vector<Stage::Loop::Size> sizes;
  for (size_t axis = 1; stacked.is_ranked() && axis < stacked.rank(); ++axis) sizes.push_back(source_of(stacked[axis]));
  return sizes;
}

class FunctionLowering {
 public:
  /// `size_inputs` marks the inputs that follow from sizes; it may be empty.
  FunctionLowering(const Graph& graph, const Placement& placement, const std::vector<bool>& size_inputs,
                   WeightTable& weights)
      : graph_(&graph),
        placement_(&placement),
        weights_(&weights),
        flow_(graph, size_inputs, placement.computes_masks()),
        ids_(graph.value_count()) {}

  Function lower() {
    const std::vector<Piece> pieces = partition(*graph_, *placement_, flow_);
    for (const Port& port : graph_->inputs()) function_.inputs.push_back(labelled(id_of(port.value), port.name));
    if (is_one_stateful_block(pieces)) {
      add_whole_graph(pieces.front().target);
    } else {
      add_pieces(pieces);
    }
    return std::move(function_);
  }

 private:
  bool is_one_stateful_block(std::span<const Piece> pieces) const {
    if (pieces.size() != 1 || pieces[0].is_on_host || pieces[0].is_open || graph_->states().empty()) return false;
    const Device& device = *placement_->targets[pieces[0].target].device;
    const auto uses = count_uses(*graph_);
    return std::ranges::all_of(graph_->states(),
                               [&](const State& state) { return may_hold(device, *graph_, state, uses); }) &&
           std::ranges::all_of(graph_->inputs(),
                               [&](const Port& port) { return graph_->shape(port.value).is_static(); });
  }

  ValueId new_id(ValueInfo info) {
    function_.values.push_back(std::move(info));
    return {static_cast<std::int32_t>(function_.values.size() - 1)};
  }

  ValueId id_of(ValueId value) {
    if (!value) return value;
    ValueId& id = ids_[value.index];
    if (!id) id = new_id(value_info(*graph_, value, *weights_));
    return id;
  }

  ValueIds ids_of(const ValueIds& values) {
    ValueIds ids;
    for (const ValueId value : values) ids.push_back(id_of(value));
    return ids;
  }

  ValueId labelled(ValueId id, const std::string& name) {
    function_.values[id.index].label = name;
    return id;
  }

  std::vector<bool> size_inputs_among(std::span<const ValueId> values) const {
    std::vector<bool> flags;
    for (const ValueId value : values) flags.push_back(value && flow_.basis(value) == Basis::sizes);
    return flags;
  }

  /// So the device also holds the states that only hand a value on.
  void add_whole_graph(size_t target) {
    Piece piece{.target = target, .states = std::vector<size_t>(graph_->states().size())};
    std::iota(piece.states.begin(), piece.states.end(), 0);
    Stage stage = device_stage(*graph_, piece);
    stage.arguments = function_.inputs;
    for (const Port& port : graph_->outputs()) {
      stage.results.push_back(labelled(new_id({{graph_->fact(port.value).type}}), port.name));
    }
    function_.outputs = stage.results;
    function_.stages.push_back(std::move(stage));
  }

  void add_pieces(std::span<const Piece> pieces) {
    std::set<size_t> held;
    for (const Piece& piece : pieces) {
      held.insert(piece.states.begin(), piece.states.end());
      const Node& first = *piece.nodes.front();
      Stage stage = piece.is_on_host ? host_stage(first) : device_stage(extract(*graph_, piece), piece);
      stage.arguments = ids_of(piece.is_on_host ? first.inputs : piece.inputs);
      stage.results = ids_of(piece.is_on_host ? first.outputs : piece.outputs);
      function_.stages.push_back(std::move(stage));
    }
    for (const Port& port : graph_->outputs()) function_.outputs.push_back(labelled(id_of(port.value), port.name));
    for (size_t index = 0; index < graph_->states().size(); ++index) {
      const State& state = graph_->states()[index];
      if (!held.contains(index)) function_.states.push_back({index, id_of(state.read), id_of(state.write)});
    }
  }

  Stage device_stage(Graph part, const Piece& piece) const {
    const Target& target = placement_->targets[piece.target];
    std::vector<bool> size_inputs = size_inputs_among(piece.inputs);
    if (target.device->runs_programs()) {
      Block block =
          lower_block(std::move(part), *target.device, std::move(size_inputs), placement_->computes_masks(), *weights_);
      return {Stage::OnDevice{piece.target, std::move(block), piece.states}};
    }
    Origins origins;
    for (const Node& node : part.nodes()) origins.insert(origins.end(), node.origins.begin(), node.origins.end());
    auto foreign = piece.is_open ? open_piece(std::move(part), *placement_, std::move(size_inputs))
                                 : fixed_piece(std::move(part), target, piece.states);
    return {.work = Stage::Foreign{piece.target, std::move(foreign)}, .origins = std::move(origins)};
  }

  Body body_of(const Graph& body, const std::vector<bool>& size_inputs) const {
    return {std::make_shared<Function>(FunctionLowering(body, *placement_, size_inputs, *weights_).lower()),
            source_node_names(body)};
  }

  Stage host_stage(const Node& node) const {
    if (const auto* branch = node.op.as<ops::If>()) {
      const std::vector<bool> size_inputs = size_inputs_among(std::span(node.inputs).subspan(1));
      return {.work = Stage::If{body_of(*branch->then_body, size_inputs), body_of(*branch->else_body, size_inputs)},
              .origins = node.origins};
    }
    if (const auto* loop = node.op.as<ops::Loop>()) {
      // The counter, the condition and the carried values change from one iteration to the next.
      std::vector<bool> size_inputs = size_inputs_among(node.inputs);
      std::fill_n(size_inputs.begin(), std::min(size_inputs.size(), 2 + loop->carried), false);
      Stage::Loop work{body_of(*loop->body, size_inputs), loop->carried};
      for (size_t i = loop->carried; i < node.outputs.size(); ++i) {
        work.part_shapes.push_back(part_shape(*graph_, node, graph_->shape(node.outputs[i])));
      }
      return {.work = std::move(work), .origins = node.origins};
    }
    const auto* custom = node.op.as<ops::Custom>();
    return {.work = Stage::OnHost{node.op, custom != nullptr ? custom->host : nullptr}, .origins = node.origins};
  }

  const Graph* graph_;
  const Placement* placement_;
  WeightTable* weights_;
  SizeFlow flow_;
  /// By the graph's value: its id in the function.
  ValueIds ids_;
  Function function_;
};

}  // namespace

Program lower_program(Graph graph, const Placement& placement) {
  const Graph owned = std::move(graph);  // It goes now, and not when the caller's expression ends.
  Program program;
  for (const Target& target : placement.targets) program.devices.push_back(target.name);
  for (const State& state : owned.states()) program.state_names.push_back(state.name);
  program.main = FunctionLowering(owned, placement, {}, program.weights).lower();
  keep_states_in_place(program.main, owned, placement);
  return program;
}

}  // namespace brink
