#include <cstring>

#include "execute/cpu/bind.h"

namespace brink::cpu {

bool bind_custom(CpuBinder& binder, const Step& step) {
  const Node& node = step.node();
  if (!step.host_kernel) return false;

  SmallVector<View, 2> views;
  for (const ValueId input : node.inputs) views.push_back(binder.dense_view(input));
  for (const ValueId output : node.outputs) views.push_back(binder.dense_output(output));
  Addresses touched;
  for (const View& view : views) touched.push_back(view.address);

  const auto run = [views, kernel = step.host_kernel.get(), count = node.inputs.size(), &node](const Frame& frame) {
    std::vector<Tensor> tensors(views.size());
    for (size_t i = 0; i < views.size(); ++i) {
      const View& view = views[i];
      if (!view.address) continue;
      tensors[i] = view.size() == 0 ? Tensor(view.type, view.shape)
                                    : Tensor::wrap(view.type, view.shape, frame.at<std::byte>(view.address));
      if (i >= count) std::memset(tensors[i].data(), 0, tensors[i].size_bytes());
    }
    try {
      kernel->compute(std::span(tensors).first(count), std::span(tensors).subspan(count), &frame.pool);
    } catch (const Error& error) {
      throw with_context(error, describe(node));
    }
  };
  binder.emit(Label(step.host_kernel->name()), touched, run);
  return true;
}

}  // namespace brink::cpu
