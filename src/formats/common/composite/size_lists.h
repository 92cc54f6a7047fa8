#pragma once

#include "graph/builder.h"

// Short lists of integers: sizes, pads and positions. Where their elements are known the results are plain constants,
// and otherwise nodes, so that they follow the model's input sizes.
namespace brink::formats {

/// Any integer tensor as a flat list of i64.
ValueId as_list(Builder& b, ValueId x);
/// Element `index` of a list, as a list of one i64.
ValueId list_element(Builder& b, ValueId list, int64_t index);
/// The lists, one after another.
ValueId joined_lists(Builder& b, const ValueIds& lists);

// These throw Unsupported, naming `what`, unless the answer is known ahead of time.
Ints known_integers(const Builder& b, ValueId x, std::string_view what);
int64_t known_integer(const Builder& b, ValueId x, std::string_view what);
double known_real(const Builder& b, ValueId x, std::string_view what);
/// The number of elements in a list with an entry for each axis.
int64_t known_length(const Builder& b, ValueId list, std::string_view what);

}  // namespace brink::formats
