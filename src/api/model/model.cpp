#include "brink/model.h"

#include "api/in_file.h"
#include "api/model/model_impl.h"
#include "api/model_access.h"
#include "graph/copier.h"
#include "transform/prepare/preprocess.h"
#include "transform/state/state.h"

namespace brink {
namespace {

/// `pass` is kept in the recipe, so it must own what it needs.
Model transformed(const Model& model, const std::function<Graph(const Graph&)>& pass) {
  Model result = in_file(ModelAccess::path(model),
                         [&] { return ModelAccess::with_graph(model, pass(ModelAccess::graph(model))); });
  if (const auto& [extensions, remake] = ModelAccess::recipe(model); remake) {
    const auto again = [earlier = remake, pass](const Extensions& others) {
      return transformed(earlier(others), pass);
    };
    ModelAccess::set_recipe(result, {extensions, again});
  }
  return result;
}

}  // namespace

const Graph& ModelAccess::graph(const Model& model) { return model.impl_->graph; }
Graph ModelAccess::take_graph(Model model) { return Model::Impl::take_graph(std::move(model.impl_)); }
const std::string& ModelAccess::path(const Model& model) { return model.impl_->path; }

Model ModelAccess::with_graph(const Model& model, Graph graph) {
  Model result = from_graph(std::move(graph), path(model), model.format());
  set_weight_files(result, model.impl_->weight_files);
  set_header(result, header(model));
  set_recipe(result, {recipe(model).extensions});
  return result;
}

Model ModelAccess::from_graph(Graph graph, std::string path, std::string format) {
  return Model(std::make_shared<Model::Impl>(std::move(graph), std::move(path), std::move(format)));
}

void ModelAccess::set_weight_files(Model& model, std::vector<std::string> paths) {
  model.impl_->weight_files = std::move(paths);
}

const std::optional<OnnxHeader>& ModelAccess::header(const Model& model) { return model.impl_->header; }
void ModelAccess::set_header(Model& model, std::optional<OnnxHeader> header) {
  model.impl_->header = std::move(header);
}
std::optional<OnnxHeader> onnx_header(const Model& model) { return ModelAccess::header(model); }

const ModelRecipe& ModelAccess::recipe(const Model& model) { return model.impl_->recipe; }
void ModelAccess::set_recipe(Model& model, ModelRecipe recipe) { model.impl_->recipe = std::move(recipe); }

const std::string& Model::format() const { return impl_->format; }
const std::map<std::string, std::string>& Model::metadata() const { return impl_->graph.info.metadata; }
const std::vector<std::string>& Model::signatures() const { return impl_->graph.info.signatures; }
const std::string& Model::signature() const { return impl_->graph.info.signature; }
const std::vector<TensorInfo>& Model::inputs() const { return impl_->ports.inputs; }
const std::vector<TensorInfo>& Model::outputs() const { return impl_->ports.outputs; }
const std::vector<TensorInfo>& Model::states() const { return impl_->ports.states; }

std::vector<std::string> Model::files() const {
  std::vector<std::string> paths = impl_->weight_files;
  paths.insert(paths.begin(), impl_->path);
  return paths;
}

size_t Model::input_index(std::string_view name) const {
  return in_file(impl_->path, [&] { return index_of(inputs(), name, "input"); });
}

size_t Model::output_index(std::string_view name) const {
  return in_file(impl_->path, [&] { return index_of(outputs(), name, "output"); });
}

Model Model::with_shapes(const std::map<std::string, std::vector<int64_t>>& shapes) const {
  return transformed(*this, [shapes, inputs = inputs()](const Graph& graph) {
    std::vector<Fact> facts;
    for (const Port& port : graph.inputs()) facts.push_back({graph.fact(port.value).type});
    for (const auto& [name, sizes] : shapes)
      facts[index_of(inputs, name, "input")].type.shape = requested_shape(name, sizes);
    return specialized(graph, facts);
  });
}

Model Model::with_preprocessing(const Preprocessing& preprocessing) const {
  return transformed(*this, [=](const Graph& graph) { return add_preprocessing(graph, preprocessing); });
}

Model Model::with_state(const std::vector<StatePair>& pairs) const {
  return transformed(*this, [=](const Graph& graph) { return add_state(graph, pairs); });
}

std::vector<StatePair> Model::cache_pairs() const {
  return in_file(impl_->path, [&] { return find_cache_pairs(impl_->graph); });
}

Model Model::with_recurrent_state(bool start_from_zeros) const {
  return transformed(*this, [=](const Graph& graph) { return add_recurrent_state(graph, start_from_zeros); });
}

}  // namespace brink
