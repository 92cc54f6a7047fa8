#include "ops/layers/recurrent.h"

#include <algorithm>
#include <numeric>

#include "base/errors.h"
#include "base/numbers.h"
#include "base/threads/cancellation.h"
#include "ops/core/attribute_text.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"

namespace brink::ops {
namespace {

using Cell = Recurrent::Cell;
using Reals = std::vector<double>;

size_t activations_per_direction(Cell cell) { return cell == Cell::lstm ? 3 : cell == Cell::gru ? 2 : 1; }

/// `count` elements of an optional input, from element `first` on; zeros if it was left out.
Reals part_of(const Inputs& in, size_t input, int64_t first, int64_t count) {
  Reals values(count);
  if (in.has(input)) load(in[input], first, values.data(), count);
  return values;
}

/// One direction's weights, and the step that they make.
class Stepper {
 public:
  Stepper(const Recurrent& op, const Inputs& in, int64_t direction)
      : op_(&op), hidden_(op.hidden_size), rows_(op.gates() * hidden_) {
    const int64_t width = in[Recurrent::kX].shape()[2];
    weights_ = part_of(in, Recurrent::kWeights, direction * rows_ * width, rows_ * width);
    recurrence_ = part_of(in, Recurrent::kRecurrence, direction * rows_ * hidden_, rows_ * hidden_);
    bias_ = part_of(in, Recurrent::kBias, direction * 2 * rows_, 2 * rows_);
    peepholes_ = part_of(in, Recurrent::kPeepholes, direction * 3 * hidden_, 3 * hidden_);
    const size_t count = activations_per_direction(op.cell);
    for (size_t i = 0; i < count; ++i) {
      const Unary usual{i == 0 && op.cell != Cell::rnn ? Unary::Function::sigmoid : Unary::Function::tanh};
      activations_.push_back(op.activations.empty() ? usual : op.activations[direction * count + i]);
    }
  }

  void step(const Reals& x, Reals& h, Reals& c) const {
    const Reals previous = h;
    if (op_->cell == Cell::gru) return step_gru(x, previous, h);
    for (int64_t unit = 0; unit < hidden_; ++unit) {
      const auto gate = [&](int64_t index) { return from_input(index, unit, x) + from_state(index, unit, previous); };
      if (op_->cell == Cell::rnn) {
        h[unit] = activated(0, gate(0));
        continue;
      }
      const auto peep = [&](int64_t index) { return gate(index) + peepholes_[index * hidden_ + unit] * c[unit]; };
      const double input = activated(0, peep(0));
      const double forget = op_->input_forget ? 1 - input : activated(0, peep(2));
      c[unit] = forget * c[unit] + input * activated(1, gate(3));
      h[unit] = activated(0, peep(1)) * activations_[2].apply(c[unit]);
    }
  }

 private:
  void step_gru(const Reals& x, const Reals& previous, Reals& h) const {
    Reals reset(hidden_);
    Reals kept(hidden_);
    for (int64_t unit = 0; unit < hidden_; ++unit) {
      reset[unit] = activated(0, from_input(1, unit, x) + from_state(1, unit, previous));
      kept[unit] = reset[unit] * previous[unit];
    }
    for (int64_t unit = 0; unit < hidden_; ++unit) {
      const double update = activated(0, from_input(0, unit, x) + from_state(0, unit, previous));
      const double recalled =
          op_->linear_before_reset ? reset[unit] * from_state(2, unit, previous) : from_state(2, unit, kept);
      h[unit] = (1 - update) * activated(1, from_input(2, unit, x) + recalled) + update * previous[unit];
    }
  }

  double from_input(int64_t gate, int64_t unit, const Reals& x) const {
    const int64_t row = gate * hidden_ + unit;
    return std::inner_product(x.begin(), x.end(), weights_.begin() + row * std::ssize(x), bias_[row]);
  }

  double from_state(int64_t gate, int64_t unit, const Reals& h) const {
    const int64_t row = gate * hidden_ + unit;
    return std::inner_product(h.begin(), h.end(), recurrence_.begin() + row * hidden_, bias_[rows_ + row]);
  }

  double activated(size_t which, double value) const {
    return activations_[which].apply(op_->clip ? std::clamp<double>(value, -*op_->clip, *op_->clip) : value);
  }

