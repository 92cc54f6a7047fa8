#pragma once

#include "brink/extensions.h"
#include "graph/operators/custom.h"

namespace brink::extension {

using Specs = CustomOperator::Specs;

/// A kernel whose shape inference the user wrote, with plain numbers for sizes.
class UserKernel : public ops::HostKernel {
 public:
  /// Code that was written for known sizes turns -1 into nonsense, such as 1 for a padded axis. So where a size is
  /// open, the code is tried with several stand-ins, and only what they agree on is believed.
  std::vector<TensorType> infer(const Inputs& inputs, const ops::OptionalTypes& declared) const final;

 private:
  virtual bool has_inference() const = 0;
  virtual std::vector<TensorSpec> infer_once(const Specs& inputs, const Specs& declared) const = 0;
};

/// An operator that the user supplies, for the nodes of one type.
struct HostOperator {
  std::string type;
  std::optional<std::string> domain;
  /// Gives null if the operator declines the node.
  std::function<std::shared_ptr<const ops::HostKernel>(const std::string& node_name,
                                                       const std::shared_ptr<const ops::SourceOperator>&)>
      make_kernel;
};

/// The operators of a library that was written against brink/c/operator.h.
std::vector<HostOperator> load_operators(const std::string& path);
HostOperator adapt_operator(CustomOperator op);

}  // namespace brink::extension
