#pragma once

#include "delegation/piece.h"
#include "graph_view.h"

namespace brink::ort {

/// Nodes that ONNX Runtime has fused into one, in the form that it calls. Any number of threads may run it at once.
class Kernel : public OrtNodeComputeInfo {
 public:
  Kernel(const GraphView& graph, const OrtNode* fused, std::shared_ptr<delegation::Session> session,
         const OrtLogger* logger);

 private:
  void run(OrtKernelContext* context);

  std::shared_ptr<delegation::Session> session_;
  const OrtLogger* logger_;
  /// For each input of the model, its position among those of the fused node.
  std::vector<size_t> positions_;
  std::optional<delegation::Piece> piece_;
};

/// Logs what the session has to tell, as warnings.
void log_notices(delegation::Session& session, const OrtLogger* logger);

}  // namespace brink::ort
