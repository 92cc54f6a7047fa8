#pragma once

#include "brink/element_type.h"

namespace brink::formats::ir {

/// Reads an element_type ("f32") or a port's precision ("FP32"). Nothing for a type that brink has no tensors of.
std::optional<ElementType> parse_type(std::string_view text);
std::string_view type_text(ElementType type);
std::string_view precision_text(ElementType type);

inline bool is_half(ElementType type) { return type == ElementType::f16 || type == ElementType::bf16; }

/// The attribute, with its version, of a layer that brink wrote only to keep OpenVINO from a fault. brink reads such a
/// layer as its first input, or a Select as its last.
inline constexpr std::string_view kWorkaround = "brink_workaround";
inline constexpr int64_t kWorkaroundVersion = 1;

}  // namespace brink::formats::ir
