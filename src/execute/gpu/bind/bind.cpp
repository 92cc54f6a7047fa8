#include "execute/gpu/bind/bind.h"

#include "base/errors.h"
#include "execute/binding/movement.h"
#include "ops/movement/concat.h"

namespace brink::gpu {

bool bind_kernels(GpuBinder& binder, const Step& step) {
  if (bind_user_kernel(binder, step)) return true;
  // A sum of nothing, or a result that is all padding.
  if (step.input(0) && product(binder.shape(step.input(0))) == 0 && !step.node().op.is<ops::Concat>()) return false;
  return bind_products(binder, step) || bind_arithmetic(binder, step) || bind_resampling(binder, step) ||
         bind_movement(binder, step) || bind_lines(binder, step) || bind_indexing(binder, step) ||
         bind_recurrent(binder, step);
}

void refuse_elements(ElementType type, const Ints& shape) {
  throw Unsupported("the GPU cannot hold a tensor {}{}: it has 2^31 elements or more{}", type, shape, memory_hint());
}

}  // namespace brink::gpu
