#include "formats/onnx/writer.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/common/encoding/transposed_name.h"
#include "formats/onnx/ml_domain.h"
#include "formats/onnx/tensors.h"
#include "formats/onnx/write/legalize.h"
#include "formats/onnx/write/ml.h"
#include "formats/onnx/write/operators.h"
#include "formats/onnx/write/random.h"
#include "formats/onnx/write/weights.h"
#include "formats/onnx/write/written_weights.h"
#include "graph/operators/control_flow.h"
#include "graph/operators/opaque.h"
#include "ops/quantized/unpack_nibbles.h"

namespace brink::formats::onnx {
namespace {

using Names = std::vector<std::string>;

/// Hands out each name once.
class NameSpace {
 public:
  bool has(const std::string& name) const { return repeats_.contains(name); }

  /// `wanted`, with a number added if it is taken.
  std::string claim(const std::string& wanted) {
    std::string name = wanted;
    while (!repeats_.emplace(name, 0).second) name = format("{}_{}", wanted, ++repeats_[wanted]);
    return name;
  }

 private:
  std::unordered_map<std::string, int64_t> repeats_;
};

/// What the main graph and its subgraphs share.
struct ModelParts {
  int64_t opset;
  NameSpace tensors = {};
  NameSpace nodes = {};
  /// The large constants of all graphs. They belong to the main one, where subgraphs can see them.
  std::vector<Weight> weights = {};
  WrittenWeights written = {};
  /// What subgraphs may still hold themselves. It cannot go to external data, and a file has at most 2 GiB.
  size_t local_bytes_left = size_t{1} << 30;
  /// Those beside the standard one, with their versions.
  std::map<std::string, int64_t> domains = {};
  /// The entries of the metadata that nodes stand for.
  std::set<std::string> spelt_entries = {};
};

constexpr int64_t kUsualOpset = 17;

/// Raises `opset` to what the nodes need, and lists those that no opset has, or not the `chosen` one.
void survey(const Graph& graph, std::optional<int64_t> chosen, int64_t& opset,
            std::vector<ops::UnsupportedNode>& refused) {
  for (const Node& node : graph.nodes()) {
    try {
      const Spelling spelling = spell(graph, node, chosen.value_or(kUsualOpset));
      opset = std::max(opset, spelling.least_opset);
      if (chosen && spelling.least_opset > *chosen) {
        throw Unsupported("it takes a form of {} that came with opset {}", spelling.op, spelling.least_opset);
      }
    } catch (const Error& error) {
      const auto* opaque = node.op.as<ops::Opaque>();
      if (opaque != nullptr && opaque->blocked) continue;
      refused.push_back({node.origins.empty() ? Origin{"", std::string(node.op.name())} : node.origins[0], error.what(),
                         Hint("{}", error).remedies});
    }
    for (const Graph* body : ops::bodies_of(node.op)) survey(*body, chosen, opset, refused);
  }
}

/// The oldest IR version that knows the opset.
int64_t ir_version(int64_t opset) {
  constexpr int64_t kFirstOpsets[] = {12, 15, 19, 21, 23, 24, 25};
  return 6 + std::ranges::count_if(kFirstOpsets, [&](int64_t first) { return first <= opset; });
}

Encoder value_info(const std::string& name, const TensorType& type, bool names_sizes, bool is_text = false) {
  Encoder tensor;
  tensor.integer(1, is_text ? kStringDataType : data_type(type.element));
  if (type.shape.is_ranked()) {
    Encoder shape;
    for (const Dim& dim : type.shape.dims()) {
      Encoder size;
      if (dim.is_known()) {
        size.integer(1, dim.value());
      } else if (const std::string symbol = to_string(dim); names_sizes && symbol.find('?') == std::string::npos) {
        size.text(2, symbol);
      }
      shape.message(1, size);
    }
    tensor.message(2, shape);
  }
  return Encoder().text(1, name).message(2, Encoder().message(1, tensor));
}

class GraphEncoder {
 public:
  GraphEncoder(ModelParts& model, const Graph& graph) : model_(model), graph_(graph), names_(graph.value_count()) {}

