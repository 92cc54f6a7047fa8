#include "compile/in_place_states.h"

#include <algorithm>

#include "ops/indexing/scatter.h"
#include "ops/movement/concat.h"
#include "ops/movement/transpose.h"

namespace brink {
namespace {

std::optional<size_t> position_among(const ValueIds& values, ValueId value) {
  const auto found = std::ranges::find(values, value);
  return value && found != values.end() ? std::optional<size_t>(found - values.begin()) : std::nullopt;
}

/// The node that gives the value, if it is a step by itself.
const Node* lone_producer(const Block& block, ValueId value) {
  const auto& index = block.value(value).producer;
  const Step* step = index ? &block.steps[*index] : nullptr;
  return step != nullptr && step->nodes.size() == 1 && !step->is_size_arithmetic ? &step->node() : nullptr;
}

/// Matches write = Concat(read, ...) along `axis`, which simplifying may have put between two Transposes.
bool appends_in_block(const Block& block, ValueId read, ValueId write, size_t axis) {
  // For each axis of `write`, which of `value`'s it is.
  const Ints same = first_integers(block.fact(read).type.shape.rank());
  Ints axes = same;
  ValueId value = write;
  const auto skip_transpose = [&] {
    const Node* node = lone_producer(block, value);
    const auto* transpose = node != nullptr ? node->op.as<ops::Transpose>() : nullptr;
    if (transpose == nullptr || transpose->permutation.size() != axes.size()) return;
    axes = permuted(transpose->permutation, axes);
    value = node->inputs[0];
  };
  skip_transpose();
  const Node* node = lone_producer(block, value);
  const auto* concat = node != nullptr ? node->op.as<ops::Concat>() : nullptr;
  if (concat == nullptr || std::cmp_not_equal(concat->axis.in(axes.size()), axes[axis])) return false;
  value = node->inputs[0];
  skip_transpose();
  return value == read && axes == same;
}

bool scatters_in_block(const Block& block, ValueId read, ValueId write) {
  const Node* scatter = lone_producer(block, write);
  if (scatter == nullptr || !ops::replaces_elements(scatter->op) || scatter->inputs[0] != read) return false;
  std::ptrdiff_t reads = std::ranges::count(block.outputs, read);
  for (const Step& step : block.steps) {
    for (const Node& node : step.nodes) reads += std::ranges::count(node.inputs, read);
  }
  return reads == 1;
}

/// Follows one state through a function and the branches in it.
class StateTracer {
 public:
  StateTracer(size_t state, std::optional<size_t> growth_axis, const Placement& placement)
      : state_(state), growth_axis_(growth_axis), placement_(&placement) {}

  /// Whether all that `function` does with the state can be done in place. The state comes in as `read`. `results` is
  /// all that leaves the function, and its entry `next`, if there is one, becomes the state.
  bool follow(Function& function, ValueId read, const ValueIds& results, std::optional<size_t> next) {
    const ValueId write = next ? results[*next] : ValueId{};
    Written written = Written::elsewhere;
    int reads = 0;
    for (Stage& stage : function.stages) {
      const Written before = written;
      for (size_t i = 0; i < stage.arguments.size(); ++i) {
        const ValueId argument = stage.arguments[i];
        if (argument == read) {
          ++reads;
          const auto output = position_among(stage.results, write);
          if (!follow_into(stage, i, output, written)) return false;
        } else if (argument == write && before != Written::elsewhere) {
          if (before == Written::by_branch || !follow_into(stage, i, std::nullopt, written)) return false;
        }
      }
    }
    for (size_t i = 0; i < results.size(); ++i) {
      if (i != next && (results[i] == read || (results[i] == write && written != Written::elsewhere))) return false;
    }
    // What is overwritten is gone for any other reader.
    if (!growth_axis_ && written != Written::elsewhere && reads > 1) return false;
    if (write == read) handed_on_.emplace_back(&function, read);
    return true;
  }

  /// A state of one shape that is only read, and replaced whole, has nothing to gain.
  bool gains() const {
    return growth_axis_ || !handed_on_.empty() ||
           std::ranges::any_of(uses_, [](const auto& use) { return use.second.output.has_value(); });
  }

  void apply() const {
    for (const auto& [block, use] : uses_) block->in_place.push_back(use);
    for (const auto& [function, value] : handed_on_) function->handed_on.push_back(value);
  }

 private:
  /// Where the next value is made. Only when a branch has run is it known whether that made it in place.
  enum class Written : std::uint8_t { elsewhere, in_place, by_branch };

  bool follow_into(Stage& stage, size_t input, std::optional<size_t> output, Written& written) {
    if (auto* branch = std::get_if<Stage::If>(&stage.work); branch != nullptr && input > 0) {
      if (output) written = Written::by_branch;
      return std::ranges::all_of(std::array{&branch->then_body, &branch->else_body}, [&](const Body* body) {
        Function& inner = *body->function;
        return follow(inner, inner.inputs[input - 1], inner.outputs, output);
      });
    }
    auto* own = std::get_if<Stage::OnDevice>(&stage.work);
    if (own == nullptr || !placement_->targets[own->device].device->is_host() || own->block.is_size_input[input])
      return false;
    Block& block = own->block;
    const ValueId read = block.inputs[input];
    if (!block.fact(read).type.shape.is_ranked() || (growth_axis_ && !block.is_open)) return false;
    const bool is_in_place =
        output && (growth_axis_ ? appends_in_block(block, read, block.outputs[*output], *growth_axis_)
                                : scatters_in_block(block, read, block.outputs[*output]));
    if (is_in_place) written = Written::in_place;
    uses_.emplace_back(&block, InPlaceState{state_, input, is_in_place ? output : std::nullopt, growth_axis_});
    return true;
  }

  size_t state_;
  std::optional<size_t> growth_axis_;
  const Placement* placement_;
  std::vector<std::pair<Block*, InPlaceState>> uses_;
  std::vector<std::pair<Function*, ValueId>> handed_on_;
};

}  // namespace

bool may_hold(const Device& device, const Graph& graph, const State& state, std::span<const std::int32_t> uses) {
  const Node* scatter = graph.producer(state.write);
  const bool is_scattered_into = scatter != nullptr && ops::replaces_elements(scatter->op) &&
                                 scatter->inputs[0] == state.read && uses[state.read.index] == 1;
  return device.holds_state() && !state.growth_axis && !(device.is_host() && is_scattered_into);
}

void keep_states_in_place(Function& main, const Graph& graph, const Placement& placement) {
  ValueIds results = main.outputs;
  for (const Function::State& state : main.states) results.push_back(state.write);
  size_t next = main.outputs.size();
  for (Function::State& state : main.states) {
    StateTracer tracer(state.index, graph.states()[state.index].growth_axis, placement);
    state.is_in_place = tracer.follow(main, state.read, results, next++) && tracer.gains();
    if (state.is_in_place) tracer.apply();
  }
}

}  // namespace brink
