#include <algorithm>

#include "base/errors.h"
#include "extension/operators/user_kernel.h"

namespace brink::extension {
namespace {

AttributeValue value_of(const ops::CustomAttribute& attribute) {
  using enum ops::CustomAttribute::Kind;
  const auto one_or_all = [&](const auto& values) {
    return attribute.is_list ? AttributeValue(values) : AttributeValue(values.at(0));
  };
  if (attribute.kind == integer) return one_or_all(*attribute.integers);
  if (attribute.kind == real) return one_or_all(*attribute.reals);
  if (attribute.kind == tensor) return attribute.tensor;
  return attribute.is_list ? AttributeValue(*attribute.texts) : AttributeValue(attribute.text);
}

class CallbackKernel final : public UserKernel {
 public:
  CallbackKernel(std::shared_ptr<const CustomOperator> op, const std::string& node_name,
                 const ops::SourceOperator& source)
      : op_(std::move(op)), node_{node_name, source.type, source.domain} {
    for (const ops::CustomAttribute& attribute : source.attributes)
      node_.attributes[attribute.name] = value_of(attribute);
  }

  std::string name() const override { return "callback"; }

  void compute(std::span<const Tensor> inputs, std::span<Tensor> outputs, ThreadPool*) const override {
    const std::vector<Tensor> results = reported([&] { return op_->compute(node_, inputs); });
    if (results.size() < outputs.size() || std::ranges::any_of(results, std::logical_not<>())) {
      throw InvalidArgument("{}: it must give {} tensors, and none that is empty", name(), outputs.size());
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      // A result may be a view of an input, or of memory that the next call overwrites.
      if (!outputs[i]) outputs[i] = Tensor(results[i].type(), results[i].shape());
      if (results[i].type() != outputs[i].type() || results[i].shape() != outputs[i].shape()) {
        throw InvalidArgument("{}: it gives {} as its output {}, which was inferred to be {}", name(), results[i], i,
                              outputs[i]);
      }
      std::copy_n(results[i].data(), results[i].size_bytes(), outputs[i].data());
    }
  }

 private:
  bool has_inference() const override { return static_cast<bool>(op_->infer); }
  std::vector<TensorSpec> infer_once(const Specs& inputs, const Specs& declared) const override {
    return reported([&] { return op_->infer(node_, inputs, declared); });
  }

  template <class Call>
  std::invoke_result_t<Call> reported(const Call& call) const {
    try {
      return call();
    } catch (const std::exception& error) {
      throw InvalidArgument("{}: {}", name(), error.what());
    }
  }

  std::shared_ptr<const CustomOperator> op_;
  CustomNode node_;
};

}  // namespace

HostOperator adapt_operator(CustomOperator op) {
  if (op.type.empty() || !op.compute) throw InvalidArgument("a custom operator needs a type and a compute function");
  const auto shared = std::make_shared<const CustomOperator>(std::move(op));
  return {shared->type, shared->domain,
          [shared](const std::string& node_name, const std::shared_ptr<const ops::SourceOperator>& source) {
            return std::make_shared<const CallbackKernel>(shared, node_name, *source);
          }};
}

}  // namespace brink::extension
