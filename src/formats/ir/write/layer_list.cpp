#include "formats/ir/write/layer_list.h"

#include <algorithm>
#include <unordered_set>

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/ir/element_types.h"
#include "ops/core/elements.h"
#include "ops/movement/reshape.h"

namespace brink::formats::ir {

Wires LayerList::add_all(std::string_view type, int opset, Wires inputs, Attributes data,
                         const std::vector<ElementType>& outputs) {
  if (!has_opset(opset)) {
    throw Unsupported("it takes {} of opset {}, and OpenVINO {} ends with opset {}", type, opset, target_.release,
                      target_.newest_opset);
  }
  Layer layer{format("{}/{}", scope_, type), std::string(type), format("opset{}", opset), std::move(data),
              std::move(inputs)};
  Wires wires;
  for (const ElementType output : outputs) {
    wires.push_back({layers_.size(), layer.outputs.size()});
    layer.outputs.push_back({output});
  }
  layers_.push_back(std::move(layer));
  return wires;
}

Wire LayerList::add(std::string_view type, int opset, Wires inputs, Attributes data,
                    std::optional<ElementType> output) {
  if (!output) output = element(inputs.at(0));
  return add_all(type, opset, std::move(inputs), std::move(data), {*output})[0];
}

Wire LayerList::combine(std::string_view type, Wire a, Wire b, std::optional<ElementType> output) {
  return add(type, 1, {a, b}, {{"auto_broadcast", "numpy"}}, output);
}

Wire LayerList::parameter(const std::string& name, ElementType element, const Shape& shape) {
  const Wire wire =
      add("Parameter", 1, {}, {{"shape", shape_text(shape)}, {"element_type", type_text(element)}}, element);
  layer(wire).name = name;
  port(wire).shape = shape;
  return wire;
}

Wire LayerList::constant(const Tensor& tensor) {
  const Wire wire = add("Const", 1, {}, {}, tensor.type());
  layer(wire).constant = tensor;
  port(wire).shape = tensor.shape();
  return wire;
}

Wire LayerList::compressed(const Tensor& halves) {
  const Wire wire = add("Convert", 1, {constant(halves)}, {{"destination_type", "f32"}}, ElementType::f32);
  layer(wire).decompresses = true;
  port(wire).shape = halves.shape();
  return wire;
}

Wire LayerList::integers(const Ints& values) { return constant(integer_list(values)); }
Wire LayerList::integer(int64_t value) { return constant(from_integers(ElementType::i64, {}, Ints{value})); }
Wire LayerList::scalar_like(Wire like, double value) { return constant(filled(element(like), {}, value)); }

Wire LayerList::select(Wire condition, Wire a, Wire b) {
  return add("Select", 1, {condition, a, b}, {{"auto_broadcast", "numpy"}}, element(a));
}

Wire LayerList::opaque_copy(Wire x) {
  return add(element(x) == ElementType::boolean ? "LogicalOr" : "Maximum", 1, {x, x},
             {{"auto_broadcast", "numpy"}, {kWorkaround, kWorkaroundVersion}});
}

Wire LayerList::corrected(Wire is_sound, Wire exact, Wire plain) {
  const Wire y = select(is_sound, exact, plain);
  layer(y).data.add({kWorkaround, kWorkaroundVersion});
  return y;
}

Wire LayerList::convert(Wire x, ElementType to) {
  if (element(x) == to) return x;
  if (const Tensor known = value(x)) return constant(converted(known, to));
  return add("Convert", 1, {x}, {{"destination_type", type_text(to)}}, to);
}

Wire LayerList::reshape(Wire x, const Ints& sizes) {
  if (port(x).shape == Shape(sizes)) return x;
  if (const Tensor* tensor = stored(x))
    return stored_like(x, Op(ops::Reshape{}).evaluate(std::array{*tensor, integer_list(sizes)})[0]);
  return add("Reshape", 1, {x, integers(sizes)}, {{"special_zero", false}});
}

Wire LayerList::transpose(Wire x, const Ints& order) {
  if (const Tensor* tensor = stored(x)) return stored_like(x, ops::transposed(*tensor, order));
  return add("Transpose", 1, {x, integers(order)});
}

Wire LayerList::take(Wire x, const Ints& indices, int64_t axis) {
  if (const Tensor* tensor = stored(x))
    return stored_like(x, ops::take_along(*tensor, Axis(axis).in(tensor->rank()), indices));
  return gather(x, integers(indices), axis);
}

Wire LayerList::gather(Wire x, Wire indices, int64_t axis) {
  const Tensor known = value(indices);
  if (known && std::ranges::any_of(to_integers(known), [](int64_t index) { return index < 0; }))
    return add("Gather", 8, {x, indices, integer(axis)}, {{"batch_dims", 0}});
  return add("Gather", 1, {x, indices, integer(axis)});
}

/// StridedSlice has an entry for each axis up to the last that it cuts, and masks for the bounds that it ignores.
Wire LayerList::sliced_by(Wire x, Wire starts, Wire ends, const Ints& axes, const Ints& steps) {
  if (axes.empty()) return x;
  if (std::ranges::min(axes) < 0)
    return add("Slice", 8, {x, starts, ends, integers(steps.empty() ? Ints(axes.size(), 1) : steps), integers(axes)});
  const size_t length = std::ranges::max(axes) + 1;
  const Tensor known_ends = value(ends);
  Ints entries(length), strides(length, 1), begin_mask(length, 1), end_mask(length, 1);
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const int64_t axis = axes[i];
    entries[axis] = i;
    if (!steps.empty()) strides[axis] = std::clamp<int64_t>(steps[i], -INT32_MAX, INT32_MAX);
    const double reach = known_ends ? real_at(known_ends, i) * (strides[axis] > 0 ? 1 : -1) : 0;
    begin_mask[axis] = 0;
    end_mask[axis] = reach >= INT32_MAX ? 1 : 0;
  }
  const auto spread = [&](Wire bounds) {
    const Tensor known = value(bounds);
    if (!known) return axes == first_integers(length) ? bounds : take(bounds, entries, 0);
    const Ints given = to_integers(known);
    Ints all(length);
    for (size_t i = 0; i < axes.size(); ++i) all[axes[i]] = std::clamp<int64_t>(given[i], -INT32_MAX, INT32_MAX);
    return integers(all);
  };
  return add("StridedSlice", 1, {x, spread(starts), spread(ends), integers(strides)},
             {{"begin_mask", begin_mask},
              {"end_mask", end_mask},
              {"new_axis_mask", Ints(length, 0)},
              {"shrink_axis_mask", Ints(length, 0)},
              {"ellipsis_mask", Ints(length, 0)}});
}

