#pragma once

#include "formats/ir/read/node_reader.h"
#include "formats/ir/tensors.h"

// The Inference Engine took every size from the ports of the file, and some layers say nothing else about them. A
// translation goes by the attributes where it can, so that it follows a reshaped model.
namespace brink::formats::ir::old {

/// Throws Unsupported for a type of layer that brink lacks, and InvalidModel if the result is not as its port says.
ValueIds read_layer(NodeReader& n);

/// W, R and the bias of a recurrent layer, as the cells of version 10 take them.
ValueIds cell_weights(Builder& b, const WeightsReader& weights, const Layer& cell, int64_t input_size);

// One list for each file in this folder.
Translations arithmetic_translations();
Translations detector_translations();
Translations movement_translations();
Translations recurrent_translations();
Translations window_translations();

// The sizes that the file gives the ports.
Ints input_sizes(const NodeReader& n, size_t input = 0);
Ints output_sizes(const NodeReader& n, size_t port = 0);
/// Whether an input comes straight from a Const layer. In an FP16 file even sizes are rounded there.
bool is_stored(const NodeReader& n, size_t input);

/// Null if the layer has none of that name.
const Layer* find_blob(const Layer& layer, std::string_view name);
/// Throws InvalidModel instead.
const Layer& blob_of(const Layer& layer, std::string_view name);
/// In f32. One size may be -1. Throws InvalidModel if the blob has another length.
ValueId read_blob(Builder& b, const WeightsReader& weights, const Layer& blob, Ints sizes);
ValueId read_blob(NodeReader& n, std::string_view name, Ints sizes);
/// A blob of one number, or of one for each channel, shaped to broadcast over input 0.
ValueId channel_blob(NodeReader& n, std::string_view name);
/// Quantised files feed a layer its weights as input 1 and its biases as input 2. No value if there are no biases.
ValueId layer_weights(NodeReader& n, const Ints& sizes);
ValueId layer_biases(NodeReader& n, int64_t count);

/// Reads the layer as one of version 10, where `changes` come before its own attributes.
ValueIds read_as(NodeReader& n, std::string_view type, ValueIds inputs, Attributes changes = {});

}  // namespace brink::formats::ir::old
