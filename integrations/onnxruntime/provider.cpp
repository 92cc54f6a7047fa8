#include "provider.h"

#include <algorithm>

#include "base/errors.h"
#include "claims.h"
#include "piece.h"

namespace brink::ort {
namespace {

/// A piece, in the form that ONNX Runtime calls.
struct Kernel : OrtNodeComputeInfo {
  Kernel(const GraphView& graph, const OrtNode* fused, const Options& options, Piece::Tell tell)
      : OrtNodeComputeInfo{}, piece(graph, fused, options, std::move(tell)) {
    ort_version_supported = kApiVersion;
    CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext*, void** state) -> OrtStatus* {
      *state = &static_cast<Kernel*>(self)->piece;
      return nullptr;
    };
    Compute = [](OrtNodeComputeInfo*, void* state, OrtKernelContext* context) {
      return status_of([&] { static_cast<Piece*>(state)->run(context); });
    };
    ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  }

  Piece piece;
};

void fuse(const GraphView& graph, const NodeSet& piece, OrtEpGraphSupportInfo* support) {
  std::vector<const OrtNode*> nodes;
  for (const size_t index : piece) nodes.push_back(graph.nodes[index].handle);
  const OrtNodeFusionOptions fusion{.ort_version_supported = kApiVersion, .drop_constant_initializers = true};
  require(api->GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(support, nodes.data(), nodes.size(), &fusion));
}

}  // namespace

Provider::Provider(const OrtSessionOptions* session, const OrtLogger* logger)
    : OrtEp{}, options_(session), logger_(logger) {
  ort_version_supported = kApiVersion;
  GetName = [](const OrtEp*) noexcept { return kProviderName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    return status_of([&] { static_cast<Provider*>(self)->claim(graph, support); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused, size_t count, OrtNodeComputeInfo** kernels,
               OrtNode**) noexcept {
    return status_of([&] { static_cast<Provider*>(self)->compile({graphs, count}, fused, kernels); });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** kernels, size_t count) noexcept {
    for (OrtNodeComputeInfo* kernel : std::span(kernels, count)) delete static_cast<Kernel*>(kernel);
  };
}

void Provider::claim(const OrtGraph* handle, OrtEpGraphSupportInfo* support) {
  const GraphView graph(handle);
  Claims claims;
  try {
    options_.require_names_in(graph);
    claims = claim_nodes(graph, options_);
  } catch (const Error&) {
    // ONNX Runtime would only log an error from here, and run the model without brink. One from compile() ends it.
    const auto plain = std::ranges::find(graph.nodes, false, &NodeView::has_subgraphs);
    if (plain == graph.nodes.end()) throw;
    failure_ = std::current_exception();
    return fuse(graph, {static_cast<size_t>(plain - graph.nodes.begin())}, support);
  }
  for (const NodeSet& piece : claims.pieces) fuse(graph, piece, support);

  for (const auto& [index, reason] : claims.refusals) {
    const NodeView& node = graph.nodes[index];
    log(logger_, ORT_LOGGING_LEVEL_INFO,
        format("node '{}' ({}) stays in ONNX Runtime: {}", node.name, node.op, reason));
  }
  const std::string summary =
      format("{} takes {} of {} nodes{}, in {} piece{}", options_.device, graph.nodes.size() - claims.refusals.size(),
             graph.nodes.size(), graph.is_inner ? " of a body" : "", claims.pieces.size(),
             claims.pieces.size() == 1 ? "" : "s");
  if (claims.refusals.empty() || graph.is_inner) return log(logger_, ORT_LOGGING_LEVEL_INFO, summary);
  warn(summary + "; log_severity_level 1 says why");
}

void Provider::compile(std::span<const OrtGraph*> graphs, const OrtNode** fused, OrtNodeComputeInfo** kernels) {
  if (failure_) std::rethrow_exception(failure_);
  std::vector<std::unique_ptr<Kernel>> made;
  made.reserve(graphs.size());
  for (size_t i = 0; i < graphs.size(); ++i) {
    made.push_back(std::make_unique<Kernel>(GraphView(graphs[i]), fused[i], options_,
                                            [this](const std::string& line) { warn(line); }));
  }
  for (size_t i = 0; i < made.size(); ++i) kernels[i] = made[i].release();
}

void Provider::warn(const std::string& line) {
  const std::lock_guard lock(mutex_);
  if (warnings_.insert(line).second) log(logger_, ORT_LOGGING_LEVEL_WARNING, line);
}

}  // namespace brink::ort
