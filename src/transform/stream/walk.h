#pragma once

#include <set>

#include "base/errors.h"
#include "graph/copier.h"
#include "transform/stream/timeline.h"

namespace brink::stream {

using Flows = std::vector<Flow>;

/// A change to the model or the options that may get past a node. It is offered only once it has been tried (hints.h).
struct Suggestion {
  enum class Kind : std::uint8_t {
    outputs,  ///< End the model at the tensors `names`.
    window,   ///< Slide the node `names[0]` over `number` frames.
    length,   ///< Fix the time of the input `names[0]` at `number` frames.
    axis,     ///< Stream axis `number` of the input `names[0]` too.
    advice,   ///< Nothing that brink can try.
  };

  Kind kind = Kind::advice;
  Hint hint;
  std::vector<std::string> names = {};
  int64_t number = 0;
};

/// A node or an output that cannot stream.
struct Blocker {
  std::string subject;
  /// A sentence that starts with the subject.
  Hint cause;
  std::vector<Suggestion> suggestions = {};
};

/// Where the frames of the queries and of the keys run in a tensor of an attention.
struct PairAxes {
  std::optional<size_t> query = {};
  std::optional<size_t> key = {};

  auto operator<=>(const PairAxes&) const = default;
};

/// Thrown by a rule for a node that cannot stream.
struct Blocked {
  /// What the node does, between its name and its input's: "averages all of time in".
  std::string reason;
  /// Whether sliding a window over the node's input would do.
  bool could_slide = false;
  /// Beside the usual ones.
  std::vector<Suggestion> suggestions = {};
  /// The two time axes of a result that has a value for each pair of frames. That may yet stream, as part of an
  /// attention, which also tells which of them is the keys'.
  std::optional<PairAxes> pairs = {};
};

/// What is known of the masks, kept from one walk to the next (masks.h).
struct Masks;

/// Thrown when the periods of the streamed inputs must change, and the walk start again.
struct Misfit {
  /// For each input, what to multiply its period by.
  Ints factors;
  /// Whether this changes their ratios, so that what was learnt of the strides no longer holds.
  bool changes_ratios = false;
};

/// A node's inputs as they would be on a sequence of one particular length.
class InputFacts {
 public:
  explicit InputFacts(std::vector<std::optional<Fact>> facts) : facts_(std::move(facts)) {}

  /// Points into this object.
  Inputs inputs() const;
  Fact& operator[](size_t input) { return facts_.at(input).value(); }

 private:
  std::vector<std::optional<Fact>> facts_;
};

/// One pass over a whole-sequence graph that builds its streaming form. Rules use it to see the node at hand.
///
/// Sizes are not followed symbolically. What the graph computes from its shapes is evaluated for a few lengths instead,
/// which also copes with arithmetic that no algebra would.
class Walk {
 public:
  struct Input {
    size_t index = 0;
    size_t axis = 0;
    /// The fewest frames that give every tensor a whole number of them.
    int64_t period = 1;
    /// The length that the graph was exported for, if it is fixed.
    std::optional<int64_t> fixed_length = {};
  };
  struct Setup {
    /// All of a fixed length, or none.
    std::vector<Input> inputs;
    int64_t periods_per_chunk = 1;
    std::map<std::string, int64_t> windows;
    /// Of the first input.
    std::optional<int64_t> expected_length;
    /// See Timeline.
    Ints history_depths = {};
    std::shared_ptr<Masks> masks = {};
  };

  Walk(const Graph& source, Setup& setup);
  /// Throws Misfit.
  void run();

  Graph& target() { return target_; }
  Timeline& timeline() { return timeline_; }
  /// For each output, in order; nothing for one that does not stream.
  const std::vector<std::optional<Flow>>& outputs() const { return outputs_; }
  /// Unless there are none, the target is of no use.
  const std::vector<Blocker>& blockers() const { return blockers_; }
  const std::set<std::string>& windows_used() const { return windows_used_; }

  // The node at hand.
  const Node& node() const { return *node_; }
  const Graph& source() const { return *source_; }
  bool has_input(size_t input) const { return input < node_->inputs.size() && node_->inputs[input]; }
  bool is_read(size_t output) const { return !readers_[node_->outputs.at(output).index].empty(); }
  /// Null unless the input streams. It may have a pending Pad.
  const Flow* flow(size_t input) const;
  /// The streamed input whose length the input is computed from, if it changes with that length.
  std::optional<size_t> follows_length(size_t input);
  /// The target's value for an input that neither streams nor follows a length; none for one that is left out.
  ValueId fixed(size_t input);
  /// Emits `op` on `x` and the node's other inputs.
  ValueIds emit_on(const Op& op, ValueId x);
  /// How many frames at the end of the first output nothing reads.
  int64_t unread_tail(size_t axis) const;

  // Any value of the source up to the node at hand.
  const Flow* flow_of(ValueId value) const;
  ValueId fixed_value(ValueId value);
  /// Whether it depends on the data, and has a value for each pair of frames.
  bool has_pairs(ValueId value) const { return translations_[value.index].role == Role::pairs; }
  /// Whether it follows from constants and shapes alone.
  bool is_known(ValueId value);
  /// Its type at that length. It costs little, since only small tensors are computed.
  Fact fact_at(ValueId value, size_t streamed_input, int64_t frames);
  /// The elements of a known value. Throws Blocked if a tensor on the way would be too large.
  Tensor tensor_at(ValueId value, size_t streamed_input, int64_t frames);
  InputFacts facts_at(const Node& node, size_t streamed_input, int64_t frames);
  std::shared_ptr<Masks>& masks() { return setup_->masks; }

