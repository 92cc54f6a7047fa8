#include "compile/foreign.h"

#include <algorithm>

#include "base/numbers.h"
#include "compile/compile.h"
#include "compile/graph_steps.h"
#include "compile/simplify_for.h"
#include "execute/stages/stages.h"
#include "graph/copier.h"

namespace brink {
namespace {

class FixedPiece final : public ForeignPiece {
 public:
  FixedPiece(Graph graph, Target target, std::vector<size_t> states)
      : graph_(std::move(graph)), target_(std::move(target)), states_(std::move(states)) {}

  std::unique_ptr<Executable> load() override {
    BlockPorts ports{.device = target_.name, .states = states_};
    for (const Port& port : graph_.inputs()) ports.inputs.push_back(graph_.fact(port.value).type);
    for (const Port& port : graph_.outputs()) ports.outputs.push_back(probe_of(graph_, port.value, 0));
    return make_block_stage(std::move(ports), target_.device->compile(std::exchange(graph_, {})));
  }

 private:
  Graph graph_;
  Target target_;
  std::vector<size_t> states_;
};

struct OpenPiece final : ForeignPiece, Executable {
  OpenPiece(Graph piece, Placement devices, std::vector<bool> sizes)
      : graph(std::move(piece)), placement(std::move(devices)), size_inputs(std::move(sizes)) {}

  std::unique_ptr<Executable> load() override { return std::make_unique<OpenPiece>(std::move(*this)); }
  std::unique_ptr<Runner> instantiate(const RunContext& context) const override;

  Graph graph;
  Placement placement;
  std::vector<bool> size_inputs;
};

class OpenPieceRunner final : public Runner {
 public:
  OpenPieceRunner(const OpenPiece& piece, RunContext context) : piece_(&piece), context_(std::move(context)) {}

  TensorRefs run(TensorRefs arguments) override {
    auto found = std::ranges::find_if(variants_, [&](const auto& variant) { return variant->takes(arguments); });
    if (found == variants_.end()) {
      if (variants_.size() == kMostVariants) variants_.pop_back();
      found = variants_.insert(variants_.end(), compile_for(arguments));
    }
    std::rotate(variants_.begin(), found, found + 1);
    return variants_.front()->runner->run(arguments);
  }

 private:
  static constexpr size_t kMostVariants = 8;

  struct Variant {
    bool takes(TensorRefs arguments) const {
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (shapes[i] != arguments[i]->shape()) return false;
        if (inputs[i].constant && !identical(inputs[i].constant, *arguments[i])) return false;
      }
      return true;
    }

    std::vector<std::vector<int64_t>> shapes;
    std::vector<Fact> inputs;
    std::unique_ptr<Executable> executable;
    std::unique_ptr<Runner> runner;
  };

  std::unique_ptr<Variant> compile_for(TensorRefs arguments) const {
    const auto& [graph, placement] = std::tie(piece_->graph, piece_->placement);
    auto variant = std::make_unique<Variant>();
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Tensor& argument = *arguments[i];
      variant->shapes.push_back(argument.shape());
      variant->inputs.push_back(
          {{argument.type(), argument.shape(), graph.fact(graph.inputs()[i].value).type.quantization},
           piece_->size_inputs[i] ? argument.clone() : Tensor()});
    }
    variant->executable =
        make_prepared_executable(simplify_for(specialized(graph, variant->inputs), placement), placement);
    variant->runner = variant->executable->instantiate(context_);
    return variant;
  }

  const OpenPiece* piece_;
  RunContext context_;
  /// The one used last comes first.
  std::vector<std::unique_ptr<Variant>> variants_;
};

std::unique_ptr<Runner> OpenPiece::instantiate(const RunContext& context) const {
  return std::make_unique<OpenPieceRunner>(*this, context);
}

}  // namespace

std::shared_ptr<ForeignPiece> fixed_piece(Graph graph, Target target, std::vector<size_t> states) {
  return std::make_shared<FixedPiece>(std::move(graph), std::move(target), std::move(states));
}

std::shared_ptr<ForeignPiece> open_piece(Graph graph, Placement placement, std::vector<bool> size_inputs) {
  return std::make_shared<OpenPiece>(std::move(graph), std::move(placement), std::move(size_inputs));
}

}  // namespace brink
