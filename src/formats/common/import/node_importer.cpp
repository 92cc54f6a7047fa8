// A node that cannot be translated does not stop the import: it becomes opaque, with the types that the file declares
// for its outputs, or else with guessed ones. A guess spreads to all that is computed from it. A node that fails on
// guessed operands may be sound, so it becomes opaque too, but is marked as blocked and is not reported.
#include "formats/common/import/node_importer.h"

#include <algorithm>

#include "base/errors.h"
#include "formats/common/import/custom_node.h"
#include "formats/common/offload/pieces.h"
#include "graph/operators/control_flow.h"
#include "graph/operators/opaque.h"

namespace brink::formats {
namespace {

/// The sizes of a new input are free: they are no longer tied to those of the inputs before the cut.
Shape with_own_symbols(const Shape& shape) {
  if (!shape.is_ranked()) return shape;
  Dims dims = shape.dims();
  for (Dim& dim : dims) {
    if (!dim.is_known()) dim = Dim::unknown();
  }
  return dims;
}

/// A translator leaves opaque nodes of its own where it imports a subgraph or a function.
bool holds_opaque(const Op& op) {
  const std::vector<const Graph*> bodies = ops::bodies_of(op);
  return op.is<ops::Opaque>() || std::any_of(bodies.begin(), bodies.end(),
                                             [](const Graph* body) { return !ops::unsupported_nodes(*body).empty(); });
}

}  // namespace

NodeImporter::NodeImporter(const ImportContext& context, const NodeOrder& order)
    : context_(context), order_(order), graph_(context.builder.graph()) {
  const SourceGraph& source = context.source;
  for (ChosenInput& chosen : context.boundary.inputs()) {
    if (chosen.is_cut) continue;
    add_chosen_input(graph_, chosen, source.inputs[context.index.find(chosen.place.tensor)->index].second);
  }
  for (const auto& [name, type] : source.inputs) {
    if (!context.boundary.supplies({name})) values_[name] = graph_.add_input(name, type);
  }
  for (const size_t node : order.needed)
    read_.insert(source.nodes[node].inputs.begin(), source.nodes[node].inputs.end());
  for (const auto& [name, tensor] : context.boundary.outputs()) read_.insert(tensor);
}

std::optional<TensorType> NodeImporter::type_before_cut(const std::string& tensor) {
  const auto declared = context_.translator.declared_type(tensor);
  const bool is_imported = values_.contains(tensor) || context_.index.is(tensor, Definition::Kind::constant);
  const ValueId value = is_imported && !guessed_.contains(tensor) ? value_of(tensor) : ValueId{};
  if (!value || (declared && !graph_.shape(value).is_ranked())) return declared;
  TensorType type = graph_.fact(value).type;
  type.shape = with_own_symbols(type.shape);
  return type;
}

ValueId NodeImporter::value_of(const std::string& tensor) {
  if (const auto found = values_.find(tensor); found != values_.end()) return found->second;
  const ValueId value = graph_.add_constant(context_.translator.constant(tensor));
  graph_.add_name(value, {tensor});
  return values_[tensor] = value;
}

ValueId NodeImporter::read(const Place& place) {
  if (place.tensor.empty()) return {};
  ChosenInput* chosen = context_.boundary.find(place);
  if (chosen == nullptr) return value_of(place.tensor);
  if (!chosen->value) add_chosen_input(graph_, *chosen, type_before_cut(place.tensor));
  return chosen->value;
}

ValueIds NodeImporter::translate(size_t node, const ValueIds& inputs) {
  std::optional<ValueIds> custom = import_stored_piece(context_, node, inputs);
  if (!custom) custom = import_custom_node(context_, node, inputs);
  ValueIds outputs = custom ? std::move(*custom) : context_.translator.translate(node, context_.builder, inputs);
  const auto& names = context_.source.nodes[node].outputs;
  for (size_t i = outputs.size(); i < names.size(); ++i) {
    if (!names[i].empty() && read_.contains(names[i])) throw Unsupported("brink does not compute its output {}", i);
  }
  outputs.resize(names.size());
  return outputs;
}

std::pair<ValueId, bool> NodeImporter::operand(const Place& place) {
  ChosenInput* chosen = context_.boundary.find(place);
  if (chosen != nullptr) chosen->is_read = true;
  return {read(place), chosen == nullptr && guessed_.contains(place.tensor)};
}

void NodeImporter::define(const std::string& tensor, ValueId value, bool is_guessed) {
  values_[tensor] = value;
  // A reader's made-up tensors start with '^'. The user's model has no such name.
  if (value && !tensor.starts_with('^')) graph_.add_name(value, {tensor});
  if (is_guessed) guessed_.insert(tensor);
}

void NodeImporter::import_node(size_t node, std::string_view remark) {
  const bool is_needed = order_.is_needed[node];
  const SourceNode& source = context_.source.nodes[node];
  const Origin origin = context_.index.origin(node);
  context_.builder.set_origins({origin});
  ValueIds inputs;
  ValueIds outputs;
  bool guessed = false;
  try {
    for (size_t port = 0; port < source.inputs.size(); ++port) {
      const Place place = context_.index.reading(node, port);
      guessed = guessed || (guessed_.contains(place.tensor) && !context_.boundary.supplies(place));
      inputs.push_back(read(place));
      if (ChosenInput* chosen = is_needed ? context_.boundary.find(place) : nullptr) chosen->is_read = true;
    }
    const size_t first_new = graph_.nodes().size();
    outputs = translate(node, inputs);
    for (size_t i = first_new; i < graph_.nodes().size(); ++i) guessed = guessed || holds_opaque(graph_.nodes()[i].op);
  } catch (const Error& error) {
    const std::string prefix = describe(origin) + ": ";
    std::string_view reason = error.what();
    if (reason.starts_with(prefix)) reason.remove_prefix(prefix.size());
    if (error.kind() != Error::Kind::unsupported && is_needed && !guessed) {
      throw Error(error.kind(), prefix + std::string(reason), error.remedies());
    }
    const bool blocked = guessed && !reason.starts_with(kNoSuchOperator);
    ops::Opaque opaque{.type = origin.op,
                       .reason = std::string(reason).append(remark),
                       .blocked = blocked,
                       .remedies = Hint("{}", error).remedies};
    guessed = !declare_outputs(source, inputs, opaque.outputs);
    outputs = context_.builder.emit_all(std::move(opaque), inputs);
  }
  for (size_t i = 0; i < source.outputs.size(); ++i) {
    if (!source.outputs[i].empty()) define(source.outputs[i], outputs[i], guessed);
  }
}

/// Returns whether the file declares them all.
bool NodeImporter::declare_outputs(const SourceNode& node, const ValueIds& inputs,
                                   std::vector<TensorType>& types) const {
  const TensorType guess{.element = !inputs.empty() && inputs[0] ? graph_.element(inputs[0]) : ElementType::f32};
  bool all_declared = true;
  for (const std::string& name : node.outputs) {
    const auto declared = context_.translator.declared_type(name);
    all_declared = all_declared && declared && declared->shape.is_ranked();
    types.push_back(declared.value_or(guess));
  }
  return all_declared;
}

}  // namespace brink::formats