  Encoder encode_main() {
    for (const Port& port : graph_.inputs()) add_input(port.value, claim_port(port.name), true);
    Names outputs;
    for (const Port& port : graph_.outputs()) {
      const bool is_that_input = names_[port.value.index] == port.name;
      outputs.push_back(is_that_input ? port.name : claim_port(port.name));
      if (graph_.producer(port.value) != nullptr && names_[port.value.index].empty() && !labelled_output(graph_, port))
        names_[port.value.index] = port.name;
    }
    add_nodes();
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!add_labelled_output(graph_.outputs()[i])) add_output(graph_.outputs()[i].value, outputs[i], true);
    }
    return encoded_.text(2, graph_.info.name.empty() ? "main" : graph_.info.name);
  }

  /// The body's first `parameters` inputs stay inputs, and the rest are the outer tensors `captured`.
  Encoder encode_body(size_t parameters, const Names& captured, bool ignores_condition = false) {
    is_body_ = true;
    local_ = parts_of_dequantized_matrices(graph_);
    for (size_t i = 0; i < graph_.inputs().size(); ++i) {
      const ValueId value = graph_.inputs()[i].value;
      if (i < parameters) {
        add_input(value, model_.tensors.claim(graph_.inputs()[i].name), false);
      } else {
        names_[value.index] = captured[i - parameters];
      }
    }
    add_nodes();
    for (size_t i = 0; i < graph_.outputs().size(); ++i) {
      // ONNX Runtime obeys the body's condition even in a loop that has none.
      const ValueId value = (i == 0 && ignores_condition ? graph_.inputs()[1] : graph_.outputs()[i]).value;
      add_output(value, model_.tensors.claim(graph_.outputs()[i].name), false);
    }
    return encoded_.text(2, "body");
  }

 private:
  std::string claim_port(const std::string& name) {
    if (name.empty() || model_.tensors.has(name)) {
      throw Unsupported("ONNX needs every input and output to have a name of its own, and '{}' is not", name);
    }
    return model_.tensors.claim(name);
  }

  void add_input(ValueId value, const std::string& name, bool names_sizes) {
    names_[value.index] = name;
    encoded_.message(11, value_info(name, graph_.fact(value).type, names_sizes));
  }

  void add_output(ValueId value, const std::string& name, bool names_sizes) {
    if (name_of(value) != name) add_node({name_of(value)}, {name}, model_.nodes.claim(name), {"Identity"});
    encoded_.message(12, value_info(name, graph_.fact(value).type, names_sizes));
  }

  /// Whether the body is to hold this constant itself. If so, it is counted.
  bool takes_local(ValueId value, const Tensor& tensor) {
    if (!local_.contains(value) || tensor.size_bytes() > model_.local_bytes_left) return false;
    model_.local_bytes_left -= tensor.size_bytes();
    return true;
  }

  /// Returns whether the output stands for strings or maps.
  bool add_labelled_output(const Port& port) {
    const auto output = labelled_output(graph_, port);
    if (!output) return false;
    add_node({name_of(port.value)}, {port.name}, model_.nodes.claim(port.name), output->maker);
    encoded_.message(12, output->type ? Encoder().text(1, port.name).message(2, *output->type)
                                      : value_info(port.name, graph_.fact(port.value).type, true, true));
    model_.spelt_entries.insert(output->entry);
    return true;
  }

  std::string add_constant(const std::string& name, const Tensor& tensor, const std::optional<Nibbles>& nibbles = {},
                           bool is_local = false) {
    constexpr size_t kLargestCopiedBytes = 1024;
    if (!is_local && tensor.size_bytes() > kLargestCopiedBytes) {
      model_.weights.push_back({name, tensor, nibbles});
    } else {
      encoded_.message(5, encode_tensor({name, tensor, nibbles}));
    }
    return name;
  }

