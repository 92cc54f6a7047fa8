#pragma once

#include "brink/stream_info.h"
#include "graph/graph.h"
#include "transform/stream/length.h"

namespace brink::stream {

/// Counters stay below this, so that they are exact in runtimes that hold or add integers as f32.
inline constexpr int64_t kMostCount = int64_t{1} << 23;
/// The i32[1] state that counts the steps so far. Once the start is past, any larger count means the same.
inline constexpr const char* kStepState = "brink.step";

/// What the driver of a streaming graph must know to drop the delay and to end the stream.
struct Schedule {
  struct Input {
    /// Its position among the graph's inputs.
    size_t index = 0;
    /// The state that counts the frames of filler fed after the end, the coming step's included. It is i32[1], and is
    /// left at zero until then. Empty if nothing in the graph looks for the end.
    std::string filler_state;
  };

  StreamInfo info;
  /// The streamed inputs, as Length::input() counts them.
  std::vector<Input> inputs;
  /// The real frames of each output. Meaningless for one that does not stream.
  std::vector<Length> output_lengths;
  LengthRules rules;
};

struct StreamingGraph {
  Graph graph;
  Schedule schedule;
};

/// Rewrites a graph for a whole sequence into a static one with state that takes it a chunk at a time. Every state
/// starts at zero. The options name inputs exactly.
StreamingGraph make_streaming(const Graph& whole, const StreamOptions& options);

}  // namespace brink::stream
