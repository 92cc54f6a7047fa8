#include "offload/kernel.h"

#include <algorithm>

#include "base/errors.h"
#include "base/numbers.h"
#include "base/threads/thread_pool.h"

namespace brink::offload {
namespace {

class OffloadKernel final : public ops::HostKernel {
 public:
  OffloadKernel(const formats::OffloadNode& piece, std::shared_ptr<FrameworkProcess> process)
      : model_(piece.model), input_types_(piece.input_types), process_(std::move(process)) {}
  OffloadKernel(const OffloadKernel&) = delete;
  OffloadKernel& operator=(const OffloadKernel&) = delete;
  ~OffloadKernel() override { process_->forget(model_); }

  std::string name() const override { return format("offload:{}", process_->framework().name); }

  std::vector<TensorType> infer(const Inputs& inputs, const ops::OptionalTypes&) const override {
    if (inputs.size() != input_types_.size()) {
      throw InvalidModel("the piece takes {} inputs, but is given {}", input_types_.size(), inputs.size());
    }
    std::vector<TensorType> types;
    for (size_t i = 0; i < inputs.size(); ++i) types.push_back({input_types_[i], inputs.shape(i)});
    return output_types(types);
  }

  void compute(std::span<const Tensor> inputs, std::span<Tensor> outputs, ThreadPool* pool) const override {
    std::vector<Tensor> arguments;
    std::vector<TensorType> types;
    for (size_t i = 0; i < inputs.size(); ++i) {
      // The IR reader widens f16, and the piece still expects it.
      types.push_back(type_of(arguments.emplace_back(converted(inputs[i], input_types_.at(i)))));
    }
    const std::vector<TensorType> expected = output_types(types);
    std::vector<Tensor> results = run(arguments, pool != nullptr ? pool->threads() : 1);
    for (size_t i = 0; i < outputs.size(); ++i) {
      Tensor& result = results.at(i);
      if (result.type() != expected.at(i).element || !compatible(result.shape(), expected[i].shape)) {
        throw InvalidModel(
            "{} inferred {} for output {} of the piece, but computed {}\n  hint: offload the nodes that read it too",
            process_->framework().name, expected[i], i, result);
      }
      if (outputs[i]) {
        std::copy_n(result.data(), result.size_bytes(), outputs[i].data());
      } else {
        outputs[i] = std::move(result);
      }
    }
  }

 private:
  static constexpr size_t kMostRemembered = 1024;

  std::vector<Tensor> run(std::span<const Tensor> inputs, int threads) const {
    try {
      return process_->run(model_, inputs, threads);
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::unsupported) throw;
      throw InvalidArgument("{}", error);  // It took the piece, so it is the values that it minds.
    }
  }

  /// Every pass infers the whole graph again, so the framework's answers are kept.
  std::vector<TensorType> output_types(std::span<const TensorType> inputs) const {
    std::string key;
    for (const TensorType& input : inputs) key += spelling_of(input);
    const std::scoped_lock lock(mutex_);
    auto found = answers_.find(key);
    if (found == answers_.end()) {
      if (answers_.size() == kMostRemembered) answers_.clear();
      found = answers_.emplace(key, process_->infer(model_, inputs)).first;
    }
    // Two uses of one piece need not give the same open sizes.
    std::vector<TensorType> outputs = found->second;
    for (TensorType& output : outputs) {
      if (!output.shape.is_ranked() || output.shape.is_static()) continue;
      Dims dims = output.shape.dims();
      for (Dim& dim : dims) dim = dim.is_known() ? dim : Dim::unknown();
      output.shape = dims;
    }
    return outputs;
  }

  Tensor model_;
  ElementTypes input_types_;
  std::shared_ptr<FrameworkProcess> process_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::vector<TensorType>> answers_;
};

}  // namespace

std::shared_ptr<const ops::HostKernel> make_kernel(const formats::OffloadNode& piece,
                                                   std::shared_ptr<FrameworkProcess> process) {
  return std::make_shared<const OffloadKernel>(piece, std::move(process));
}

}  // namespace brink::offload
