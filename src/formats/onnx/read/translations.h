#pragma once

#include <functional>

#include "formats/onnx/read/node_reader.h"
#include "ops/layers/recurrent.h"
#include "ops/layers/window.h"

namespace brink::formats::onnx {

/// Emits a node's work and returns its outputs.
using Translation = ValueIds (*)(NodeReader&);
/// By operator. One outside the standard has its domain in front, as in "com.microsoft.Gelu".
using Translations = std::unordered_map<std::string_view, Translation>;

/// Null if brink has no such operator.
Translation find_translation(const NodeProto& node);

void add_elementwise(Translations& table);
void add_shapes(Translations& table);
void add_indexing(Translations& table);
void add_layers(Translations& table);
void add_normalizations(Translations& table);
void add_sampling(Translations& table);
void add_quantized(Translations& table);
void add_block_weights(Translations& table);
void add_signal(Translations& table);
void add_attention(Translations& table);
void add_contrib_attention(Translations& table);
void add_control_flow(Translations& table);
void add_experimental(Translations& table);
void add_random(Translations& table);
void add_sequences(Translations& table);

/// A sliding window of that kernel, from the attributes that convolutions and pools share.
ops::Window read_window(NodeReader& n, Ints kernel);
/// The same with the kernel of a convolution's weights.
ops::Window read_conv_window(NodeReader& n, ValueId weights);
/// The same for a pool, which names its kernel.
ops::Window pool_window(NodeReader& n);
/// The same windows without ceil_mode, so that an average which counts padding is always over the whole kernel.
ops::Window with_overhang_as_padding(ops::Window window);
/// A recurrent layer with the node's attributes, on these inputs.
ValueIds read_recurrent(NodeReader& n, ops::Recurrent::Cell cell, ValueIds inputs);
/// The activation that recurrent and fused operators name. It takes the parameters that it has from the two sources.
ops::Unary named_activation(std::string_view name, const std::function<float(float)>& next_alpha,
                            const std::function<float(float)>& next_beta);

}  // namespace brink::formats::onnx
