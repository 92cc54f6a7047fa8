#pragma once

#include <mutex>

#include "brink/model.h"
#include "options.h"

namespace brink::ort {

/// Nodes that ONNX Runtime has fused into one, which brink runs. Any number of threads may run it at once.
class Piece {
 public:
  /// Passes on what the user should know. It may be called during a run.
  using Tell = std::function<void(const std::string&)>;

  Piece(const GraphView& graph, const OrtNode* fused, const Options& options, Tell tell);

  void run(OrtKernelContext* context);

 private:
  /// The runs that a device needs to see before it can quantise the model. Meanwhile the processor runs it in float.
  struct Calibration {
    Model model;
    std::string device;
    CompileOptions options;
    size_t frames = 0;
    std::vector<Sample> samples = {};
  };

  void use(CompiledModel compiled);
  void infer(Request& request, OrtKernelContext* context) const;
  void learn_from(OrtKernelContext* context);
  Tensor input(OrtKernelContext* context, size_t index) const;

  Tell tell_;
  /// For each input of the model, its position among those of the fused node.
  std::vector<size_t> positions_;
  std::mutex mutex_;
  std::optional<CompiledModel> compiled_;
  std::vector<Request> idle_;
  std::optional<Calibration> calibration_;
};

}  // namespace brink::ort
