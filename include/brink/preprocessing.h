#pragma once

#include <optional>
#include <string>
#include <vector>

#include "brink/element_type.h"

namespace brink {

/// What the axes of an input or output mean: "nchw", "[n,h,w,c]" or "n...c".
struct Layout {
  /// As the model has them. If empty, they are guessed from the sizes.
  std::string model = {};
  /// As the caller supplies or receives them. If empty, as the model has them.
  std::string caller = {};
};

/// Work on one input, in this order: convert the type, change the layout, reverse, subtract, divide.
struct InputPreprocessing {
  std::string name;
  /// What the caller supplies, if not the model's own type.
  std::optional<ElementType> type = {};
  Layout layout = {};
  /// Swaps RGB and BGR.
  bool reverse_channels = false;
  /// One value, or one for each channel in the order that the model was trained with.
  std::vector<double> mean = {};
  std::vector<double> scale = {};
};

struct OutputPostprocessing {
  std::string name;
  /// What the caller receives, if not the model's own type.
  std::optional<ElementType> type = {};
  Layout layout = {};
};

struct Preprocessing {
  std::vector<InputPreprocessing> inputs = {};
  std::vector<OutputPostprocessing> outputs = {};
};

}  // namespace brink
