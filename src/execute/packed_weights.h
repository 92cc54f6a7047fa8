#pragma once

#include <functional>
#include <map>
#include <string>

#include "program/weights.h"

namespace brink {

/// What a backend makes of a program's weights as it loads them. Steps that ask for the same form of the same weights
/// share it. It is used only while loading, by one thread; what it gives lives on in the blocks.
class PackedWeights {
 public:
  /// `form` names the way in which `make` makes it, and all else that it depends on.
  Tensor get(const std::vector<WeightId>& sources, std::string form, const std::function<Tensor()>& make);
  /// Room for a result. The results of a large model lie together, in huge pages. `is_streamed` says that its
  /// kernel may take the time of reading it.
  Tensor allocate(ElementType type, int64_t count, bool is_streamed);

  /// For a backend with memory of its own: its table of the program's weights, which lives on in the blocks.
  std::shared_ptr<void> on_device;

 private:
  std::map<std::pair<std::vector<WeightId>, std::string>, Tensor> forms_;
  std::shared_ptr<std::byte> slab_;
  int64_t slab_used_ = 0;
  int64_t allocated_ = 0;
  int64_t streamed_ = 0;
};

}  // namespace brink
