#include "kernel.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/errors.h"
#include "extract.h"
#include "offer.h"

namespace brink::ort {
namespace {

void copy_outputs(const std::vector<Tensor>& results, OrtKernelContext* context) {
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor& result = results[i];
    OrtValue* value = nullptr;
    require(api->KernelContext_GetOutput(context, i, result.shape().data(), result.rank(), &value));
    if (value == nullptr || result.size() == 0) continue;
    if (view_of(value).type() != result.type()) {
      throw InternalError("output {} of a piece is {}, not {}", i, result.type(), view_of(value).type());
    }
    std::copy_n(result.data(), result.size_bytes(), static_cast<std::byte*>(get(api->GetTensorMutableData, value)));
  }
}

}  // namespace

Kernel::Kernel(const GraphView& graph, const OrtNode* fused, std::shared_ptr<delegation::Session> session,
               const OrtLogger* logger)
    : OrtNodeComputeInfo{}, session_(std::move(session)), logger_(logger) {
  ort_version_supported = kApiVersion;
  CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = static_cast<Kernel*>(self);
    return nullptr;
  };
  Compute = [](OrtNodeComputeInfo*, void* state, OrtKernelContext* context) {
    return status_of([&] { static_cast<Kernel*>(state)->run(context); });
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};

  NodeSet all(graph.nodes.size());
  std::iota(all.begin(), all.end(), size_t{0});
  std::string bytes = extract(graph, all, names_of(get_list(api->Node_GetNumOutputs, api->Node_GetOutputs, fused)));
  const Hash128 hash = hash_bytes(bytes);
  const Model model = read_extract(graph, std::exchange(bytes, {}));
  const auto given = names_of(get_list(api->Node_GetNumInputs, api->Node_GetInputs, fused));
  for (const TensorInfo& info : model.inputs()) {
    positions_.push_back(static_cast<size_t>(std::ranges::find(given, info.name) - given.begin()));
    if (positions_.back() == given.size()) throw InternalError("the fused node lacks the input '{}'", info.name);
  }
  piece_.emplace(session_, model, hash, Offer(graph).options_for(all, session_->options()));
}

void Kernel::run(OrtKernelContext* context) {
  std::vector<Tensor> inputs;
  inputs.reserve(positions_.size());
  for (const size_t position : positions_) {
    const OrtValue* value = nullptr;
    require(api->KernelContext_GetInput(context, position, &value));
    inputs.push_back(view_of(value));
  }
  piece_->run(inputs, [&](const std::vector<Tensor>& results) { copy_outputs(results, context); });
  log_notices(*session_, logger_);
}

void log_notices(delegation::Session& session, const OrtLogger* logger) {
  for (const std::string& line : session.take_notices()) log(logger, ORT_LOGGING_LEVEL_WARNING, line);
}

}  // namespace brink::ort
