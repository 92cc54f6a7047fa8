#pragma once

#include "ops/core/node.h"

namespace brink {

/// What is known of the values of a graph, of a block, or of a block that is bound to sizes. It only refers to its
/// source, which has a member fact(ValueId).
class FactTable {
 public:
  template <class Source>
    requires(!std::is_same_v<Source, FactTable>)
  FactTable(const Source& source)  // NOLINT(google-explicit-constructor)
      : source_(&source), look_up_([](const void* erased, ValueId id) -> const Fact& {
          return static_cast<const Source*>(erased)->fact(id);
        }) {}

  const Fact& fact(ValueId id) const { return look_up_(source_, id); }
  const Shape& shape(ValueId id) const { return fact(id).type.shape; }
  ElementType element(ValueId id) const { return fact(id).type.element; }
  /// Null unless its elements are known.
  const Tensor* constant(ValueId id) const { return fact(id).constant ? &fact(id).constant : nullptr; }

  Inputs inputs(const Node& node) const {
    Inputs::Facts facts;
    for (const ValueId id : node.inputs) facts.push_back(id ? &fact(id) : nullptr);
    return Inputs(std::move(facts));
  }

  /// Whether it has no elements, whatever the open sizes turn out to be.
  bool is_empty(ValueId id) const {
    const Shape& sizes = shape(id);
    return sizes.is_ranked() &&
           std::any_of(sizes.dims().begin(), sizes.dims().end(), [](const Dim& dim) { return dim.known() == 0; });
  }

 private:
  const void* source_;
  const Fact& (*look_up_)(const void*, ValueId);
};

}  // namespace brink
