#include "devices/reference/reference.h"
#include "plan/planner.h"
#include "runtime/compiled_model_impl.h"
#include "runtime/device_registry.h"
#include "runtime/in_file.h"
#include "runtime/model_impl.h"
#include "runtime/model_summary.h"

namespace brink {

std::vector<UnsupportedOperation> Model::unsupported(std::string_view device) const {
  const DeviceEntry entry = find_device(device);
  const auto refused = in_file(impl_->path, [&] {
    return entry.make == nullptr
               ? ops::unsupported_nodes(impl_->graph)
               : refused_nodes(impl_->graph, {{{entry.make({.threads = 1, .is_query = true}).get(), entry.name}}});
  });
  std::vector<UnsupportedOperation> operations;
  for (const auto& [origin, reason] : refused) operations.push_back({origin.name, origin.op, reason});
  return operations;
}

CompiledModel Model::compile(std::string_view device, const CompileOptions& options) const& {
  return Model(*this).compile(device, options);
}

CompiledModel Model::compile(std::string_view device, const CompileOptions& options) && {
  const DeviceEntry entry = find_device(device);
  const DeviceOptions device_options = options_for({&entry, 1}, options).front();
  if (!options.affinity.empty()) throw InvalidArgument("an affinity needs the device HETERO");
  const auto compiled = std::make_shared<CompiledModel::Impl>(
      CompiledModel::Impl{impl_->path, entry.name, impl_->ports, impl_->graph.states()});
  if (options.counters) compiled->source_nodes = source_nodes_of(impl_->graph);

  in_file(compiled->path, [&] {
    Graph graph = Impl::take_graph(std::move(impl_));
    if (entry.make == nullptr) {
      compiled->executable = make_reference_executable(std::move(graph));
    } else {
      compiled->device = entry.make(device_options);
      compiled->executable = make_executable(std::move(graph), {{{compiled->device.get(), entry.name}}});
      compiled->notices = compiled->device->notices();
    }
  });
  return CompiledModel(compiled);
}

const std::string& CompiledModel::device() const { return impl_->device_name; }
const std::vector<std::string>& CompiledModel::notices() const { return impl_->notices; }
const std::vector<TensorInfo>& CompiledModel::inputs() const { return impl_->ports.inputs; }
const std::vector<TensorInfo>& CompiledModel::outputs() const { return impl_->ports.outputs; }
const std::vector<TensorInfo>& CompiledModel::states() const { return impl_->ports.states; }

}  // namespace brink
