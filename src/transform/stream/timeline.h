#pragma once

#include "graph/builder.h"
#include "transform/stream/length.h"

namespace brink::stream {

/// What lies before and after the frames of a tensor.
struct Padding {
  enum class Mode : std::uint8_t { constant, edge, reflect, symmetric, data };

  Mode mode = Mode::constant;
  /// Negative to skip frames.
  int64_t before = 0;
  /// A scalar for `constant`; none for zero.
  ValueId fill = {};
  /// The frames for `data`; either may be none.
  ValueId head = {};
  ValueId tail = {};

  bool is_zeros() const { return mode == Mode::constant && !fill; }
};

/// A tensor of the whole-sequence graph, as it flows through the streaming one. Counting the slots along `axis` on from
/// step to step, slot j holds frame j - delay. Slots before the first frame and after the last hold rubbish.
struct Flow {
  enum class Kind : std::uint8_t {
    frames,
    /// The tensor has no time axis, but one value for each position of a sliding window. They are stacked along axis 0.
    per_window,
    /// The same, where the whole-sequence graph means only the last.
    so_far,
  };
  /// A Pad is left to its reader, which then needs no second history and no needless delay.
  struct PendingPad {
    Padding padding;
    Length length;
  };

  ValueId value;
  size_t axis = 0;
  int64_t delay = 0;
  Length length;
  std::optional<PendingPad> pad = {};
  /// Every frame is the same, so a delay costs nothing.
  bool is_steady = false;
  /// If the frames are sums of overlapping windows, the distance between those.
  int64_t hop = 0;

  Kind kind = Kind::frames;
  /// The stacked values one by one, if they exist already.
  ValueIds answers = {};
  /// The axis of size 1 in an answer that is left of time.
  std::optional<size_t> unit_axis = {};

  const Length& padded_length() const { return pad ? pad->length : length; }
  /// Another tensor with the same timing.
  Flow with(ValueId other, size_t other_axis) const;
};

/// A kernel that slides along time.
struct Slide {
  int64_t span = 1;
  int64_t stride = 1;
  Padding padding = {};
  /// Of the result.
  Length length;
  /// Frames at the end of the result that nothing reads, and that may therefore be wrong.
  int64_t unread_tail = 0;
};

/// Consecutive slots of a flow, counted from the start of the present chunk.
struct Slots {
  int64_t first = 0;
  int64_t count = 0;
};

/// What a kernel must read in each step, unpadded along time, to give one chunk of its result.
struct Reading {
  /// Holds the frames to read, with the timing of the result.
  Flow result;
  /// Where they come from.
  Flow source;
  Slots slots;
  /// Whether a frame of the result that matters reads before the source's first frame, or after its last.
  bool passes_start = false;
  bool passes_end = false;
};

/// Builds the parts of a streaming graph that deal with time: histories, delays, masks and counters.
class Timeline : public Builder {
 public:
  struct Input {
    std::string name;
    int64_t chunk = 0;
    /// Made when it is first needed.
    ValueId filler = {};
  };

  /// All readers of a tensor share one history, as deep as the most demanding needs. So a graph is built twice:
  /// `depths` grows in the first run, and is right throughout the second.
  Timeline(Graph& graph, std::vector<Input> inputs, Ints& depths)
      : Builder(graph), inputs_(std::move(inputs)), depths_(&depths) {}

  int64_t frames(const Flow& x) const { return shape(x.value)[x.axis].value(); }
  /// The frames from `first` on, along one axis of any tensor.
  ValueId part(ValueId x, size_t axis, int64_t first, int64_t count);
  /// A state that starts as zeros, named after `stem` and unlike any other.
  ValueId add_state(const std::string& stem, ElementType type, Ints sizes);

  /// Slots of this step and of earlier ones. Those before the first step are zeros.
  ValueId recall(ValueId x, size_t axis, Slots slots);
  /// Every slot so far, this step's included, from a state that grows.
  ValueId recall_all(ValueId x, size_t axis);
  /// The same frames with a delay that is no shorter.
  Flow delayed(const Flow& x, int64_t delay);
  /// With enough delay that a frame leaves only once it is certain to exist. Trimming the end takes that away.
  Flow settled(const Flow& x);
  /// With its pending Pad carried out.
  Flow padded(const Flow& x);
  /// `x` has no pending Pad.
  Reading read(Flow x, const Slide& slide);
  /// The reading's slots, with `fill`, or else zero, where they lie outside the source.
  ValueId read_constant_padded(const Reading& reading, ValueId fill);

  /// Whether each slot holds a real frame, as bools that broadcast against the slots. Looks only at the ends asked for;
  /// none if that leaves nothing to look at. The end is known only for a settled flow.
  ValueId is_real(const Flow& x, Slots slots, bool start, bool end);
  /// With zeros in place of the rubbish at the ends asked for.
  Flow zeroed(const Flow& x, bool start, bool end);

  /// Whether no more than `steps` steps came before this one, as bool[1].
  ValueId is_within_first(int64_t steps);
  /// The numbers of this step's slots, counted from the start of the stream, as a list.
  ValueId slot_numbers(int64_t frames, ElementType type);
  /// The same as i32, but never above `most`.
  ValueId slot_numbers_up_to(int64_t frames, int64_t most);

  /// Call it last.
  void write_counters();
  const std::vector<Input>& inputs() const { return inputs_; }
  LengthRules& rules() { return rules_; }
  /// The node that is being built, for messages.
  std::string subject() const;

 private:
  struct History {
    ValueId of;
    size_t axis;
    ValueId window;
    int64_t depth;
  };
  struct Zeroed {
    Flow source;
    bool start;
    bool end;
    ValueId value;
  };

  /// As recall(), but the slots before the first step may hold anything. That lets a dequantised tensor's history stay
  /// in integers.
  ValueId recall_frames(ValueId x, size_t axis, Slots slots);
  std::string state_name(const std::string& stem) const;
  ValueId read_mirrored(const Reading& reading, const Slide& slide, int64_t overhang);
  ValueId read_between_data(const Reading& reading, const Padding& padding, int64_t overhang);
  /// Where the first frame lies among the slots, or else 0 or less; where the last lies, or else past them.
  Ints first_positions(const Flow& x, int64_t first_slot) const;
  Ints last_positions(const Flow& x, int64_t first_slot, int64_t lowest) const;
  ValueId by_step(const Ints& table);
  ValueId by_filler(const Flow& x, const Ints& table);

  /// The steps before this one, exact up to `most` at least.
  ValueId step(int64_t most);
  ValueId filler(const Flow& x);
  ValueId counts(const Ints& values);
  ValueId clamped(ValueId indices, int64_t size);

  std::vector<Input> inputs_;
  Ints* depths_;
  std::vector<History> histories_;
  std::vector<Zeroed> zeroed_;
  /// Of the states that grow.
  std::vector<History> pasts_;
  LengthRules rules_;
  ValueId step_;
  int64_t most_steps_ = 0;
  /// The steps so far without a bound, as two digits in base kMostCount.
  ValueId low_digit_;
  ValueId high_digit_;
};

}  // namespace brink::stream
