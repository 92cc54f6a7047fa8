#pragma once

#include <cstdint>
#include <string_view>

namespace pugi {
class xml_node;
}

// IR versions 2 to 7, of 2018 and 2019. Their documents are first given the structure of version 10, and their layers
// are then read by translations of their own, which follow the CPU device of the Inference Engine 2020.1.
namespace brink::formats::ir::old {

inline constexpr std::int64_t kFirstVersion = 2;
inline constexpr std::int64_t kLastVersion = 7;

/// Stands where later layers have their opset.
inline constexpr std::string_view kLayerVersion = "IR 2 to 7";
/// The type of the layer that subtracts the means of a <pre-process> block.
inline constexpr std::string_view kMeanLayer = "pre-process";

/// Rewrites <net> in place. Inputs, outputs, constants, states and the ports of bodies become the layers of version 10.
/// Any other layer keeps its type, attributes and blobs. Every output port then has a precision and fixed sizes.
void upgrade_document(pugi::xml_node net);

}  // namespace brink::formats::ir::old
