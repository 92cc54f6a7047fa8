#pragma once

#include <memory>
#include <mutex>
#include <set>

#include "brink/offload.h"
#include "formats/common/offload/offloader.h"

namespace brink::offload {

using formats::Excerpt;
using formats::Framework;

class Process;

struct CutModel {
  std::string bytes;
  /// As in Offloader::Made.
  std::vector<std::string> foreign_inputs;
  std::vector<std::string> foreign_outputs;
};

/// A framework in a Python process of its own, where it can neither crash brink nor clash with its libraries. The
/// process starts when it is first needed, and again if it has died. Calls from several threads take turns.
///
/// What the framework will not do throws Unsupported. A framework that is missing, crashes or hangs throws IoError.
class FrameworkProcess {
 public:
  FrameworkProcess(const Framework& framework, OffloadOptions options);
  FrameworkProcess(const FrameworkProcess&) = delete;
  FrameworkProcess& operator=(const FrameworkProcess&) = delete;
  ~FrameworkProcess();

  const Framework& framework() const { return *framework_; }

  CutModel cut(const Excerpt& excerpt, std::span<const TensorType> inputs);
  /// The process keeps a model, and knows it by its address, until forget().
  std::vector<TensorType> infer(const Tensor& model, std::span<const TensorType> inputs);
  std::vector<Tensor> run(const Tensor& model, std::span<const Tensor> inputs, int threads);
  void forget(const Tensor& model);

 private:
  using Fields = std::vector<std::string>;
  using Request = std::vector<std::string_view>;

  void start();
  std::string load(const Tensor& model);
  Fields ask(const Request& request);

  const Framework* framework_;
  OffloadOptions options_;
  std::mutex mutex_;
  std::unique_ptr<Process> process_;
  std::set<std::string> loaded_;
  Fields forgotten_;
};

/// A type as the process is told it: "f32[1,?,3]", with no names for the open sizes.
std::string spelling_of(const TensorType& type);

}  // namespace brink::offload