  /// The value's name in the source model, if it has one that is still free.
  std::string claim_name(ValueId value, const std::string& fallback) {
    for (const std::string& name : names_to_write(graph_.value(value))) {
      if (!model_.tensors.has(name)) return model_.tensors.claim(name);
    }
    return model_.tensors.claim(fallback);
  }

  /// A constant is added when it is first read.
  std::string name_of(ValueId value) {
    if (!value) return "";
    std::string& name = names_[value.index];
    if (!name.empty()) return name;
    const Tensor& tensor = graph_.fact(value).constant;
    const Weight* matrix = model_.written.find_transposed(tensor);
    if (matrix == nullptr && takes_local(value, tensor))
      return name = add_constant(claim_name(value, "brink/constant"), tensor, {}, true);
    const Weight* same = is_body_ && !local_.contains(value) ? model_.written.find(tensor) : nullptr;
    if (same != nullptr) return name = same->name;
    name = claim_name(value, "brink/constant");
    if (matrix != nullptr) {
      add_transposed(*matrix, name, tensor.shape());
    } else {
      model_.written.add({add_constant(name, tensor), tensor});
    }
    return name;
  }

  void add_transposed(const Weight& matrix, const std::string& name, const Ints& shape) {
    const std::string turned = shape.size() == 2 ? name : model_.tensors.claim(name + "/matrix");
    add_node({matrix.name}, {turned}, model_.nodes.claim(name), {"Transpose"});
    if (turned == name) return;
    const Tensor sizes = from_integers(ElementType::i64, {std::ssize(shape)}, shape);
    add_node({turned, add_constant(model_.tensors.claim("brink/constant"), sizes)}, {name}, model_.nodes.claim(name),
             {"Reshape"});
  }

  void add_node(const Names& inputs, const Names& outputs, const std::string& name, const Spelling& spelling) {
    Encoder node;
    for (const std::string& input : inputs) node.text(1, input);
    for (const std::string& output : outputs) node.text(2, output);
    node.text(3, name).text(4, spelling.op);
    if (!spelling.domain.empty()) {
      node.text(7, spelling.domain);
      int64_t& version = model_.domains[spelling.domain];
      version = std::max(version, spelling.domain_version);
    }
    for (const Encoder& attribute : spelling.attributes) node.message(5, attribute);
    encoded_.message(1, node);
  }

  /// Moves the inputs that the bodies capture out of `inputs`.
  void add_bodies(const Op& op, Names& inputs, Spelling& spelling) {
    const auto take_from = [&](size_t first) {
      inputs.resize(std::max(inputs.size(), first));
      Names captured(inputs.begin() + static_cast<int64_t>(first), inputs.end());
      inputs.resize(first);
      return captured;
    };
    if (const auto* branch = op.as<ops::If>()) {
      const Names captured = take_from(1);
      spelling.set_graph("then_branch", GraphEncoder(model_, *branch->then_body).encode_body(0, captured));
      spelling.set_graph("else_branch", GraphEncoder(model_, *branch->else_body).encode_body(0, captured));
    } else if (const auto* loop = op.as<ops::Loop>()) {
      const size_t parameters = 2 + loop->carried;
      const Names captured = take_from(parameters);
      spelling.set_graph("body",
                         GraphEncoder(model_, *loop->body).encode_body(parameters, captured, inputs[1].empty()));
    }
  }

