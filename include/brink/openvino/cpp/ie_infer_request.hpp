#pragma once

#include <functional>

#include "ie_input_info.hpp"

namespace brink::compat {
class OldRequest;
struct OldLoadedNetwork;
}  // namespace brink::compat

namespace InferenceEngine {

class VariableState {
 public:
  VariableState(std::shared_ptr<::brink::compat::OldRequest> request, std::string name)
      : request_(std::move(request)), name_(std::move(name)) {}

  std::string GetName() const { return name_; }
  /// A copy.
  Blob::CPtr GetState() const;
  Blob::CPtr GetLastState() const { return GetState(); }
  void SetState(const Blob::Ptr& state);
  void Reset();

 private:
  std::shared_ptr<::brink::compat::OldRequest> request_;
  std::string name_;
};

using MemoryState = VariableState;

struct IInferRequest {
  enum WaitMode : std::int64_t { RESULT_READY = -1, STATUS_ONLY = 0 };
};

/// Copies are the same request. Its blobs stay in place, but for an output whose size depends on the data.
class InferRequest : public IInferRequest {
 public:
  using Ptr = std::shared_ptr<InferRequest>;

  InferRequest() = default;
  explicit InferRequest(std::shared_ptr<::brink::compat::OldRequest> request) : request_(std::move(request)) {}

  explicit operator bool() const { return request_ != nullptr; }
  bool operator==(const InferRequest& other) const { return request_ == other.request_; }
  bool operator!=(const InferRequest& other) const { return request_ != other.request_; }

  Blob::Ptr GetBlob(const std::string& name);
  /// The blob has the port's precision and number of elements. An input's may have another layout.
  void SetBlob(const std::string& name, const Blob::Ptr& blob);
  void SetInput(const BlobMap& blobs) {
    for (const auto& [name, blob] : blobs) SetBlob(name, blob);
  }
  void SetOutput(const BlobMap& blobs) { SetInput(blobs); }

  void Infer();
  void StartAsync();
  /// For so many milliseconds, or as a WaitMode says. An inference that failed throws its error.
  StatusCode Wait(std::int64_t timeout = RESULT_READY);
  void Cancel();
  /// It takes nothing, or the request and its StatusCode. It is called on the request's thread after each StartAsync(),
  /// and may start the next.
  template <class Callback>
  void SetCompletionCallback(Callback callback) {
    if constexpr (std::is_invocable_v<Callback&>) {
      set_callback([callback](const InferRequest&, StatusCode) mutable { callback(); });
    } else {
      set_callback(std::move(callback));
    }
  }

  std::vector<VariableState> QueryState();
  /// By node. The steps of one node are added up.
  std::map<std::string, InferenceEngineProfileInfo> GetPerformanceCounts() const;

 private:
  void set_callback(std::function<void(InferRequest, StatusCode)> callback);

  std::shared_ptr<::brink::compat::OldRequest> request_;
};

class ExecutableNetwork {
 public:
  using Ptr = std::shared_ptr<ExecutableNetwork>;

  ExecutableNetwork() = default;
  explicit ExecutableNetwork(std::shared_ptr<::brink::compat::OldLoadedNetwork> loaded) : loaded_(std::move(loaded)) {}

  explicit operator bool() const { return loaded_ != nullptr; }
  ConstInputsDataMap GetInputsInfo() const;
  ConstOutputsDataMap GetOutputsInfo() const;
  InferRequest CreateInferRequest();
  InferRequest::Ptr CreateInferRequestPtr() { return std::make_shared<InferRequest>(CreateInferRequest()); }
  /// Those of its only request. States belong to a request, so with several, or none, this throws.
  std::vector<VariableState> QueryState();

  Parameter GetMetric(const std::string& key) const;
  Parameter GetConfig(const std::string& key) const { return GetMetric(key).as<std::string>(); }

 private:
  friend class InferencePlugin;
  /// For `member`, which is asked of the network but belongs to a request.
  InferRequest only_request(const char* member) const;

  std::shared_ptr<::brink::compat::OldLoadedNetwork> loaded_;
};

}  // namespace InferenceEngine
