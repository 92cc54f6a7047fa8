#pragma once

#include "execute/gpu/elementwise.h"

// From a step to its launches. devices/gpu/objections.cpp has already refused what no sizes would make possible.
namespace brink::gpu {

/// Each of these binds a step and returns true, or emits nothing and returns false: the operator is not of its family,
/// or no kernel takes these sizes.
bool bind_kernels(GpuBinder& binder, const Step& step);
// One for each file of this folder.
bool bind_arithmetic(GpuBinder& binder, const Step& step);
bool bind_indexing(GpuBinder& binder, const Step& step);
bool bind_lines(GpuBinder& binder, const Step& step);
bool bind_products(GpuBinder& binder, const Step& step);
bool bind_recurrent(GpuBinder& binder, const Step& step);
bool bind_resampling(GpuBinder& binder, const Step& step);
bool bind_user_kernel(GpuBinder& binder, const Step& step);

/// Calls bind(binder, step, attributes) if the step's operator is a T. A `bind` that gives no answer takes any sizes.
template <class T, class Result>
bool bind_as(GpuBinder& binder, const Step& step, Result (*bind)(GpuBinder&, const Step&, const T&)) {
  const T* op = step.node().op.as<T>();
  if constexpr (std::is_void_v<Result>) {
    if (op != nullptr) bind(binder, step, *op);
    return op != nullptr;
  } else {
    return op != nullptr && bind(binder, step, *op);
  }
}

/// Kernels count elements in an int.
inline constexpr int64_t kMostElements = INT32_MAX;
[[noreturn]] void refuse_elements(ElementType type, const Ints& shape);
/// Each result of a TopK takes a pass over its line, so a long list is better sorted by the host.
inline constexpr int64_t kMostComparisons = int64_t{1} << 24;

/// Whether it is computed as f32.
inline bool is_real(ElementType type) { return is_float(type) && type != ElementType::f64; }

/// y = epilogue(a x b) for each group. a is [groups, rows, terms], y and the addends are [groups, rows, columns], and b
/// is [groups, terms, columns], where its groups may have any number of axes.
void launch_matrix_product(GpuBinder& binder, const Step& step, const View& a, const View& b, Epilogue epilogue,
                           const View& y);

}  // namespace brink::gpu
