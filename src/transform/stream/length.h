#pragma once

#include <functional>
#include <set>
#include <string>

#include "base/integers.h"

namespace brink::stream {

/// How many frames a tensor has, as a function of how many one of the streamed inputs has. Strides make it a staircase:
/// it rises by `growth` over every period of the input, and never falls. It is negative where the input is too short.
class Length {
 public:
  Length() = default;
  /// `first_period` holds the values for 0, 1, ... input frames.
  Length(size_t input, Ints first_period, int64_t growth)
      : input_(input), first_period_(std::move(first_period)), growth_(growth) {}
  static Length of_input(size_t input, int64_t period);

  /// The position of the input among the streamed ones.
  size_t input() const { return input_; }
  int64_t period() const { return std::ssize(first_period_); }
  int64_t growth() const { return growth_; }
  int64_t operator()(int64_t input_frames) const;

  Length mapped(int64_t growth, const std::function<int64_t(int64_t)>& function) const;
  Length operator+(int64_t frames) const;
  /// Rounds down. The growth must stay whole.
  Length scaled(int64_t numerator, int64_t denominator) const;
  /// The smaller at each length, of two that follow one input at one rate.
  Length at_most(const Length& other) const;
  bool operator==(const Length&) const = default;

 private:
  size_t input_ = 0;
  Ints first_period_;
  int64_t growth_ = 0;
};

/// A bound on a tensor's frames, outside which the model has no meaning.
struct LengthLimit {
  Length length;
  int64_t frames = 0;
  /// The node and what it does, as the start of a sentence.
  std::string cause;
};

/// Tensors that are joined frame by frame, though their lengths follow different inputs.
struct LengthPair {
  Length first;
  Length second;
  std::string node;
};

/// A node that lines its frames up differently at different lengths, of which a stream can follow only one way.
struct Alignment {
  /// Whether the expected length chooses the way, or the node streams in only one.
  enum class Choice : std::uint8_t { by_length, none };

  size_t input = 0;
  Choice choice = Choice::none;
  /// Whether the stream is exact, for each remainder of the input's length in its period.
  std::vector<bool> fits;
  /// A sentence that names the node and the lengths.
  std::string assumption;
};

/// A node with a position that may count from either end, so that only the exported length has a certain meaning.
struct OnlyLength {
  size_t input = 0;
  int64_t frames = 0;
  std::string assumption;
  /// Whether the model streams once its time is left open.
  bool opens = false;

  auto operator<=>(const OnlyLength&) const = default;
  /// Throws InvalidArgument.
  [[noreturn]] void refuse(int64_t given) const;
};

/// What a model asks of the lengths of its inputs.
struct LengthRules {
  std::vector<LengthLimit> at_least;
  std::vector<LengthLimit> at_most;
  std::vector<LengthPair> equal;
  std::vector<Alignment> alignments;
  std::set<OnlyLength> only;
  /// What else the stream is exact under, a sentence each.
  std::vector<std::string> assumptions;
};

}  // namespace brink::stream
