#pragma once

#include <cstdint>
#include <optional>

namespace brink {

/// A size that is `factor`, times that of an axis of one of the model's inputs if it names one.
struct InputSize {
  std::int64_t factor = 1;
  std::optional<std::size_t> input = {};
  std::size_t axis = 0;

  auto operator<=>(const InputSize&) const = default;
};

}  // namespace brink
