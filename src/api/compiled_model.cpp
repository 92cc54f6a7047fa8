#include "api/compiled_model_access.h"
#include "api/extensions/extensions_access.h"
#include "api/in_file.h"
#include "api/model_access.h"
#include "api/model_summary.h"
#include "api/unsupported.h"
#include "base/metadata_keys.h"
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
  return CompiledModelAccess::compile(std::move(*this), choice, options);
}

CompiledModel CompiledModelAccess::compile(Model model, const DeviceChoice& choice, const CompileOptions& options) {
  std::vector<std::string> unused;
  model = ExtensionsAccess::for_devices(std::move(model), choice, unused);
  refuse_unsupported(model);
  const Graph& source = ModelAccess::graph(model);
  if (const auto notice = source.info.metadata.find(kReadingNotice); notice != source.info.metadata.end())
    unused.push_back(notice->second);
  const auto compiled = std::make_shared<CompiledModel::Impl>(
      CompiledModel::Impl{ModelAccess::path(model), choice.name(), Ports(source), {}});
  compiled->seed = options.seed;
  if (options.counters) compiled->source_flow = trace_sources(source, source_nodes_of(source));

  in_file(compiled->path, [&] {
    Graph graph = ModelAccess::take_graph(std::move(model));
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