  // Lengths.
  /// Whether sizes that depend on the length have become constants.
  bool has_fixed_length() const { return setup_->inputs.front().fixed_length.has_value(); }
  /// The fixed length of a streamed input, or else a long one that lines up as expected_length() does.
  int64_t trial_length(size_t streamed_input) const;
  int64_t expected_length(size_t streamed_input) const;
  /// The shortest length of its input that lines up as the expected one does and gives `length` so many frames.
  int64_t input_length_for(const Length& length, int64_t frames) const;
  InputFacts facts_at(size_t streamed_input, int64_t frames) { return facts_at(*node_, streamed_input, frames); }
  /// At the trial length of the input that `x` follows.
  InputFacts facts_at(const Flow& x) { return facts_at(x.length.input(), trial_length(x.length.input())); }
  /// An input's value at that length, if it follows from constants and shapes alone.
  std::optional<Tensor> value_at(size_t input, size_t streamed_input, int64_t frames);
  /// The length that `size` finds in the node's inputs, tried at several lengths.
  Length measure(size_t streamed_input, int64_t growth, const std::function<int64_t(const Inputs&)>& size);
  int64_t period(size_t streamed_input) const { return setup_->inputs[streamed_input].period; }
  int64_t frames_per_step(const Length& length) const;
  /// Throws Misfit unless each period brings a multiple of that many frames.
  void require_multiple(const Length& length, int64_t frames) const;
  /// Throws Misfit or Blocked unless the two run at one rate.
  void require_same_rate(const Length& a, const Length& b);
  /// Holds the stream to the lengths of an input at which the node lines up as it does at the expected one. `fits` is
  /// asked for one period of long ones.
  void require_alignment(size_t streamed_input, std::string_view because, Alignment::Choice choice,
                         const std::function<bool(int64_t)>& fits);
  /// To fix the length of a streamed input.
  Suggestion suggest_length(size_t streamed_input, int64_t frames) const;
  /// To stream each axis of the inputs that a value comes from, which do not stream yet.
  std::vector<Suggestion> suggest_axes(ValueId value) const;
  /// Says that the node's baked position along `x` was taken to move with the end. Unless a join with another stream
  /// bears that out, the stream is held to the exported length.
  void doubt_position(const Flow& x, int64_t position);
  /// Holds the stream to the exported length, because of what the node does.
  void require_exported_length(size_t streamed_input, std::string_view because);

 private:
  /// What a value of the source has become.
  struct Translation {
    enum class Role : std::uint8_t {
      fixed,  ///< The same in every step: the copier has it.
      sized,  ///< Computed from constants and the shapes of flows.
      flow,
      pairs,  ///< Has two time axes. It is built only when an attention sums over one of them.
      lost,   ///< Made by a blocked node, with more than one time axis.
    };
    Role role = Role::fixed;
    /// For any other role but `fixed`, one with the length of a flow that it derives from.
    Flow flow = {};
    /// For `pairs`: its time axes, and the node that first had both.
    PairAxes axes = {};
    const Node* start = nullptr;
  };
  using Role = Translation::Role;

  const Translation* first_input_in(Role role) const;
  bool has_only_known_inputs();
  void visit(const Node& node);
  void inherit_doubts();
  void translate();
  void translate_assertion();
  void translate_pairs(const Translation& pairs);
  bool defer(const Blocked& blocked);
  void mark_outputs(const Translation& translation);
  std::optional<std::string> window_name();
  void record(const Flows& flows);
  void report(const Blocked& blocked);
  std::optional<Suggestion> suggest_window(size_t input) const;
  void report_output(const Port& port, std::string_view reason);
  void guess_outputs();
  void add_outputs();
  Ints shape_at(ValueId value, const Ints& lengths);
  Fact infer_at(ValueId value, const Ints& lengths);
  Tensor evaluate_at(ValueId value, const Ints& lengths);
  std::optional<size_t> length_followed_by(ValueId value);
  bool is_cut_by_length(ValueId value);
  OnlyLength exported_length(size_t streamed_input, std::string_view because) const;
  Ints lengths_at(size_t streamed_input, int64_t frames) const;

  const Graph* source_;
  Setup* setup_;
  Graph target_;
  Copier copier_;
  Timeline timeline_;
  std::vector<Translation> translations_;
  /// By source value: whether it is computed from constants and the shapes of flows. It may be a flow itself.
  std::vector<bool> follows_shapes_;
  /// By source value: the doubted positions that it depends on.
  std::vector<std::set<OnlyLength>> doubts_;
  /// By source value. Null stands for an output of the graph.
  std::vector<std::vector<const Node*>> readers_;
  /// For each streamed input, the lowest one that a join has tied its rate to.
  std::vector<size_t> rate_groups_;
  /// The periods of input that it takes to give every tensor so far a frame.
  int64_t receptive_periods_ = 0;
  const Node* node_ = nullptr;

  std::vector<std::optional<Flow>> outputs_;
  std::vector<Blocker> blockers_;
  /// The starts of the pairs that have been refused.
  std::set<const Node*> refused_starts_;
  std::set<std::string> windows_used_;
};

}  // namespace brink::stream