Wire LayerList::slice(Wire x, const Ints& starts, const Ints& ends, const Ints& axes, const Ints& steps) {
  return sliced_by(x, integers(starts), integers(ends), axes, steps);
}

Wire LayerList::range(Wire start, Wire limit, Wire step) { return add("Range", 1, {start, limit, step}); }

Wire LayerList::all_axes_but(Wire axes, size_t rank) {
  const Wire listed = combine("FloorMod", reshape(axes, {-1}), integer(static_cast<int64_t>(rank)));
  return add("ScatterElementsUpdate", 3,
             {integers(Ints(rank, 1)), listed, repeat(integer(0), shape_of(listed)), integer(0)});
}

Wire LayerList::zero_padded(Wire x, const Ints& before, const Ints& after) {
  return add("Pad", 1, {x, integers(before), integers(after)}, {{"pad_mode", "constant"}});
}

Wire LayerList::repeat(Wire value, Wire sizes) { return add("Broadcast", 1, {value, sizes}, {{"mode", "numpy"}}); }

Wire LayerList::shape_of(Wire x) { return add("ShapeOf", 1, {x}, {}, ElementType::i64); }
Wire LayerList::concat(Wires parts, int64_t axis) { return add("Concat", 1, std::move(parts), {{"axis", axis}}); }

const Tensor* LayerList::stored(Wire wire) const {
  const Layer& layer = layers_[wire.layer];
  if (layer.decompresses) return stored(layer.inputs[0]);
  return layer.constant ? &layer.constant : nullptr;
}

Wire LayerList::stored_like(Wire original, const Tensor& tensor) {
  return layer(original).decompresses ? compressed(tensor) : constant(tensor);
}

Tensor LayerList::value(Wire wire) const {
  const Tensor* tensor = stored(wire);
  return tensor != nullptr ? converted(*tensor, element(wire)) : Tensor();
}

Wire LayerList::behind_views(Wire x) const {
  constexpr std::string_view kViews[] = {"Convert",       "Reshape",   "Squeeze", "Unsqueeze",
                                         "Transpose",     "Slice",     "Split",   "Gather",
                                         "VariadicSplit", "Broadcast", "Tile",    "StridedSlice"};
  while (std::ranges::count(kViews, layers_[x.layer].type) != 0) x = layers_[x.layer].inputs[0];
  return x;
}

Layers LayerList::finish() {
  std::vector<bool> needed(layers_.size());
  for (size_t i = layers_.size(); i-- > 0;) {
    const std::string& type = layers_[i].type;
    needed[i] = needed[i] || type == "Parameter" || type == "Result" || type == "Assign";
    if (!needed[i]) continue;
    for (const Wire input : layers_[i].inputs) needed[input.layer] = true;
  }
  Layers kept;
  std::vector<size_t> positions(layers_.size());
  std::unordered_set<std::string> names;
  std::vector<bool> is_named(layers_.size());
  const auto keep_name = [&](size_t i) {
    is_named[i] = is_named[i] || (!layers_[i].name.empty() && names.insert(layers_[i].name).second);
  };
  // An old release knows inputs and outputs by their layers' names, and the name of a random layer chooses its numbers.
  for (size_t i = 0; i < layers_.size() && target_.is_old(); ++i) {
    if (layers_[i].is("Parameter")) keep_name(i);
    if (layers_[i].is("Result")) keep_name(layers_[i].inputs[0].layer);
  }
  for (size_t i = 0; i < layers_.size(); ++i) {
    if (needed[i] && layers_[i].data.has("op_seed")) keep_name(i);
  }
  for (size_t i = 0; i < layers_.size(); ++i) {
    if (!needed[i]) continue;
    positions[i] = kept.size();
    Layer& layer = kept.emplace_back(std::move(layers_[i]));
    for (Wire& input : layer.inputs) input.layer = positions[input.layer];
    while (!is_named[i] && (layer.name.empty() || !names.insert(layer.name).second))
      layer.name += format("_{}", positions[i]);
  }
  layers_.clear();
  return kept;
}

}  // namespace brink::formats::ir
