#pragma once

#include "transform/stream/walk.h"

// A rule builds the streaming form of the walk's node, and returns one flow for each output. An output that nothing
// reads may have an empty one.
namespace brink::stream {

// rules.cpp
/// For a node with an input that streams frame by frame.
Flows stream_node(Walk& walk);
/// For a node that works on each frame by itself. An input that does not stream may vary along a time axis too.
Flows stream_framewise(Walk& walk, const std::vector<std::optional<size_t>>& input_axes,
                       const std::vector<size_t>& output_axes);
/// Some nodes fail on the integers in their second input: a division by zero, an index outside its table. For those, a
/// value on which they do not.
std::optional<double> harmless_operand(const Op& op);
/// Gives the walk's node such values outside the real frames. `inputs` has one aligned flow, or else a bare value, for
/// each of the node's.
void keep_rubbish_from_failing(Walk& walk, Flows& inputs);
/// Brings flows without pending Pads to one delay and length.
void align(Walk& walk, std::span<Flow* const> flows);

// windows.cpp: kernels that slide along a spatial axis.
Flow stream_conv(Walk& walk, const Flow& x);
Flow stream_conv_transpose(Walk& walk, const Flow& x);
Flow stream_pool(Walk& walk, const Flow& x);
Flow stream_resize(Walk& walk, const Flow& x);
/// For a Gather along time whose indices cut it into regular windows, as unfold does; nothing for any other.
std::optional<Flow> stream_framing(Walk& walk, const Flow& x);

// movement.cpp: operators that move frames about.
/// Frames are gathered into fewer or spread into more, by `more / fewer`. Returns a flow whose chunks hold whole
/// groups, with the timing of the result.
Flow regrouped(Walk& walk, const Flow& input, int64_t more, int64_t fewer);
Flow stream_reshape(Walk& walk, const Flow& x);
Flow stream_blocks(Walk& walk, const Flow& x);
Flow stream_expand(Walk& walk, const Flow& x);
Flow stream_pad(Walk& walk, const Flow& x);
Flow stream_slice(Walk& walk, const Flow& x);
Flow stream_concat_along_time(Walk& walk, size_t input);

/// One axis of a Slice, as it is written.
struct SliceBounds {
  int64_t start = 0;
  int64_t end = INT64_MAX;
  int64_t step = 1;
};
SliceBounds slice_bounds(const Inputs& slice, size_t axis);
/// Carries out the walk's Slice on every axis but one.
ValueId slice_other_axes(Walk& walk, ValueId x, size_t axis, size_t streamed_input, const Inputs& slice);

// scans.cpp: operators that carry a value from frame to frame.
Flows stream_recurrent(Walk& walk, const Flow& x);
Flow stream_cumsum(Walk& walk, const Flow& x);

// positions.cpp: tensors that have a time axis but no streamed input.
/// The frames of a table are first + index * step.
struct Progression {
  Tensor first;
  Tensor step;
  bool is_constant = true;
};
/// The table has two frames or more.
std::optional<Progression> progression_of(const Tensor& table, size_t axis);
/// For a node that makes one out of the length of the sequence; nothing for any other.
std::optional<Flow> stream_generator(Walk& walk);
/// For a value of the source in which a fixed length is baked, and whose frames go with those of `partner`.
Flow stream_table(Walk& walk, ValueId value, size_t axis, const Flow& partner);

// overlap.cpp: the inverse of framing.
/// For a ScatterND that adds up regular, overlapping windows, as an inverse STFT does; nothing for any other node.
std::optional<Flow> stream_overlap_add(Walk& walk);
/// For a baked table that meets such sums: nothing unless it repeats with their hop, between a start and an end.
std::optional<Flow> stream_envelope(Walk& walk, const Tensor& table, size_t axis, const Flow& sums);

// attention.cpp: tensors that have two time axes. `input` is such a one, and `length` that of either axis.
inline constexpr std::string_view kRelatesEveryFrame = "relates every frame to every other in";
/// Those of the node's result, if it has both too.
std::optional<PairAxes> carried_pairs(Walk& walk, size_t input, PairAxes axes, const Length& length);
/// For a node that does away with one of them.
Flow stream_attention(Walk& walk, size_t input, PairAxes axes, const Length& length);

// answers.cpp: tensors that have one value for each position of a window.
/// Calls `answer` on every run of `frames` frames.
Flows slide_over(Walk& walk, const Flow& x, int64_t frames, Flow::Kind kind,
                 const std::function<ValueIds(ValueId)>& answer);
/// For a node that the user has given a window.
Flows stream_windowed(Walk& walk, const Flow& x, int64_t frames);
/// For a node whose only flows are such tensors.
Flows stream_answers(Walk& walk);
/// As frames along `axis`, each from the window that ends at that frame of a flow of the given length.
Flow answers_as_frames(Walk& walk, const Flow& answers, size_t axis, const Length& length);
/// As the graph's output.
Flow answers_as_output(Timeline& b, const Flow& answers);

}  // namespace brink::stream
