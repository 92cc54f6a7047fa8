#pragma once

#include "compat/engine/runner.h"
#include "compat/inference_engine/blobs.h"
#include "cpp/ie_infer_request.hpp"

namespace brink::compat {

struct OldLoadedNetwork {
  /// Keeps the descriptions as they are now.
  OldLoadedNetwork(std::shared_ptr<const LoadedNetwork> network, const ie::InputsDataMap& inputs,
                   const ie::OutputsDataMap& outputs);

  const ie::TensorDesc& desc(Side side, size_t index) const;

  std::shared_ptr<const LoadedNetwork> loaded;
  ie::ConstInputsDataMap inputs;
  ie::ConstOutputsDataMap outputs;
  std::mutex mutex;
  /// For ExecutableNetwork::QueryState().
  std::vector<std::weak_ptr<OldRequest>> requests;
};

/// A request on blobs. A program may reallocate one, so they are given to the runner anew for each inference.
class OldRequest {
 public:
  explicit OldRequest(std::shared_ptr<const OldLoadedNetwork> network);

  Runner& runner() { return runner_; }
  ie::Blob::Ptr blob(const std::string& name);
  void set_blob(const std::string& name, const ie::Blob::Ptr& blob);
  /// Before each inference.
  void bind_blobs();

  std::atomic<bool> has_started = false;

 private:
  /// The blob's elements as the port takes them. Throws if they do not fit.
  ov::Tensor tensor_for(Side side, size_t index, const ie::Blob& blob) const;

  std::shared_ptr<const OldLoadedNetwork> network_;
  /// Null for an output whose size depends on the data, which stays with the runner.
  std::vector<ie::Blob::Ptr> blobs_[2];
  /// Last, since it waits for an inference that uses the blobs.
  Runner runner_;
};

}  // namespace brink::compat
