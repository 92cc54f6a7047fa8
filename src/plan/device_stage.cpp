#include <utility>

#include "plan/observer.h"
#include "plan/profile.h"
#include "plan/stages.h"
#include "plan/state_store.h"

namespace brink {
namespace {

struct DeviceStage final : Executable {
  struct Output {
    ElementType type;
    Ints shape;
  };

  std::unique_ptr<Runner> instantiate(const RunContext& context) const override;

  std::string device_name;
  std::vector<Ints> input_shapes;
  std::vector<Output> outputs;
  std::vector<Probe> output_probes;
  std::vector<size_t> states;
  std::unique_ptr<Program> program;
};

class DeviceRunner final : public Runner {
 public:
  DeviceRunner(const DeviceStage& stage, const RunContext& context)
      : stage_(&stage),
        context_(context),
        execution_(stage.program->instantiate(context.arena)),
        inputs_(stage.input_shapes.size()),
        outputs_(stage.outputs.size()),
        results_(stage.outputs.size()) {
    for (const auto& [type, shape] : stage.outputs) buffers_.emplace_back(type, shape);
    if (context.profile != nullptr) steps_ = context.profile->add_steps(stage.program->steps(), stage.device_name);
    step_seconds_.resize(steps_.size());
  }

  TensorRefs run(TensorRefs arguments) override {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      // Kernels trust their sizes, so a host stage must not get away with other shapes than were inferred for it.
      if (arguments[i]->shape() != stage_->input_shapes[i]) {
        throw InvalidModel("a tensor that should have the shape {} is {}", stage_->input_shapes[i], *arguments[i]);
      }
      inputs_[i] = arguments[i]->data();
    }
    for (size_t i = 0; i < outputs_.size(); ++i) {
      Tensor& output = buffers_[i].acquire(stage_->outputs[i].type, stage_->outputs[i].shape);
      outputs_[i] = output.data();
      results_[i] = &output;
    }
    if (!stage_->states.empty()) context_.state->hand_to(*execution_, stage_->states);
    if (context_.observer != nullptr) {
      run_observed(*stage_->program, *execution_, inputs_, outputs_, stage_->output_probes, stage_->device_name,
                   *context_.observer);
    } else {
      execution_->run(inputs_, outputs_, step_seconds_);
    }
    for (size_t i = 0; i < steps_.size(); ++i) context_.profile->record(steps_[i], std::exchange(step_seconds_[i], 0));
    return results_;
  }

  void commit_state() override {
    if (!stage_->states.empty()) execution_->commit_state();
  }

 private:
  const DeviceStage* stage_;
  RunContext context_;
  std::unique_ptr<Execution> execution_;
  std::vector<OutputBuffer> buffers_;
  std::vector<const std::byte*> inputs_;
  std::vector<std::byte*> outputs_;
  std::vector<const Tensor*> results_;
  std::vector<size_t> steps_;
  std::vector<double> step_seconds_;
};

std::unique_ptr<Runner> DeviceStage::instantiate(const RunContext& context) const {
  return std::make_unique<DeviceRunner>(*this, context);
}

}  // namespace

std::unique_ptr<Executable> make_device_stage(Graph graph, const Target& target, std::vector<size_t> states) {
  auto stage = std::make_unique<DeviceStage>();
  stage->device_name = target.name;
  for (const Port& port : graph.inputs()) stage->input_shapes.push_back(graph.shape(port.value).sizes());
  for (const Port& port : graph.outputs()) {
    stage->outputs.push_back({graph.element(port.value), graph.shape(port.value).sizes()});
    stage->output_probes.push_back(probe_of(graph, port.value, 0));
  }
  stage->states = std::move(states);
  stage->program = target.device->compile(std::move(graph));
  return stage;
}

}  // namespace brink
