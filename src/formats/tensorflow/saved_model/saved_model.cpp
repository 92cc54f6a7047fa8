// A SavedModel is imported as the graph that one of its signatures runs. Placeholders with the signature's names take
// the place of the tensors that it feeds, and each variable stands for its value in the checkpoint.
#include "formats/tensorflow/saved_model/saved_model.h"

#include <algorithm>

#include "base/errors.h"
#include "formats/common/encoding/encoder.h"
#include "formats/common/import/signatures.h"
#include "formats/tensorflow/read/flatten.h"
#include "formats/tensorflow/read/translator.h"
#include "formats/tensorflow/saved_model/variables.h"
#include "graph/liveness.h"

namespace brink::formats::tensorflow {
namespace {

constexpr const char* kUsualSignature = "serving_default";

/// The checkpoint, or why there is none. A model that reads no variable needs none.
struct Checkpoint {
  std::optional<Bundle> bundle = {};
  Hint absence = {};
};

Checkpoint checkpoint_beside(const MappedFile& file) {
  if (!file.has_folder()) return {.absence = Hint("the model was given as bytes\n  hint: give its folder instead")};
  MappedFile index;
  try {
    index = MappedFile::open(file.path().substr(0, file.path().rfind('/') + 1) + "variables/variables.index");
  } catch (const Error& error) {
    return {.absence = Hint("{}\n  hint: copy the whole SavedModel, with its folder 'variables'", error)};
  }
  return {Bundle(std::move(index))};
}

Tensor loaded_value(const NodeDef& variable, const LoadedVariables& loaded, const Checkpoint& saved,
                    const MappedFile& file) {
  if (const auto set = loaded.constants.find(variable.name); set != loaded.constants.end())
    return set->second.tensor(file);
  const auto key = loaded.restored.find(variable.name);
  if (key == loaded.restored.end()) {
    throw Unsupported(
        "the SavedModel computes its value on loading, where brink only reads the checkpoint; freeze the model");
  }
  if (!saved.bundle) throw IoError("its value is in the checkpoint, but {}", saved.absence);
  const Tensor value = saved.bundle->tensor(key->second);
  const std::vector<Shape> shapes = variable.attribute("shape").shapes();
  const std::optional<ElementType> element = element_type(variable.type("dtype"));
  // The oldest operator's empty shape means that nothing is known.
  const bool states_shape = element && !shapes.empty() && variable.op != "Variable";
  if ((element && value.type() != *element) || (states_shape && !compatible(shapes[0], value.shape()))) {
    throw InvalidModel("it is {}, but the checkpoint has {}\n  hint: the folder 'variables' belongs to another model",
                       TensorType{*element, states_shape ? shapes[0] : Shape::unranked()}, value);
  }
  return value;
}

/// Empty where the user names the outputs, and there is no signature to prefer.
std::string chosen_signature(const std::vector<std::string>& names, const ReadOptions& options) {
  if (!options.signature.empty()) return names[find_signature(names, options.signature)];
  if (std::ranges::find(names, kUsualSignature) != names.end()) return kUsualSignature;
  if (names.size() == 1) return names[0];
  if (!options.outputs.empty()) return {};
  if (names.empty()) {
    throw InvalidArgument(
        "the SavedModel has no signature\n  hint: save it with tf.saved_model.save(model, folder, "
        "signatures=function); "
        "for a graph of TensorFlow 1, name the outputs with {}",
        Remedy::outputs);
  }
  throw InvalidArgument("the SavedModel has the signatures {}\n  hint: choose one, as in {}", quoted_list(names),
                        Remedy{Remedy::signature, {names[0]}});
}

/// Gives the graph the inputs and outputs of a signature.
class SignatureBinder {
 public:
  SignatureBinder(std::vector<NodeDef>& nodes, const SignatureDef& signature) : nodes_(nodes) {
    std::vector<std::string> names;
    for (const auto* side : {&signature.inputs, &signature.outputs}) {
      for (const auto& [key, info] : *side) {
        if (info.tensor.node.empty()) {
          throw Unsupported("'{}' of its signature is a sparse or ragged tensor\n  hint: export it with dense ones",
                            key);
        }
        // Many keys are the names of their tensors.
        std::string name = key.ends_with(":0") ? key.substr(0, key.size() - 2) : key;
        std::ranges::replace(name, ':', '_');
        ports_.push_back({names.emplace_back(output_name(name, names)), info, side == &signature.inputs});
      }
    }
    for (const Port& port : ports_) {
      if (port.info.tensor.name() != port.name) move_aside(port.name);
    }
  }

