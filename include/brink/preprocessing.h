#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "brink/element_type.h"

namespace brink {

/// The meaning of a tensor's axes, as in "nchw" or "[n,h,w,c]". "?" is one unnamed axis, and "..." several.
struct Layout {
  /// What the model has. If empty, the channel axis is found from the shape and the batch axis is the first.
  std::string model = {};
  /// What the caller supplies or receives instead. If empty, the same.
  std::string caller = {};
};

/// What happens to the caller's tensor before the model sees it: y[c] = (x[reversed c] - mean[c]) / scale[c].
struct InputPreprocessing {
  /// May be empty if the model has one input.
  std::string name = {};
  /// The element type that the caller supplies, such as u8.
  std::optional<ElementType> type = {};
  Layout layout = {};
  /// Swaps RGB and BGR.
  bool reverse_channels = false;
  /// One value, or one for each channel in the order that the model was trained with.
  std::vector<double> mean = {};
  std::vector<double> scale = {};
};

struct OutputLayout {
  std::string name;
  Layout layout;
};

/// Changes at a model's boundary. Inputs and outputs keep their names.
struct Preprocessing {
  std::vector<InputPreprocessing> inputs = {};
  std::vector<OutputLayout> outputs = {};
  /// The size of every input's batch axis.
  std::optional<std::int64_t> batch = {};
};

}  // namespace brink
