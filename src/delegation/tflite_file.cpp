#include "delegation/tflite_file.h"

#include <algorithm>
#include <set>

#include "api/in_file.h"
#include "api/model_access.h"
#include "formats/tflite/read/translator.h"

namespace brink::delegation {
namespace {

using TensorSet = std::set<const TensorDef*>;

std::vector<size_t> decoders_in(const SubgraphDef& subgraph) {
  std::vector<size_t> decoders;
  TensorSet decoded;
  for (size_t index = 0; index < subgraph.operators.size(); ++index) {
    const OperatorDef& op = subgraph.operators[index];
    if (op.builtin == nullptr || (op.name != "DEQUANTIZE" && op.name != "DENSIFY")) continue;
    if (op.inputs.size() != 1 || op.inputs[0] == nullptr || op.outputs.size() != 1) continue;
    if (op.inputs[0]->data.empty() && !decoded.contains(op.inputs[0])) continue;
    if (std::ranges::count(subgraph.outputs, op.outputs[0]) > 0) continue;
    decoders.push_back(index);
    decoded.insert(op.outputs[0]);
  }
  return decoders;
}

/// The operators for which `is_inside` holds, with the tensors that cross their border as inputs and outputs.
SubgraphDef subgraph_of(const SubgraphDef& whole, const std::vector<bool>& is_inside, const TflitePart& part) {
  TensorSet given(whole.inputs.begin(), whole.inputs.end());
  TensorSet wanted(whole.outputs.begin(), whole.outputs.end());
  for (size_t index = 0; index < whole.operators.size(); ++index) {
    if (is_inside[index]) continue;
    given.insert(whole.operators[index].outputs.begin(), whole.operators[index].outputs.end());
    wanted.insert(whole.operators[index].inputs.begin(), whole.operators[index].inputs.end());
  }

  SubgraphDef result{.name = whole.name, .tensors = whole.tensors};
  const auto own = [&](const TensorDef* tensor) {
    return tensor == nullptr ? nullptr : &result.tensors[static_cast<size_t>(tensor - whole.tensors.data())];
  };
  for (const size_t index : part.operators) {
    for (const TensorDef* input : whole.operators[index].inputs) {
      if (given.erase(input) == 0) continue;
      if (part.shapes.contains(input->name)) {
        own(input)->signature = part.shapes.at(input->name);
        own(input)->has_rank = true;
      }
      result.inputs.push_back(own(input));
    }
    for (const TensorDef* output : whole.operators[index].outputs) {
      if (wanted.erase(output) > 0) result.outputs.push_back(own(output));
    }
  }
  for (size_t index = 0; index < whole.operators.size(); ++index) {
    if (!is_inside[index]) continue;
    OperatorDef& op = result.operators.emplace_back(whole.operators[index]);
    std::ranges::transform(op.inputs, op.inputs.begin(), own);
    std::ranges::transform(op.outputs, op.outputs.begin(), own);
  }
  return result;
}

}  // namespace

TfliteFile::TfliteFile(std::string_view bytes, const std::string& name)
    : file_(MappedFile::from_memory(std::string(bytes), name)),
      hash_(hash_bytes(bytes)),
      subgraphs_(in_file(name, [&] { return formats::tflite::parse_model(file_.bytes(), {}).subgraphs; })) {
  for (const SubgraphDef& subgraph : subgraphs_) decoders_.push_back(decoders_in(subgraph));
}

std::optional<Model> TfliteFile::read(const TflitePart& part) const {
  const SubgraphDef& whole = subgraphs_.at(part.subgraph);
  std::vector<bool> is_inside(whole.operators.size());
  for (const size_t index : part.operators) is_inside.at(index) = true;
  for (const size_t index : decoders(part.subgraph)) is_inside[index] = true;
  formats::tflite::ModelDef alone;
  for (const TensorDef* output : alone.subgraphs.emplace_back(subgraph_of(whole, is_inside, part)).outputs) {
    alone.outputs.emplace_back(output->name, output);
  }
  if (alone.outputs.empty()) return std::nullopt;
  return in_file(name(), [&] {
    return ModelAccess::from_graph(formats::tflite::import_model(alone, file_, {}), name(), "TFLite");
  });
}

Hash128 TfliteFile::hash_of(const TflitePart& part) const {
  return hash_bytes(format("{} {} {}", hash_, part.subgraph, part.operators));
}

HostNode host_node_of(const OperatorDef& op) {
  HostNode node{op.outputs.empty() ? std::string(op.name) : op.outputs[0]->name, std::string(op.name)};
  for (const TensorDef* output : op.outputs) node.outputs.push_back(output->name);
  return node;
}

}  // namespace brink::delegation
