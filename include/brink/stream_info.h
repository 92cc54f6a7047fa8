#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace brink {

struct TimeAxis {
  /// Empty for every input that has the axis, or, where some of those leave its size open, for these alone.
  std::string input;
  /// A negative one counts from the end.
  std::int64_t axis = 0;
};

struct StreamOptions {
  /// The inputs that stream. Any other is given whole.
  std::vector<TimeAxis> axes;
  /// The frames of the first of them in one step. If not given, the fewest that fit the model's strides.
  std::optional<std::int64_t> chunk = {};
  /// Nodes that read all of time, each with the number of its own input frames to slide over instead.
  std::map<std::string, std::int64_t> windows = {};
  /// The frames that the first input will have in all, if that is known. See StreamInfo::assumptions.
  std::optional<std::int64_t> length = {};
};

/// How one input or output streams.
struct StreamPort {
  std::string name;
  /// Where time runs. Nothing for a tensor that does not stream.
  std::optional<std::size_t> axis = {};
  /// Frames in one step.
  std::int64_t frames = 0;
  /// How many frames an output gives before its first real one. Stream drops them.
  std::int64_t delay = 0;
  /// The whole sequence gives only a last value, such as a final hidden state. The stream gives the answer so far after
  /// every frame, along a new first axis.
  bool is_answer_so_far = false;
};

struct StreamInfo {
  /// In the model's order.
  std::vector<StreamPort> inputs;
  std::vector<StreamPort> outputs;
  /// The frames of the first streamed input in one step.
  std::int64_t chunk = 0;
  /// The longest delay of any output, in frames of that input.
  std::int64_t latency = 0;
  /// Some layers line up differently at different lengths, which a stream cannot know when it starts. One sentence for
  /// each, naming the lengths at which the stream is exact. StreamOptions::length is one of them.
  std::vector<std::string> assumptions;
};

}  // namespace brink
