#pragma once

#include <functional>

#include "graph/builder.h"

// Control flow in formats whose subgraphs are functions: they capture nothing, and take all they need as arguments.
namespace brink::formats {

/// Emits a function's work on the given arguments, and returns its results. It may be called several times.
using Callee = std::function<ValueIds(Builder&, const ValueIds&)>;

/// `condition` has one element of any type. If it is a constant, only the chosen branch is emitted.
ValueIds emit_if(Builder& b, ValueId condition, const ValueIds& arguments, const Callee& then_branch,
                 const Callee& else_branch);

/// while (condition(values)) values = body(values)
ValueIds emit_while(Builder& b, const ValueIds& values, const Callee& condition, const Callee& body);

/// Bounds the work that a file's functions can cause by calling one another.
class CallBudget {
 public:
  /// Runs `import` as a call of a function with that many nodes. Throws Unsupported past the limits.
  Graph call(size_t nodes, const std::function<Graph()>& import);

 private:
  size_t depth_ = 0;
  size_t nodes_ = 0;
};

}  // namespace brink::formats
