#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "brink/tensor.h"

namespace brink {

/// Lets a model's programs for different input shapes share packed weights. It keeps nothing alive by itself.
class WeightCache {
 public:
  /// What `make` gave for the same key and the same source tensors, if that is still in use; else a new result.
  Tensor get(std::string key, const std::vector<Tensor>& sources, const std::function<Tensor()>& make);
  /// Room for a result, from within `make`. The results of a large model lie together, in huge pages.
  Tensor allocate(ElementType type, std::int64_t count);

 private:
  struct Entry {
    /// While these live, no other tensor can have the addresses in the key.
    std::vector<std::weak_ptr<const void>> owners;
    std::weak_ptr<const Tensor> result;

    bool is_live() const;
  };

  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
  std::size_t size_to_sweep_at_ = 64;
  std::weak_ptr<std::byte> slab_;
  std::int64_t slab_used_ = 0;
  std::int64_t allocated_ = 0;
};

}  // namespace brink
