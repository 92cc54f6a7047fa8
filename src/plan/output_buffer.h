#pragma once

#include "base/integers.h"
#include "brink/tensor.h"

namespace brink {

/// Memory for a result that is computed again and again. It has two tensors, so that nothing is allocated while the
/// last result is still in use, as it is when it became a state or was fed back as an input.
class OutputBuffer {
 public:
  OutputBuffer() = default;
  /// Allocates both tensors now. Large ones cost nothing until they are written.
  OutputBuffer(ElementType type, const Ints& shape) : current_(type, shape), spare_(type, shape) {}

  /// A tensor that nothing else holds, with any content. The reference is always to the same object.
  Tensor& acquire(ElementType type, const Ints& shape);
  /// The same, holding the elements of `source`.
  Tensor& copy_of(const Tensor& source);

 private:
  Tensor current_;
  Tensor spare_;
};

/// Lets go of the elements, but keeps the room for the shape, so that assigning to it again allocates nothing.
void release(Tensor& tensor);

}  // namespace brink
