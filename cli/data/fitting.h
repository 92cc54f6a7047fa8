#pragma once

#include "brink/tensor.h"
#include "brink/tensor_info.h"

namespace brink::cli {

/// What an input's shape does not tell about fitting a picture or a sound to it.
struct Habits {
  /// Settles where the channels go when the sizes leave it open.
  bool channels_last = false;
  /// Whether the user gave a mean, a scale or a channel order, and so needs no reminder of them.
  bool preprocessed = false;
};

/// A picture or a sound made into an input.
struct Fitted {
  Tensor tensor;
  /// What was done to it, for the user.
  std::string account;
  std::optional<std::int64_t> sample_rate = {};
};

}  // namespace brink::cli
