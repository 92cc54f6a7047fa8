#pragma once

#include "execute/binding/view.h"
#include "execute/gpu/machine.h"
#include "program/weights.h"

namespace brink::gpu {

/// Between views of one shape.
struct Copy {
  View from;
  View to;
};

/// A program's weights on the device, which all its blocks and requests share. Each form of a weight is made when a
/// binding first asks for it, and is known by the weight's id and by where its elements go.
class DeviceWeights {
 public:
  explicit DeviceWeights(Machine& machine) : machine_(&machine) {}

  /// A buffer of the type and size of `layout`, with zeros where `copies` put no element of the weight. Their views
  /// count elements, so their types may differ from that of `data`.
  const Buffer& form(WeightId id, const Tensor& data, const View& layout, std::span<const Copy> copies);
  /// An attribute of `node`, which outlives this, for that argument of its kernel.
  const Buffer& attribute(const void* node, size_t argument, const Tensor& data, ElementType type);
  /// At least that many.
  const Buffer& zeros(int64_t bytes);

 private:
  SharedBuffer upload(const Tensor& tensor, ElementType type) const;

  Machine* machine_;
  OnceTable<SharedBuffer> buffers_;
};

/// As converted(), but where f32 is stored as f16, numbers beyond it become its largest: a mask of -1e9 then still
/// works, where an infinity would give NaN.
Tensor stored_as(const Tensor& tensor, ElementType type, Machine& machine);

}  // namespace brink::gpu
