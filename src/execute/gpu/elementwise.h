#pragma once

#include "devices/gpu/assembler.h"
#include "execute/gpu/kernels/parameters.h"
#include "execute/binding/loops.h"
#include "ops/elementwise/unary.h"

// Launches over the elements of views: what every family of operators builds on.
namespace brink::gpu {

/// Nested loops over up to four views, in the form that kernels take.
struct Walk {
  parameters::Space space;
  std::array<parameters::Operand, 4> operands;
};

/// Loops that are as given, at most kAxes of them, with `lanes` elements of the innermost to a work-item.
Walk walk_of(const Loops& loops, std::initializer_list<const View*> views, int64_t lanes);
/// Covers views of one shape in the first one's order. It takes several walks only if there are too many axes.
/// If `may_turn`, the lanes go along the next axis where the innermost would leave most of them idle.
std::vector<Walk> walks_over(std::initializer_list<const View*> views, int64_t lanes, bool may_turn = false);
/// One work-item for each item, and the rest of the last group.
WorkSizes work_for(const Machine& machine, int64_t items);
/// The view's first element, counted from the start of its buffer.
int offset_in_buffer(const View& view);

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

/// y = epilogue(function(a, b)) on reals of y's shape, with at most one addend.
void emit_map(Assembler& assembler, int function, const View& a, const View& b, const Epilogue& epilogue,
              const View& y);

/// An element-wise function of any types.
struct ScalarCall {
  int function = parameters::kFirstOperand;
  std::optional<ops::Unary> unary = {};
  /// One to three, of y's shape.
  std::vector<View> operands = {};
  /// What to raise if the second operand is zero.
  const char* fault = nullptr;
};
void emit_scalar(Assembler& assembler, const ScalarCall& call, const View& y);

/// Between views of one shape, converting the elements. Into a blank constant, the host does it at once.
void copy(Assembler& assembler, const View& from, const View& to);
/// A place for a rearranged copy of `source`: a blank constant if that is a constant, and else a temporary.
View place_for_copy(Assembler& assembler, const View& source, ElementType type, const Ints& shape, const Order& order);

}  // namespace brink::gpu
