#pragma once

#include <cstddef>
#include <cstdint>

// Past one of these brink refuses at once. Each is far above what real models need.
namespace brink::limits {

inline constexpr std::size_t kRank = 12;
inline constexpr std::int64_t kTensorBytes = std::int64_t{1} << 35;
inline constexpr std::size_t kNodes = 1'000'000;
inline constexpr std::size_t kSubgraphDepth = 32;
inline constexpr std::int64_t kLoopIterations = 10'000'000;
/// Constant folding may not create a tensor that is larger than this and than twice its inputs.
inline constexpr std::int64_t kFoldedBytes = std::int64_t{1} << 24;

}  // namespace brink::limits
