#include <utility>

#include "execute/counters/observer.h"
#include "execute/counters/profile.h"
#include "execute/output_buffer.h"
#include "execute/stages/stages.h"
#include "execute/state_store.h"

namespace brink {
namespace {

/// What the compiler took an input's shape to be.
struct ExpectedShape {
  static constexpr int64_t kOpen = -1;

  explicit ExpectedShape(const Shape& shape) : is_ranked(shape.is_ranked()) {
    for (size_t axis = 0; is_ranked && axis < shape.rank(); ++axis)
      sizes.push_back(shape[axis].known().value_or(kOpen));
  }

  bool admits(const Tensor& tensor) const {
    const auto fits = [](int64_t expected, int64_t size) { return expected == size || expected == kOpen; };
    return !is_ranked || std::equal(sizes.begin(), sizes.end(), tensor.shape().begin(), tensor.shape().end(), fits);
  }

  bool is_ranked;
  Ints sizes;
};

struct BlockStage final : Executable {
  std::unique_ptr<Runner> instantiate(const RunContext& context) const override;

  BlockPorts ports;
  std::vector<ExpectedShape> input_shapes;
  std::unique_ptr<LoadedBlock> block;
};

class BlockRunner final : public Runner {
 public:
  BlockRunner(const BlockStage& stage, const RunContext& context)
      : stage_(&stage),
        ports_(&stage.ports),
        context_(context),
        execution_(stage.block->instantiate(context.arena)),
        inputs_(ports_->inputs.size()),
        outputs_(ports_->outputs.size()),
        results_(outputs_.size()),
        is_in_place_(outputs_.size()),
        capacities_(ports_->in_place.size()) {
    for (const InPlaceState& state : ports_->in_place) {
      if (state.output) is_in_place_[*state.output] = true;
    }
    for (const Probe& output : ports_->outputs) {
      const bool is_known = !ports_->is_open && !is_in_place_[shapes_.size()];
      shapes_.push_back(output.shape);
      buffers_.push_back(is_known ? OutputBuffer(output.type, output.shape) : OutputBuffer());
    }
    if (!ports_->is_open) list_steps();
  }

  TensorRefs run(TensorRefs arguments) override {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      // Kernels trust their sizes, so a host stage must not get away with other shapes than were inferred for it.
      if (!stage_->input_shapes[i].admits(*arguments[i])) {
        throw InvalidModel("a tensor that should have the shape {} is {}", ports_->inputs[i].shape, *arguments[i]);
      }
      inputs_[i] = arguments[i]->data();
    }
    lend_states();
    if (ports_->is_open) bind(arguments);
    place_states(arguments);
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (is_in_place_[i]) continue;
      Tensor& output = buffers_[i].acquire(ports_->outputs[i].type, shapes_[i]);
      outputs_[i] = output.data();
      results_[i] = &output;
    }
    if (!ports_->states.empty()) context_.state->hand_to(*execution_, ports_->states);
    if (context_.observer != nullptr) {
      std::vector<Probe> probes = ports_->outputs;
      for (size_t i = 0; i < probes.size(); ++i) probes[i].shape = shapes_[i];
      run_observed(*execution_, inputs_, outputs_, probes, ports_->device, *context_.observer);
    } else {
      execution_->run(inputs_, outputs_, step_seconds_);
    }
    for (size_t i = 0; i < keys_.size(); ++i) {
      context_.profile->record(keys_[i], steps_[i], std::exchange(step_seconds_[i], 0));
    }
    return results_;
  }

  void commit_state() override {
    if (!ports_->states.empty()) execution_->commit_state();
  }

 private:
  void bind(TensorRefs arguments) {
    is_stale_ = execution_->bind(arguments) || is_stale_;
    if (!is_stale_) return;
    for (size_t i = 0; i < shapes_.size(); ++i) shapes_[i] = execution_->output_shape(i);
    list_steps();
    is_stale_ = false;
  }

  bool lend_states() {
    if (capacities_.empty()) return false;
    for (size_t i = 0; i < capacities_.size(); ++i) {
      const InPlaceState& state = ports_->in_place[i];
      capacities_[i] = state.growth_axis ? context_.state->in_place(state.state).capacity() : 0;
    }
    return execution_->lend_states(capacities_, context_.state->journal());
  }

  /// Only the binding tells how long the next values are. If one needs more room, its strides change, which is rare.
  void place_states(TensorRefs arguments) {
    for (const auto& [state, input, output, growth_axis] : ports_->in_place) {
      // An observer is shown the results of stages, which must then be dense.
      if (output) results_[*output] = &context_.state->make_room(state, shapes_[*output], context_.observer == nullptr);
    }
    for (const auto& [state, input, output, growth_axis] : ports_->in_place) {
      std::byte* const memory = context_.state->in_place(state).data();
      inputs_[input] = memory;
      if (output) outputs_[*output] = memory;
    }
    if (lend_states()) bind(arguments);
  }

  void list_steps() {
    if (context_.profile == nullptr) return;
    steps_ = execution_->steps();
    keys_ = context_.profile->add_steps(steps_, ports_->device);
    step_seconds_.assign(keys_.size(), 0);
  }

  const BlockStage* stage_;
  const BlockPorts* ports_;
  RunContext context_;
  std::unique_ptr<Execution> execution_;
  /// Whether the execution has changed since shapes_ and steps_ were taken from it.
  bool is_stale_ = false;
  std::vector<const std::byte*> inputs_;
  // By output.
  std::vector<Ints> shapes_;
  std::vector<OutputBuffer> buffers_;
  std::vector<std::byte*> outputs_;
  std::vector<const Tensor*> results_;
  std::vector<bool> is_in_place_;
  /// By state in place.
  std::vector<int64_t> capacities_;
  // By step, if there are counters.
  std::span<const StepInfo> steps_;
  std::vector<size_t> keys_;
  std::vector<double> step_seconds_;
};

std::unique_ptr<Runner> BlockStage::instantiate(const RunContext& context) const {
  return std::make_unique<BlockRunner>(*this, context);
}

}  // namespace

BlockPorts ports_of(const Block& block, std::string device, std::vector<size_t> states) {
  BlockPorts ports{
      .device = std::move(device), .is_open = block.is_open, .states = std::move(states), .in_place = block.in_place};
  for (const ValueId input : block.inputs) ports.inputs.push_back(block.fact(input).type);
  for (const ValueId output : block.outputs) {
    Probe& probe = ports.outputs.emplace_back(probe_of(block.value(output)));
    probe.step = 0;
    if (!block.is_open) probe.shape = block.fact(output).type.shape.sizes();
  }
  return ports;
}

std::unique_ptr<Executable> make_block_stage(BlockPorts ports, std::unique_ptr<LoadedBlock> block) {
  auto stage = std::make_unique<BlockStage>();
  for (const TensorType& input : ports.inputs) stage->input_shapes.emplace_back(input.shape);
  stage->ports = std::move(ports);
  stage->block = std::move(block);
  return stage;
}

}  // namespace brink