  /// An input that the user knows by the graph's name for it, as the Model Optimizer did, keeps that name.
  void bind(const std::vector<InputChoice>& choices, GraphInterface& interface) {
    std::vector<NodeDef> placeholders;
    for (const Port& port : ports_) {
      if (!port.is_input) continue;
      const Edge fed = port.info.tensor;
      const auto names_it = [&](const InputChoice& choice) { return parse_edge(choice.name).name() == fed.name(); };
      const std::string name = fed.port == 0 && std::ranges::any_of(choices, names_it) ? fed.node : port.name;
      placeholders.push_back(placeholder_for(name, port.info));
      std::erase_if(nodes_, [&](const NodeDef& node) { return node.name == name; });
      for_each_edge([&](Edge& edge) { edge = edge.node == fed.node && edge.port == fed.port ? Edge{name} : edge; });
      interface.inputs.push_back(name);
    }
    nodes_.insert(nodes_.begin(), placeholders.begin(), placeholders.end());
    for (const Port& port : ports_) {
      if (!port.is_input) interface.outputs.emplace_back(port.name, port.info.tensor);
    }
  }

 private:
  struct Port {
    std::string name;
    SignatureTensor info;
    bool is_input;
  };

  template <class Visit>
  void for_each_edge(const Visit& visit) {
    for (NodeDef& node : nodes_) std::ranges::for_each(node.inputs, visit);
    for (Port& port : ports_) visit(port.info.tensor);
  }

  /// A node that has the name of a port, but is not that port, takes another.
  void move_aside(const std::string& name) {
    const std::string other = unused_name(nodes_, name);
    if (other == name) return;
    for_each_edge([&](Edge& edge) { edge.node = edge.node == name ? other : edge.node; });
    for (NodeDef& node : nodes_) {
      if (node.name == name) node.name = other;
      std::ranges::replace(node.controls, name, other);
    }
  }

  NodeDef placeholder_for(const std::string& name, const SignatureTensor& info) {
    const auto fed = std::ranges::find(nodes_, info.tensor.node, &NodeDef::name);
    if (fed == nodes_.end())
      throw InvalidModel("its signature feeds '{}', which is not in the graph", info.tensor.node);
    if (fed->op == "Placeholder") return {.name = name, .op = fed->op, .attributes = fed->attributes};
    NodeDef node{name, "Placeholder"};
    const auto add = [&](std::string_view key, const Encoder& value) {
      node.attributes.emplace_back(key, Attribute(attributes_.emplace_back(value.bytes())));
    };
    add("dtype", Encoder().integer(6, static_cast<int64_t>(info.type)));
    if (info.shape) add("shape", Encoder().text(7, *info.shape));
    return node;
  }

  std::vector<NodeDef>& nodes_;
  std::vector<Port> ports_;
  /// What the attributes of the new placeholders point into.
  std::deque<std::string> attributes_;
};

}  // namespace

Graph import_saved_model(const MappedFile& file, const MappedFile& binary, const ReadOptions& options) {
  MetaGraph meta = parse_meta_graph(binary.bytes(), options.tags);
  std::vector<std::string> names;
  for (const auto& [name, signature] : meta.signatures) names.push_back(name);
  const std::string chosen = chosen_signature(names, options);

  GraphInterface interface;
  SignatureBinder binder(meta.graph.nodes, meta.signatures[chosen]);
  const LoadedVariables loaded = loaded_variables(meta);
  binder.bind(options.inputs, interface);
  if (interface.outputs.empty() && options.outputs.empty()) {
    throw InvalidArgument("the signature '{}' has no outputs\n  hint: choose another with {}", chosen,
                          Remedy::signature);
  }
  const Checkpoint checkpoint = checkpoint_beside(file);
  interface.value_of = [&](const NodeDef& variable) { return loaded_value(variable, loaded, checkpoint, binary); };

  std::vector<std::string> roots = interface.inputs;
  for (const auto& [name, tensor] : interface.outputs) roots.push_back(tensor.node);
  for (const std::string& output : options.outputs) roots.push_back(parse_edge(output).node);
  if (options.outputs.empty()) {
    meta.graph.nodes = nodes_for(meta.graph, roots);
  } else {
    inline_calls(meta.graph.nodes, meta.graph.library);
  }
  interface.states = follow_assignments(meta.graph, roots);

  Graph graph = import_model(meta.graph, interface, binary, options);
  // Keras moves the seeds of its dropout on, even where it draws no numbers.
  if (!graph.states().empty()) graph = without_unread_state(graph);
  graph.info.signatures = std::move(names);
  graph.info.signature = chosen;
  return graph;
}

std::vector<std::string> variable_files(const MappedFile& file) {
  const Checkpoint checkpoint = checkpoint_beside(file);
  return checkpoint.bundle ? checkpoint.bundle->paths() : std::vector<std::string>();
}

}  // namespace brink::formats::tensorflow
