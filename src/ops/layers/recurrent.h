#pragma once

#include "ops/core/op.h"
#include "ops/elementwise/unary.h"

namespace brink::ops {

/// ONNX's RNN, GRU and LSTM over a whole sequence, time first. Gate orders are ONNX's: z r h, and i o f c.
///   inputs:  x [T, N, I], W [D, gates * H, I], R [D, gates * H, H], bias [D, 2 * gates * H]?, lengths [N]?,
///            initial h [D, N, H]?, and for LSTM initial c [D, N, H]? and peepholes [D, 3 * H]?
///   outputs: y [T, D, N, H], last h [D, N, H], and for LSTM last c [D, N, H]
struct Recurrent {
  enum class Cell : std::uint8_t { rnn, gru, lstm };
  enum class Direction : std::uint8_t { forward, reverse, bidirectional };
  enum Input : std::uint8_t { kX, kWeights, kRecurrence, kBias, kLengths, kInitialH, kInitialC, kPeepholes };

  Cell cell = Cell::lstm;
  Direction direction = Direction::forward;
  int64_t hidden_size = 0;
  /// One, two or three for each direction. Empty for the usual sigmoid and tanh.
  std::vector<Unary> activations = {};
  /// Bounds what goes into the gates' activations.
  std::optional<float> clip = {};
  bool linear_before_reset = false;  ///< GRU only.
  bool input_forget = false;         ///< LSTM only: the forget gate is 1 - the input gate.

  int64_t gates() const { return cell == Cell::lstm ? 4 : cell == Cell::gru ? 3 : 1; }
  int64_t directions() const { return direction == Direction::bidirectional ? 2 : 1; }

  std::string_view name() const { return cell == Cell::lstm ? "LSTM" : cell == Cell::gru ? "GRU" : "RNN"; }
  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  Dim flops(const Inputs& in, const Shapes& out) const;
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Recurrent&) const = default;
};

}  // namespace brink::ops
