#include "formats/onnx/read/state.h"

#include "base/errors.h"
#include "base/numbers.h"
#include "ops/movement/reshape.h"

namespace brink::formats::onnx {
namespace {

std::string variable_id(const NodeProto& node) {
  const AttributeProto* id = node.find("variable_id");
  if (id != nullptr && id->type == AttributeProto::Type::text) return std::string(id->bytes[0]);
  if (id != nullptr && id->type == AttributeProto::Type::integer) return format("{}", id->integers[0]);
  throw InvalidModel("{} has no attribute 'variable_id'", describe(Origin{node.name, node.op}));
}

TensorType variable_type(NodeReader& n, ValueId initial, const std::optional<TensorType>& declared) {
  TensorType type = initial ? n.fact(initial).type : declared.value_or(TensorType{});
  if (n.has("variable_type")) type.element = parse_element_type(n.text("variable_type")).value_or(type.element);
  n.ignore({"variable_shape"});
  if (type.shape.is_static()) return type;
  const AttributeProto* shape = n.proto().find("variable_shape");
  if (shape != nullptr && shape->type == AttributeProto::Type::text) {
    Dims dims;
    for (const std::string& part : split(shape->bytes[0], ',')) {
      const int64_t size = parse_integer(part).value_or(-1);
      dims.push_back(size < 0 ? Dim::unknown() : size);
    }
    type.shape = dims;
  } else if (shape != nullptr) {
    type.shape = n.integers("variable_shape");
  } else if (declared) {
    type.shape = declared->shape;
  }
  if (type.shape.is_static()) return type;
  throw Unsupported("a state needs a fixed shape\n  hint: give the model's input shapes with {}", Remedy::input_shape);
}

}  // namespace

bool accesses_state(const NodeProto& node) {
  return !node.domain.empty() && (node.op == "ReadValue" || node.op == "Assign");
}

void order_state_accesses(const GraphProto& graph, SourceGraph& source) {
  std::map<std::string, std::string> readings;
  for (const NodeProto& node : graph.nodes) {
    if (accesses_state(node) && node.op == "ReadValue" && !node.outputs.empty()) {
      readings.emplace(variable_id(node), node.outputs[0]);
    }
  }
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const NodeProto& node = graph.nodes[i];
    if (!accesses_state(node) || node.op != "Assign") continue;
    const auto reading = readings.find(variable_id(node));
    if (reading == readings.end()) {
      throw InvalidModel("the variable '{}' is assigned, but no ReadValue node has that id", variable_id(node));
    }
    source.nodes[i].inputs.push_back(reading->second);
    source.effects.push_back(i);
  }
}

ValueId Variables::translate(NodeReader& n, const std::optional<TensorType>& declared) {
  if (n.scope().depth > 0) throw Unsupported("brink keeps state only in the main graph, not in subgraphs or functions");
  const std::string id = variable_id(n.proto());
  n.ignore({"variable_id"});
  if (n.op() == "Assign") {
    // The variable is missing if its ReadValue was cut off or refused.
    if (const auto found = variables_.find(id); found != variables_.end()) {
      if (found->second.is_assigned) throw InvalidModel("the variable '{}' is assigned twice", id);
      found->second.is_assigned = true;
      n.graph().write_state(found->second.state, n.input(0));
    }
    return n.emit(ops::Identity{}, {n.input(0)});
  }

  const ValueId initial = n.optional_input(0);
  const TensorType type = variable_type(n, initial, declared);
  if (const auto found = variables_.find(id); found != variables_.end()) return found->second.value;
  const Tensor known = initial ? value_ahead_of_time(n.graph(), initial) : Tensor();
  const ValueId state = n.graph().add_state(id, known ? known : Tensor(type.element, type.shape.sizes()));
  ValueId value = state;
  if (initial && !known) {
    const ValueId started = n.graph().add_state(id + ".started", Tensor(ElementType::boolean, {}));
    n.graph().write_state(started, ops::scalar(n, ElementType::boolean, 1));
    value = ops::where(n, started, state, initial);
    n.graph().write_state(state, value);
  }
  variables_[id] = {state, value};
  return value;
}

}  // namespace brink::formats::onnx
