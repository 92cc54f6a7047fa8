#include <cstring>

#include "devices/cpu/lower.h"
#include "graph/operators/custom.h"

namespace brink::cpu {

bool lower_custom(Lowering& l, const Fused& group) {
  const Node& node = *group.node;
  const auto* custom = node.op.as<ops::Custom>();
  if (custom == nullptr || !custom->host) return false;
  std::vector<View> views;
  for (const ValueId input : node.inputs) {
    views.push_back(input ? l.view(input, row_major(l.shape(input).size()), Packing::dense) : View());
  }
  for (const ValueId output : node.outputs) {
    views.push_back(l.output(output, row_major(l.shape(output).size()), Packing::dense));
  }
  std::vector<Address> touched;
  for (const View& view : views) touched.push_back(view.address);

  const auto run = [views, kernel = custom->host, count = node.inputs.size(),
                    name = describe(node)](const Frame& frame) {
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
      throw with_context(error, name);
    }
  };
  l.emit(custom->host->name(), touched, run);
  return true;
}

}  // namespace brink::cpu
