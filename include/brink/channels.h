#pragma once

#include "brink/model.h"

namespace brink {

/// Where a tensor has its channels: first, after the batch, as in NCHW, or last, as in NHWC.
enum class ChannelOrder : std::uint8_t { unknown, first, last };

/// One for each input and output, in their order.
struct ChannelOrders {
  std::vector<ChannelOrder> inputs = {};
  std::vector<ChannelOrder> outputs = {};
};

/// What the model's own layers say: the first convolution or pool that reads an input, and the last that an output
/// comes from. A reshape or a matrix product in between leaves it unknown. Sizes play no part.
ChannelOrders channel_orders(const Model& model);

}  // namespace brink
