#include "execute/load.h"

#include <map>
#include <utility>

#include "execute/packed_weights.h"
#include "execute/stages/stages.h"

namespace brink {
namespace {

void fill_in_weights(std::vector<ValueInfo>& values, const WeightTable& weights) {
  for (ValueInfo& value : values) {
    if (!value.weight) continue;
    const Weight& weight = weights[*value.weight];
    value.fact.constant = weight.data;
    if (weight.encoded) value.encoded = std::make_shared<const EncodedTensor>(*weight.encoded);
  }
}

std::vector<Tensor> initial_states(const Block& block, const WeightTable& weights) {
  std::vector<Tensor> values;
  for (const BlockState& state : block.states) values.push_back(weights[state.initial].data);
  return values;
}

std::vector<Body*> bodies_of(Stage& stage) {
  if (auto* branch = std::get_if<Stage::If>(&stage.work)) return {&branch->then_body, &branch->else_body};
  if (auto* loop = std::get_if<Stage::Loop>(&stage.work)) return {&loop->body};
  return {};
}

class Loader {
 public:
  Loader(std::vector<std::string> devices, std::span<Backend* const> backends)
      : devices_(std::move(devices)), backends_(backends), packed_(backends.size()) {}

  /// Hands each weight to all that read it. The table can then go, and a weight lasts until its last reader packs it.
  void share_weights(Function& function, const WeightTable& weights) {
    fill_in_weights(function.values, weights);
    // Between stages, tensors are plain.
    for (ValueInfo& value : function.values) {
      if (value.encoded) value.fact.constant = std::exchange(value.encoded, nullptr)->decoded();
    }
    for (Stage& stage : function.stages) {
      for (const Body* body : bodies_of(stage)) share_weights(*body->function, weights);
      if (auto* own = std::get_if<Stage::OnDevice>(&stage.work)) {
        fill_in_weights(own->block.values, weights);
        initial_[&stage] = initial_states(own->block, weights);
      }
    }
  }

  std::unique_ptr<Executable> load_function(Function& function) {
    std::vector<std::unique_ptr<Executable>> stages;
    for (Stage& stage : function.stages) stages.push_back(load_stage(function, stage));
    return make_function(function, std::move(stages));
  }

 private:
  std::unique_ptr<Executable> load_stage(const Function& function, Stage& stage) {
    if (auto* own = std::get_if<Stage::OnDevice>(&stage.work)) {
      BlockPorts ports = ports_of(own->block, devices_[own->device], own->states);
      return make_block_stage(
          std::move(ports),
          backends_[own->device]->load(std::move(own->block), std::move(initial_[&stage]), packed_[own->device]));
    }
    if (const auto* foreign = std::get_if<Stage::Foreign>(&stage.work)) return foreign->piece->load();
    if (std::holds_alternative<Stage::OnHost>(stage.work)) return make_host_stage(function, stage, host_threads());
    std::vector<LoadedBody> bodies;
    for (Body* body : bodies_of(stage)) bodies.push_back({load_function(*body->function), body->source_nodes});
    return make_control_flow_stage(function, stage, std::move(bodies));
  }

  ThreadPool* host_threads() const {
    for (Backend* backend : backends_) {
      if (backend != nullptr && backend->threads() != nullptr) return backend->threads();
    }
    return nullptr;
  }

  std::vector<std::string> devices_;
  std::span<Backend* const> backends_;
  /// By backend.
  std::vector<PackedWeights> packed_;
  std::map<const Stage*, std::vector<Tensor>> initial_;
};

}  // namespace

std::unique_ptr<Executable> load(Program program, std::span<Backend* const> backends) {
  Loader loader(std::move(program.devices), backends);
  loader.share_weights(program.main, program.weights);
  program.weights = {};
  return loader.load_function(program.main);
}

std::unique_ptr<LoadedBlock> load(Block block, WeightTable weights, Backend& backend) {
  fill_in_weights(block.values, weights);
  std::vector<Tensor> initial = initial_states(block, weights);
  weights = {};
  PackedWeights packed;
  return backend.load(std::move(block), std::move(initial), packed);
}

}  // namespace brink
