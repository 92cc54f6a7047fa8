#include "compat/engine/errors.h"
#include "compat/engine/values.h"
#include "compat/inference_engine/old_request.h"

namespace InferenceEngine {
namespace {

using brink::compat::in_old_api;
using brink::compat::OldRequest;
using brink::compat::required;

template <class Action>
decltype(auto) with_request(const std::shared_ptr<OldRequest>& request, const Action& action) {
  return in_old_api([&] { return action(required(request, "request")); });
}

StatusCode status_of(const std::exception_ptr& error) {
  try {
    if (error) std::rethrow_exception(brink::compat::translated(brink::FrontEnd::inference_engine_cpp, error));
    return OK;
  } catch (const InferCancelled&) {
    return INFER_CANCELLED;
  } catch (...) {
    return GENERAL_ERROR;
  }
}

}  // namespace

Blob::CPtr VariableState::GetState() const {
  const brink::Tensor value =
      with_request(request_, [&](OldRequest& request) { return request.runner().state(name_); });
  const SizeVector dims(value.shape().begin(), value.shape().end());
  const Precision precision = brink::compat::precision_of(brink::compat::ov_type(value.type()));
  return brink::compat::make_blob({precision, dims, TensorDesc::getLayoutByDims(dims)}, value);
}

void VariableState::SetState(const Blob::Ptr& state) {
  with_request(request_, [&](OldRequest& request) {
    const TensorDesc& desc = required(state, "blob").getTensorDesc();
    const brink::Tensor value =
        brink::Tensor::wrap(brink::compat::element_type(brink::compat::type_of(desc.getPrecision())),
                            {desc.getDims().begin(), desc.getDims().end()}, elements_of(*state, name_));
    // OpenVINO compared no more than the number of elements.
    const brink::Tensor now = request.runner().state(name_);
    request.runner().set_state(name_, value.size() == now.size() ? value.reshaped(now.shape()) : value);
  });
}

void VariableState::Reset() {
  with_request(request_, [&](OldRequest& request) { request.runner().reset_state(name_); });
}

Blob::Ptr InferRequest::GetBlob(const std::string& name) {
  return with_request(request_, [&](OldRequest& request) { return request.blob(name); });
}

void InferRequest::SetBlob(const std::string& name, const Blob::Ptr& blob) {
  with_request(request_, [&](OldRequest& request) { request.set_blob(name, blob); });
}

void InferRequest::Infer() {
  with_request(request_, [](OldRequest& request) {
    request.bind_blobs();
    request.runner().infer();
  });
}

void InferRequest::StartAsync() {
  with_request(request_, [](OldRequest& request) {
    request.bind_blobs();
    request.runner().start();
  });
}

StatusCode InferRequest::Wait(std::int64_t timeout) {
  if (!required(request_, "request").has_started) return INFER_NOT_STARTED;
  const auto limit = timeout < 0 ? std::nullopt : std::optional(std::chrono::milliseconds(timeout));
  try {
    return in_old_api([&] { return request_->runner().wait(limit); }) ? OK : RESULT_NOT_READY;
  } catch (const InferCancelled&) {
    return INFER_CANCELLED;
  }
}

void InferRequest::Cancel() { required(request_, "request").runner().cancel(); }

void InferRequest::set_callback(std::function<void(InferRequest, StatusCode)> callback) {
  required(request_, "request")
      .runner()
      .set_callback([callback = std::move(callback), weak = std::weak_ptr(request_)](const std::exception_ptr& error) {
        if (auto request = weak.lock()) callback(InferRequest(std::move(request)), status_of(error));
      });
}

std::vector<VariableState> InferRequest::QueryState() {
  std::vector<VariableState> states;
  for (const brink::TensorInfo& state : required(request_, "request").runner().loaded()->model.states()) {
    states.emplace_back(request_, state.name);
  }
  return states;
}

std::map<std::string, InferenceEngineProfileInfo> InferRequest::GetPerformanceCounts() const {
  std::map<std::string, InferenceEngineProfileInfo> counts;
  for (const auto& step : with_request(request_, [](OldRequest& request) { return request.runner().counters(); })) {
    const auto [entry, is_new] = counts.try_emplace(step.node_name);
    InferenceEngineProfileInfo& info = entry->second;
    if (is_new) {
      info.status = static_cast<InferenceEngineProfileInfo::LayerStatus>(step.status);
      step.exec_type.copy(info.exec_type, sizeof info.exec_type - 1);
      step.node_type.copy(info.layer_type, sizeof info.layer_type - 1);
      info.execution_index = static_cast<unsigned>(counts.size() - 1);
    }
    info.realTime_uSec += step.real_time.count();
    info.cpu_uSec += step.cpu_time.count();
  }
  return counts;
}

ConstInputsDataMap ExecutableNetwork::GetInputsInfo() const { return required(loaded_, "executable network").inputs; }
ConstOutputsDataMap ExecutableNetwork::GetOutputsInfo() const {
  return required(loaded_, "executable network").outputs;
}

InferRequest ExecutableNetwork::CreateInferRequest() {
  auto& network = required(loaded_, "executable network");
  auto request = in_old_api([&] { return std::make_shared<OldRequest>(loaded_); });
  const std::lock_guard lock(network.mutex);
  std::erase_if(network.requests, [](const auto& earlier) { return earlier.expired(); });
  network.requests.push_back(request);
  return InferRequest(std::move(request));
}

InferRequest ExecutableNetwork::only_request(const char* member) const {
  auto& network = required(loaded_, "executable network");
  const std::lock_guard lock(network.mutex);
  std::erase_if(network.requests, [](const auto& request) { return request.expired(); });
  if (network.requests.size() == 1) return InferRequest(network.requests.front().lock());
  throw Exception(brink::format("{0} is for one request, and the network has {1}\n  hint: call InferRequest::{0}",
                                member, network.requests.size()));
}

std::vector<VariableState> ExecutableNetwork::QueryState() {
  if (required(loaded_, "executable network").loaded->model.states().empty()) return {};
  return only_request("QueryState()").QueryState();
}

Parameter ExecutableNetwork::GetMetric(const std::string& key) const {
  return in_old_api([&] { return required(loaded_, "executable network").loaded->property(key); });
}

}  // namespace InferenceEngine
