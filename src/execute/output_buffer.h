#pragma once

#include "base/integers.h"
#include "brink/tensor.h"

namespace brink {

/// Memory for a result that is computed again and again, in any shape. It has two blocks, so that nothing is allocated
/// while the last result is still in use, as it is when it became a state or was fed back as an input.
class OutputBuffer {
 public:
  OutputBuffer() = default;
  /// Allocates both blocks now. Large ones cost nothing until they are written.
  OutputBuffer(ElementType type, const Ints& shape);

  /// A tensor that nothing else holds, with any content. The reference is always to the same object.
  Tensor& acquire(ElementType type, std::span<const int64_t> shape);
  /// The same, holding the elements of `source`.
  Tensor& copy_of(const Tensor& source);

 private:
  struct Side {
    /// All of the memory, as a list.
    Tensor block;
    /// The start of it.
    Tensor tensor;

    bool is_free() const;
    void fit(ElementType type, std::span<const int64_t> shape);
  };

  Side current_;
  Side spare_;
};

/// Makes `tensor` the first elements of `block`, in that shape. It keeps its room for the shape, and so allocates
/// nothing.
void wrap_again(Tensor& tensor, const Tensor& block, std::span<const int64_t> shape);

/// Lets go of the elements, but keeps the room for the shape, so that assigning to it again allocates nothing.
void release(Tensor& tensor);

}  // namespace brink
