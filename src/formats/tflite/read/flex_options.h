#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ops/custom/source_operator.h"

namespace brink::formats::tflite {

/// The numbers and booleans in a FlexBuffers map, which is how most custom operators store their options.
std::map<std::string, double, std::less<>> flex_numbers(std::string_view bytes);
/// Its numbers, texts and lists of them, and its blobs. Empty if `bytes` are no such map.
std::vector<ops::CustomAttribute> flex_attributes(std::string_view bytes);
/// The NodeDef of an operator that is left to TensorFlow, which follows its name in a FlexBuffers list.
std::string flex_node(std::string_view bytes);

}  // namespace brink::formats::tflite
