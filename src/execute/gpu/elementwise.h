#pragma once

#include "execute/binding/loops.h"
#include "execute/gpu/binder.h"
#include "execute/gpu/kernels/parameters.h"
#include "ops/elementwise/unary.h"

// Launches over the elements of views: what every family of operators builds on.
namespace brink::gpu {

/// Nested loops over up to four views, in the form that kernels take.
struct IndexRange {
  parameters::Space space;
  std::array<parameters::Operand, 4> operands;
};

/// Loops that are as given, at most kAxes of them, with `lanes` elements of the innermost to a work-item.
IndexRange range_of(const Loops& loops, std::initializer_list<const View*> views, int64_t lanes);
/// Covers views of one shape in the first one's order. It takes several ranges only if there are too many axes.
/// If `may_swap`, the lanes go along the next axis where the innermost would leave most of them idle.
std::vector<IndexRange> ranges_over(std::initializer_list<const View*> views, int64_t lanes, bool may_swap = false);
/// One work-item for each item, and the rest of the last group.
WorkSizes work_for(const Machine& machine, int64_t items);
/// The view's first element, counted from the start of its buffer.
int offset_in_buffer(const View& view);
/// Of a dense view.
inline int64_t bytes_in(const View& view) {
  return checked_multiply(view.size(), static_cast<int64_t>(size_of(view.type)));
}

/// What a kernel does with its result before it stores it: activation(result + addends).
struct Epilogue {
  /// Of the result's shape. At most kMostAddends.
  std::vector<View> addends = {};
  std::optional<ops::Unary> activation = {};

  Address addend(size_t index) const { return index < addends.size() ? addends[index].address : Address(); }
  parameters::Activation activation_parameters() const;
  /// The value of FUNCTIONS in epilogue.cl that has the activation.
  int functions() const;
};

std::optional<ops::Unary> activation_of(const Step& step);
/// For the step's result `y`.
Epilogue epilogue_of(GpuBinder& binder, const Step& step, const View& y);

/// y = epilogue(function(a, b)) on reals of y's shape, with at most one addend.
void launch_map(GpuBinder& binder, int function, const View& a, const View& b, const Epilogue& epilogue, const View& y);

/// An element-wise function of any types.
struct ScalarCall {
  int function = parameters::kFirstOperand;
  std::optional<ops::Unary> unary = {};
  /// One to three, of y's shape.
  std::vector<View> operands = {};
  /// What to raise if the second operand is zero.
  const char* fault = nullptr;
};
void launch_scalar(GpuBinder& binder, const ScalarCall& call, const View& y);

/// Between views of one shape, converting the elements.
void launch_copy(GpuBinder& binder, const View& from, const View& to);

}  // namespace brink::gpu
