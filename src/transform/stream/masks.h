#pragma once

#include "transform/stream/walk.h"

// The tensors of an attention that follow from positions alone, such as masks and biases, as numbers.
namespace brink::stream {

/// Which keys an attention's queries may see. It repeats with a period, as a chunked mask does.
struct Band {
  /// By the query's frame modulo the period: its first and last key, counted from that frame.
  Ints first;
  Ints last;
  /// The look-back has no end, and `first` no meaning.
  bool grows = false;
  /// The most frames of keys that the mask is known for.
  std::optional<int64_t> most_keys = {};
  /// The length of the input at which the whole mask was evaluated, and others that bear it out.
  int64_t length = 0;
  Ints other_lengths = {};
  /// A long one, at which only single rows can be.
  std::optional<int64_t> far_length = {};
  /// How far the mask puts a hidden score below the visible ones, at the least.
  double gap = 0;
  /// By source value: whether it repeats with the band, once that has been asked.
  std::map<ValueId, bool> repeating = {};

  int64_t period() const { return std::ssize(last); }
  int64_t phase(int64_t frame) const { return frame - floor_div(frame, period()) * period(); }
  bool holds(int64_t query, int64_t key) const {
    return (grows || key - query >= first[phase(query)]) && key - query <= last[phase(query)];
  }
};

/// Layers share their masks, and a graph is walked several times.
struct Masks {
  /// By the input of the softmax.
  std::map<ValueId, Band> bands;
  /// By value and input length.
  std::map<std::pair<ValueId, int64_t>, Tensor> tensors;
  size_t tensor_bytes = 0;
};

/// The scores that go into an attention's softmax.
struct Scores {
  ValueId value;
  PairAxes axes;
  Length queries;
  Length keys;
};

/// A tensor seen as matrices of queries by keys. An axis that it lacks, or of size 1, repeats.
struct Matrices {
  Matrices(const Ints& shape, PairAxes axes);
  int64_t at(int64_t row, int64_t column) const { return row * row_stride + column * column_stride; }

  int64_t rows = 1;
  int64_t columns = 1;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  /// Where each matrix starts.
  Ints starts;
};

// masks.cpp
/// For each input of a node, the axes that become these of its result.
std::vector<PairAxes> axes_of_inputs(const Node& node, const Inputs& in, PairAxes axes);
/// Whether the node gives a part of its result from the same part of its inputs.
bool works_on_parts(const Node& node, std::span<const PairAxes> inputs, PairAxes axes);
/// For an Expand or a reshape, the sizes of such a part, given those of the whole and the part of its input. An Expand
/// leaves it to its readers to broadcast along time.
Ints sizes_of_part(Ints whole, PairAxes axes, const Shape& input, PairAxes input_axes);
/// A length of the input that is long enough to tell time from other axes, and within any table of positions.
int64_t short_length(const Walk& walk, const Length& length);

/// Evaluates values of the source at one length of the input: whole, or else the row of one query.
class Sampler {
 public:
  Sampler(Walk& walk, size_t streamed_input, int64_t length, std::optional<int64_t> row = {})
      : walk_(&walk), input_(streamed_input), length_(length), row_(row) {}

  /// A value that follows from constants and shapes. It may leave the queries' axis to broadcasting.
  Tensor known(ValueId value, PairAxes axes);
  /// What positions add to any value, with zero for all that comes from the data. It may leave any axis to
  /// broadcasting.
  Tensor offsets(ValueId value, PairAxes axes);

 private:
  Tensor whole(ValueId value);
  Tensor row_of(ValueId value, size_t axis);
  Tensor offsets_of_result(const Node& node, ValueId value, PairAxes axes);
  Ints sizes_of(ValueId value) { return walk_->fact_at(value, input_, length_).type.shape.sizes(); }

  Walk* walk_;
  size_t input_;
  int64_t length_;
  std::optional<int64_t> row_;
  std::map<std::pair<ValueId, size_t>, Tensor> rows_;
  std::map<std::pair<ValueId, PairAxes>, Tensor> offsets_;
  int depth_ = 0;
};

/// Whether only its first input is data.
bool takes_sizes(const Op& op);

/// Counts the levels of a recursion through an attention's nodes. Throws Blocked if they are too many.
class Descent {
 public:
  explicit Descent(int& depth);
  Descent(const Descent&) = delete;
  Descent& operator=(const Descent&) = delete;
  ~Descent() { --*depth_; }

 private:
  int* depth_;
};

// band.cpp
/// Throws Blocked if a query may see keys without end ahead of it.
Band& band_of(Walk& walk, const Scores& scores);
/// Whether a known value repeats with the band, wherever that holds. None does along keys that grow.
bool repeats_with(Walk& walk, Band& band, const Scores& scores, ValueId value, PairAxes axes);
/// Whether a known value at a shorter length is the start of what it is at the band's.
bool is_same_at_any_length(Walk& walk, const Band& band, const Scores& scores, ValueId value, PairAxes axes);
/// A value that repeats with the band, for some consecutive frames of queries and of keys.
Tensor repeated_part(const Tensor& whole, PairAxes axes, const Band& band, Slots queries, Slots keys);

}  // namespace brink::stream
