#include "provider.h"

#include <algorithm>
#include <cstdio>

#include "base/errors.h"
#include "kernel.h"
#include "offer.h"

namespace brink::ort {
namespace {

delegation::OptionTexts provider_options(const OrtSessionOptions* session) {
  const Owned<OrtKeyValuePairs> entries(get(api->GetSessionOptionsConfigEntries, session), api->ReleaseKeyValuePairs);
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  size_t count = 0;
  api->GetKeyValuePairs(entries.get(), &keys, &values, &count);
  const std::string prefix = format("ep.{}.", lower_case(kProviderName));
  delegation::OptionTexts options;
  for (size_t i = 0; i < count; ++i) {
    const std::string key = lower_case(keys[i]);
    if (key.starts_with(prefix)) options[key.substr(prefix.size())] = values[i];
  }
  return options;
}

void fuse(const GraphView& graph, const NodeSet& piece, OrtEpGraphSupportInfo* support) {
  std::vector<const OrtNode*> nodes;
  for (const size_t index : piece) nodes.push_back(graph.nodes[index].handle);
  const OrtNodeFusionOptions fusion{.ort_version_supported = kApiVersion, .drop_constant_initializers = true};
  require(api->GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(support, nodes.data(), nodes.size(), &fusion));
}

}  // namespace

Provider::Provider(const OrtSessionOptions* session, const OrtLogger* logger)
    : OrtEp{}, session_(std::make_shared<delegation::Session>(provider_options(session))), logger_(logger) {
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

Provider::~Provider() {
  // The session's logger may be gone.
  if (const auto line = session_->unfinished()) std::fprintf(stderr, "brink: %s\n", line->c_str());
}

void Provider::claim(const OrtGraph* handle, OrtEpGraphSupportInfo* support) {
  const GraphView graph(handle);
  const delegation::Options& options = session_->options();
  delegation::Claims claims;
  try {
    const Offer offer(graph);
    // The layer may be in a body, which ONNX Runtime offers apart.
    if (!graph.is_inner && std::ranges::none_of(graph.nodes, &NodeView::has_subgraphs)) {
      options.require_names_in(offer.host_nodes(), graph.path);
    }
    claims = delegation::claim_nodes(offer, options);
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
  const std::string summary = claims.summary(options.device, graph.is_inner ? " of a body" : "");
  if (claims.refusals.empty() || graph.is_inner) {
    log(logger_, ORT_LOGGING_LEVEL_INFO, summary);
  } else {
    session_->tell(summary + "; log_severity_level 1 says why");
  }
  log_notices(*session_, logger_);
}

void Provider::compile(std::span<const OrtGraph*> graphs, const OrtNode** fused, OrtNodeComputeInfo** kernels) {
  if (failure_) std::rethrow_exception(failure_);
  std::vector<std::unique_ptr<Kernel>> made;
  made.reserve(graphs.size());
  for (size_t i = 0; i < graphs.size(); ++i) {
    made.push_back(std::make_unique<Kernel>(GraphView(graphs[i]), fused[i], session_, logger_));
  }
  log_notices(*session_, logger_);
  for (size_t i = 0; i < made.size(); ++i) kernels[i] = made[i].release();
}

}  // namespace brink::ort
