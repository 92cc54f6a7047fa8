#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/integers.h"

namespace brink {

/// A layout such as "nchw", "[n,h,w,c]" or "n...c", spelt out for a tensor of one rank.
class AxisNames {
 public:
  /// Throws InvalidArgument if the layout is malformed or is for another rank.
  AxisNames(std::string_view layout, size_t rank);

  std::optional<size_t> find(std::string_view name) const;
  /// The Transpose that turns a tensor of this layout into one of `target`. Unnamed axes keep their order.
  Ints permutation_to(const AxisNames& target) const;

 private:
  std::string layout_;
  std::vector<std::string> names_;
};

}  // namespace brink
