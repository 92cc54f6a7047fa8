#pragma once

#include "formats/ir/model.h"
#include "formats/ir/target.h"

namespace brink::formats::ir {

/// Builds the layers of a model or a body. Shorthands that rearrange a constant give a new constant, compressed if the
/// first was, because OpenVINO picks its fast kernels only for weights that it sees directly.
class LayerList {
 public:
  explicit LayerList(const Target& target) : target_(target) {}

  const Target& target() const { return target_; }
  bool has_opset(int opset) const { return opset <= target_.newest_opset; }
  /// The next layers are named "NAME/Type".
  void set_scope(std::string name) { scope_ = std::move(name); }

  /// Throws Unsupported for an opset that the target lacks.
  Wires add_all(std::string_view type, int opset, Wires inputs, Attributes data,
                const std::vector<ElementType>& outputs);
  /// A layer with one output, by default of its first input's type.
  Wire add(std::string_view type, int opset, Wires inputs, Attributes data = {},
           std::optional<ElementType> output = {});
  /// A layer of opset 1 whose two inputs broadcast.
  Wire combine(std::string_view type, Wire a, Wire b, std::optional<ElementType> output = {});

  Wire parameter(const std::string& name, ElementType element, const Shape& shape);
  Wire constant(const Tensor& tensor);
  /// An f16 constant, and the Convert that makes it f32.
  Wire compressed(const Tensor& halves);
  Wire integers(const Ints& values);
  Wire integer(int64_t value);
  Wire scalar_like(Wire like, double value);

  Wire select(Wire condition, Wire a, Wire b);
  /// `x` again, where OpenVINO cannot see through to it.
  Wire opaque_copy(Wire x);
  /// `exact` where it is sound, and otherwise `plain`, which is what OpenVINO gets wrong and all that brink reads.
  Wire corrected(Wire is_sound, Wire exact, Wire plain);
  Wire convert(Wire x, ElementType to);
  Wire reshape(Wire x, const Ints& sizes);
  Wire transpose(Wire x, const Ints& order);
  /// The slices at `indices` along an axis.
  Wire take(Wire x, const Ints& indices, int64_t axis);
  /// Only constant indices may be negative.
  Wire gather(Wire x, Wire indices, int64_t axis);
  /// As in NumPy. `steps` are ones by default.
  Wire sliced_by(Wire x, Wire starts, Wire ends, const Ints& axes, const Ints& steps = {});
  Wire slice(Wire x, const Ints& starts, const Ints& ends, const Ints& axes, const Ints& steps = {});
  /// Its three operands are scalars of one type.
  Wire range(Wire start, Wire limit, Wire step);
  /// For each of `rank` axes, 0 if `axes` lists it and otherwise 1.
  Wire all_axes_but(Wire axes, size_t rank);
  Wire zero_padded(Wire x, const Ints& before, const Ints& after);
  Wire repeat(Wire value, Wire sizes);
  Wire shape_of(Wire x);
  Wire concat(Wires parts, int64_t axis);

  Layer& layer(Wire wire) { return layers_[wire.layer]; }
  OutputPort& port(Wire wire) { return layer(wire).outputs[wire.port]; }
  ElementType element(Wire wire) const { return layers_[wire.layer].outputs[wire.port].element.value(); }
  /// The value of a constant, compressed or not. No tensor for anything else.
  Tensor value(Wire wire) const;
  /// Where `x` comes from, but for layers that OpenVINO may remove, move, or run in place.
  Wire behind_views(Wire x) const;
  size_t size() const { return layers_.size(); }

  /// The layers in order, less those that nothing needs, each with a name of its own.
  Layers finish();

 private:
  /// What the .bin holds for a constant, compressed or not.
  const Tensor* stored(Wire wire) const;
  Wire stored_like(Wire original, const Tensor& tensor);

  Target target_;
  Layers layers_;
  std::string scope_;
};

}  // namespace brink::formats::ir