  void add_nodes() {
    // A random node's name chooses its numbers, so the nodes that were made for it must not take that.
    std::map<const Node*, std::string> reserved;
    for (const Node& node : graph_.nodes()) {
      if (const auto* source = written_source(node.op)) reserved[&node] = model_.nodes.claim(source->name);
    }
    for (const Node& node : graph_.nodes()) {
      if (const auto* unpack = node.op.as<ops::UnpackNibbles>()) {
        const Tensor codes = unpack->nibbles.standard_codes(*graph_.constant(node.inputs[0]));
        names_[node.outputs[0].index] = add_constant(claim_name(node.inputs[0], "brink/constant"), codes,
                                                     unpack->nibbles, takes_local(node.outputs[0], codes));
        continue;
      }
      Spelling spelling = spell(graph_, node, model_.opset);
      const std::string name =
          node.origins.empty() || node.origins[0].name.empty() ? spelling.op : node.origins[0].name;
      Names inputs;
      for (const ValueId input : spelling.inputs) inputs.push_back(name_of(input));
      for (const Tensor& constant : spelling.constants) {
        inputs.push_back(add_constant(model_.tensors.claim("brink/constant"), constant));
      }
      add_bodies(node.op, inputs, spelling);
      Names outputs;
      for (const ValueId output : node.outputs) {
        if (names_[output.index].empty())
          names_[output.index] = claim_name(output, format("{}/{}_result", name, spelling.op));
        outputs.push_back(names_[output.index]);
      }
      add_node(inputs, outputs, reserved.contains(&node) ? reserved[&node] : model_.nodes.claim(name), spelling);
      if (!spelling.domain.empty()) declare_types(node);
    }
  }

  /// No reader can infer a custom node's outputs without its code. What is stated holds for the inputs stated with it.
  void declare_types(const Node& node) {
    if (declared_.empty()) {
      for (const Port& port : graph_.inputs()) declared_.insert(names_[port.value.index]);
      for (const Port& port : graph_.outputs()) declared_.insert(port.name);
    }
    for (const ValueIds* values : {&node.inputs, &node.outputs}) {
      for (const ValueId value : *values) {
        if (!value || graph_.constant(value) != nullptr || !declared_.insert(names_[value.index]).second) continue;
        encoded_.message(13, value_info(names_[value.index], graph_.fact(value).type, true));
      }
    }
  }

  ModelParts& model_;
  const Graph& graph_;
  bool is_body_ = false;
  std::set<ValueId> local_;
  /// By value index.
  Names names_;
  std::set<std::string> declared_;
  Encoder encoded_;
};

}  // namespace

WrittenModel write(const Graph& graph, const std::string& path, const WriteOptions& options) {
  const int64_t newest = options.opset.value_or(kNewestOpset);
  Graph legal = legalized(graph, newest);
  ModelParts parts{options.opset.value_or(kUsualOpset)};
  std::vector<ops::UnsupportedNode> refused;
  survey(legal, options.opset, parts.opset, refused);
  try {
    std::vector<Hint> hints;
    if (parts.opset > newest) {
      hints.emplace_back("give {}, or cut the model with {} and {}",
                         Remedy{Remedy::save_opset, {format("{}", parts.opset)}}, Remedy::outputs, Remedy::inputs);
    }
    ops::refuse(refused, hints);
  } catch (const Error& error) {
    throw with_context(
        error, options.opset ? format("cannot be written as ONNX of opset {}", newest) : "cannot be written as ONNX");
  }
  if (const auto shifted = with_unsigned_bytes(graph, parts.opset)) legal = legalized(*shifted, newest);
  const Encoder main = GraphEncoder(parts, legal).encode_main();

  Encoder model;
  model.integer(1, ir_version(parts.opset)).text(2, "brink").message(8, Encoder().text(1, "").integer(2, parts.opset));
  for (const auto& [domain, version] : parts.domains) model.message(8, Encoder().text(1, domain).integer(2, version));
  for (const auto& [key, value] : graph.info.metadata) {
    if (!parts.spelt_entries.contains(key)) model.message(14, Encoder().text(1, key).text(2, value));
  }
  return {write_model_file(path, model, main, parts.weights, options.largest_file_bytes), parts.opset};
}

}  // namespace brink::formats::onnx