  const Recurrent* op_;
  int64_t hidden_;
  int64_t rows_;
  Reals weights_;
  Reals recurrence_;
  Reals bias_;
  Reals peepholes_;
  std::vector<Unary> activations_;
};

}  // namespace

ElementTypes Recurrent::element_types(const Inputs& in) const {
  common_type(in, {kX, kWeights, kRecurrence, kBias, kInitialH, kInitialC, kPeepholes});
  require_integer(in, kLengths);
  return ElementTypes(cell == Cell::lstm ? 3 : 2, float_type(in));
}

Shapes Recurrent::shapes(const Inputs& in) const {
  const size_t expected = activations_per_direction(cell) * directions();
  if (!activations.empty() && activations.size() != expected) {
    throw InvalidModel("this {} takes {} activations, but has {}", name(), expected, activations.size());
  }
  if (hidden_size < 1) throw InvalidModel("the hidden size is {}", hidden_size);
  if (clip && !(*clip >= 0)) throw InvalidModel("the clip threshold is {}", *clip);
  require_rank(in, kX, 3);
  const Shape& x = in.shape(kX);
  const Dim rows = Dim(hidden_size) * gates();
  const Shape state{directions(), x[1], hidden_size};
  in.fact(kWeights);
  in.fact(kRecurrence);
  require_shape(in, kWeights, {directions(), rows, x[2]});
  require_shape(in, kRecurrence, {directions(), rows, hidden_size});
  require_shape(in, kBias, {directions(), rows * 2});
  require_shape(in, kLengths, Shape{x[1]});
  require_shape(in, kInitialH, state);
  require_shape(in, kInitialC, state);
  require_shape(in, kPeepholes, {directions(), Dim(hidden_size) * 3});
  Shapes result(cell == Cell::lstm ? 3 : 2, state);
  result[0] = {x[0], directions(), x[1], hidden_size};
  return result;
}

// The batch is axis 2 of the sequence but axis 1 of the last states, so no one axis of the outputs carries it.
std::optional<size_t> Recurrent::carried_axis(const Inputs&, size_t, size_t) const { return std::nullopt; }

Dim Recurrent::flops(const Inputs& in, const Shapes& out) const {
  return out[0].element_count() * gates() * (in.shape(kX)[2] + hidden_size) * 2;
}

std::string Recurrent::attributes() const {
  std::vector<std::string> functions;
  for (const Unary& activation : activations) {
    const std::string parameters = activation.attributes();
    functions.push_back(format(parameters.empty() ? "{}" : "{}({})", activation.name(), parameters));
  }
  return AttributeText()
      .add("hidden_size", hidden_size)
      .choice("direction", direction, {"forward", "reverse", "bidirectional"})
      .add("activations", functions, {})
      .add("clip", clip)
      .flag("linear_before_reset", linear_before_reset)
      .flag("input_forget", input_forget)
      .text();
}

void Recurrent::evaluate(const Inputs& in, Outputs& out) const {
  const int64_t steps = in[kX].shape()[0];
  const int64_t batch = in[kX].shape()[1];
  const int64_t width = in[kX].shape()[2];
  const Ints lengths = in.has(kLengths) ? to_integers(in[kLengths]) : Ints(batch, steps);
  for (int64_t d = 0; d < directions(); ++d) {
    const Stepper stepper(*this, in, d);
    for (int64_t sample = 0; sample < batch; ++sample) {
      const int64_t length = lengths[sample];
      if (length < 0 || length > steps) throw InvalidModel("a sequence of {} steps has the length {}", steps, length);
      // As in ONNX Runtime and OpenVINO, a sequence of the length 0 ends with zeros, not with its first state.
      if (length == 0 && in.has(kLengths)) continue;
      const int64_t at = (d * batch + sample) * hidden_size;
      Reals h = part_of(in, kInitialH, at, hidden_size);
      Reals c = part_of(in, kInitialC, at, hidden_size);
      for (int64_t i = 0; i < length; ++i) {
        throw_if_cancelled();
        const int64_t t = d == 1 || direction == Direction::reverse ? length - 1 - i : i;
        stepper.step(part_of(in, kX, (t * batch + sample) * width, width), h, c);
        store(out[0], t * directions() * batch * hidden_size + at, h.data(), hidden_size);
      }
      store(out[1], at, h.data(), hidden_size);
      if (cell == Cell::lstm) store(out[2], at, c.data(), hidden_size);
    }
  }
}

}  // namespace brink::ops
