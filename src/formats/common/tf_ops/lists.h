#pragma once

#include "formats/common/composite/calls.h"

// A TensorList or TensorArray is one tensor with its elements along the first axis. Until something is written to it,
// the sizes of an element that are not known are 1, and if even their number is not known there are none.
namespace brink::formats::tf_ops {

/// Returns `list` with room for elements of the given sizes.
ValueId list_sized_for(Builder& b, ValueId list, ValueId element_sizes);

/// emit_while(), where the values at `lists` are lists that may be unwritten so far.
ValueIds emit_while_with_lists(Builder& b, ValueIds values, const std::vector<size_t>& lists, const Callee& condition,
                               const Callee& body);

}  // namespace brink::formats::tf_ops
