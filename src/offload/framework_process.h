#pragma once

#include <memory>
#include <mutex>
#include <set>

#include "brink/offload.h"
#include "formats/common/offload/framework.h"
#include "ops/core/fact.h"

namespace brink::offload {

class Process;

/// A reader's account of one piece, from which the worker makes a model. Each cut() in framework_process.py says what
/// it takes.
struct Excerpt {
  std::string description;
  /// The part of the source file that the description refers to.
  std::string_view file = {};
};

struct CutModel {
  std::string bytes;
  /// For each input and output: the framework's name for its type if brink has no such tensors, and else empty.
  std::vector<std::string> foreign_inputs;
  std::vector<std::string> foreign_outputs;
};

/// A framework in a Python process of its own, where it can neither crash brink nor clash with its libraries. The
/// process starts when it is first needed, and again if it has died. Calls from several threads take turns.
///
/// What the framework will not do throws Unsupported. A framework that is missing, crashes or hangs throws IoError.
class Worker {
 public:
  Worker(const Framework& framework, OffloadOptions options);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  const Framework& framework() const { return *framework_; }

  CutModel cut(const Excerpt& excerpt, std::span<const TensorType> inputs);
  /// The worker keeps a model, and knows it by its address, until forget().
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

/// A type as the worker is told it: "f32[1,?,3]", with no names for the open sizes.
std::string spelling_of(const TensorType& type);

}  // namespace brink::offload
