#include "formats/common/import/declared_types.h"

#include <algorithm>

namespace brink::formats {
namespace {

/// The shape that the file gives a tensor, whatever the user has chosen.
std::optional<Shape> stated_shape(const ImportContext& context, const std::string& tensor) {
  if (context.index.is(tensor, Definition::Kind::input))
    return context.source.inputs[context.index.find(tensor)->index].second.shape;
  const auto declared = context.translator.declared_type(tensor);
  return declared && declared->shape.is_ranked() ? std::optional(declared->shape) : std::nullopt;
}

/// Whether the user has changed a size that the file fixes, so that the shapes in the file may no longer hold.
bool contradicts_file(const ImportContext& context) {
  return std::ranges::any_of(context.boundary.inputs(), [&](const ChosenInput& chosen) {
    const auto stated = stated_shape(context, chosen.place.tensor);
    return chosen.choice->shape && (!stated || !compatible(*stated, *chosen.choice->shape));
  });
}

/// `shape` with the sizes that the user has chosen in place of those that the file names.
Shape with_chosen_sizes(const ImportContext& context, const Shape& shape) {
  if (!shape.is_ranked()) return shape;
  Dims dims = shape.dims();
  for (const ChosenInput& chosen : context.boundary.inputs()) {
    const auto stated = stated_shape(context, chosen.place.tensor);
    if (!chosen.choice->shape || !stated || !stated->is_ranked()) continue;
    for (size_t axis = 0; axis < stated->rank(); ++axis) {
      const std::string name = to_string((*stated)[axis]);
      for (size_t i = 0; i < dims.size(); ++i) {
        const bool is_same = to_string(dims[i]) == name && (name != "?" || (i == 0 && axis == 0));
        if (!dims[i].is_known() && is_same) dims[i] = (*chosen.choice->shape)[axis];
      }
    }
  }
  return dims;
}

}  // namespace

ops::DeclaredTypes declared_types(const ImportContext& context, const SourceNode& node, const ValueIds& inputs) {
  const bool is_outdated = contradicts_file(context);
  bool has_actual_shapes = false;
  ops::DeclaredTypes declared;
  for (size_t i = 0; i < inputs.size(); ++i) {
    std::optional<Shape> shape = inputs[i] ? stated_shape(context, node.inputs[i]) : Shape::unranked();
    const bool is_constant = inputs[i] && context.index.is(node.inputs[i], Definition::Kind::constant);
    has_actual_shapes = has_actual_shapes || (!shape && !is_constant && !is_outdated);
    if (is_constant || (!shape && !is_outdated)) shape = context.builder.shape(inputs[i]);
    declared.inputs.push_back(std::move(shape));
  }
  for (const std::string& name : node.outputs) {
    std::optional<TensorType>& type = declared.outputs.emplace_back(context.translator.declared_type(name));
    if (type && has_actual_shapes) type->shape = with_chosen_sizes(context, type->shape);
  }
  return declared;
}

}  // namespace brink::formats
