#include "api/compiled_model_impl.h"
#include "api/extensions/extensions_access.h"
#include "api/in_file.h"
#include "api/model/model_impl.h"
#include "api/model_summary.h"
#include "api/unsupported.h"
#include "compile/compile.h"
#include "compile/source_tracer.h"
#include "compile/state_specs.h"
#include "devices/reference/reference.h"

namespace brink {

CompiledModel Model::compile(std::string_view device, const CompileOptions& options) const& {
  return Model(*this).compile(device, options);
}

CompiledModel Model::compile(std::string_view device, const CompileOptions& options) && {
  const DeviceChoice choice(device, options);
  std::vector<std::string> unused;
  impl_ = ExtensionsAccess::for_devices(std::move(*this), choice, unused).impl_;
  refuse_unsupported(*this);
  const auto compiled =
      std::make_shared<CompiledModel::Impl>(CompiledModel::Impl{impl_->path, choice.name(), impl_->ports, {}});
  compiled->seed = options.seed;
  if (options.counters) compiled->source_flow = trace_sources(impl_->graph, source_nodes_of(impl_->graph));

  in_file(compiled->path, [&] {
    Graph graph = Impl::take_graph(std::move(impl_));
    compiled->states = state_specs(graph, options.max_state_length);
    compiled->devices = choice.open(graph, false);
    compiled->executable = choice.is_reference() ? make_reference_executable(std::move(graph))
                                                 : make_executable(std::move(graph), compiled->devices.placement);
    compiled->notices = compiled->devices.notices();
    compiled->notices.insert(compiled->notices.end(), unused.begin(), unused.end());
  });
  return CompiledModel(compiled);
}

const std::string& CompiledModel::device() const { return impl_->device_name; }
const std::vector<std::string>& CompiledModel::notices() const { return impl_->notices; }
const std::vector<TensorInfo>& CompiledModel::inputs() const { return impl_->ports.inputs; }
const std::vector<TensorInfo>& CompiledModel::outputs() const { return impl_->ports.outputs; }
const std::vector<TensorInfo>& CompiledModel::states() const { return impl_->ports.states; }

}  // namespace brink
