#include <algorithm>

#include "base/numbers.h"
#include "formats/ir/spellings.h"
#include "formats/ir/write/network_writer.h"

namespace brink::formats::ir {
namespace {

using ops::Pad;

/// The amounts before each axis, and those after.
Wires halves_of(LayerList& w, Wire pads) {
  if (const Tensor known = w.value(pads)) {
    const Ints amounts = to_integers(known);
    const auto middle = amounts.begin() + std::ssize(amounts) / 2;
    return {w.integers({amounts.begin(), middle}), w.integers({middle, amounts.end()})};
  }
  return w.add_all("Split", 1, {pads, w.integer(0)}, {{"num_splits", 2}}, ElementTypes(2, ElementType::i64));
}

bool may_crop(const std::optional<Dims>& pads) {
  return !pads || !std::all_of(pads->begin(), pads->end(), [](const Dim& pad) { return provably_at_most(0, pad); });
}

/// OpenVINO's CPU device takes the value through f32, and often pads with zero if it is not a constant.
bool is_safe_filler(const Tensor& value) {
  return value && (is_float(value.type()) || static_cast<float>(real_at(value, 0)) == real_at(value, 0));
}

/// Whether nothing of the input is left. OpenVINO crashes if more than that is cropped.
bool crops_all(const NodeWriter& n) {
  const auto pads = n.in.integers(1);
  for (size_t i = 0; pads && i < pads->size(); ++i) {
    if ((*pads)[i] < 0 && provably_at_most(n.in.shape(0)[i % n.in.rank(0)] + (*pads)[i], 0)) return true;
  }
  return false;
}

/// Crops first, so that what that removes is not mirrored. `filler` is for the mode "constant".
Wire cropped_and_extended(NodeWriter& n, Wire x, const Wires& pads, std::string_view mode,
                          std::optional<Wire> filler = {}) {
  LayerList& w = n.w;
  const auto positive_part = [&](Wire amounts, int64_t sign) {
    const Tensor known = w.value(amounts);
    if (!known)
      return w.combine("Maximum", sign < 0 ? w.combine("Multiply", amounts, w.integer(-1)) : amounts, w.integer(0));
    Ints parts = to_integers(known);
    for (int64_t& part : parts) part = std::max<int64_t>(checked_multiply(part, sign), 0);
    return w.integers(parts);
  };
  const Wire ends = w.combine("Subtract", w.shape_of(x), positive_part(pads[1], -1));
  const Ints axes = first_integers(n.in.shape(1).element_count().value() / 2);
  Wires inputs{w.sliced_by(x, positive_part(pads[0], -1), ends, axes), positive_part(pads[0], 1),
               positive_part(pads[1], 1)};
  if (filler) inputs.push_back(*filler);
  return w.add("Pad", 1, inputs, {{"pad_mode", mode}});
}

Wire padded_with_value(NodeWriter& n) {
  LayerList& w = n.w;
  const Wire value = n.has(2) ? n.scalar(2) : w.scalar_like(n[0], 0);
  if (n.output().shape.is_static() && crops_all(n)) return w.repeat(value, w.integers(n.output().shape.sizes()));
  const Wires pads = halves_of(w, n.integers(1));
  const auto padded = [&](Wire x, Wire filler) {
    const bool crops = may_crop(n.in.dims(1));
    if (crops && !w.has_opset(12)) return cropped_and_extended(n, x, pads, "constant", filler);
    return w.add("Pad", crops ? 12 : 1, {x, pads[0], pads[1], filler}, {{"pad_mode", "constant"}});
  };
  if (is_safe_filler(w.value(value))) return padded(n[0], value);
  const Wire one = w.constant(filled(ElementType::u8, {}, 1));
  const Wire inside = padded(w.repeat(one, w.shape_of(n[0])), w.scalar_like(one, 0));
  return w.select(w.convert(inside, ElementType::boolean), padded(n[0], w.scalar_like(n[0], 0)), value);
}

Wire wrapped_positions(NodeWriter& n, int64_t axis, int64_t before, int64_t after) {
  if (before < 0 || after < 0) throw Unsupported("IR has no wrapping pad that crops an axis of open size");
  LayerList& w = n.w;
  const Wire size = w.reshape(n.size(0, axis), {});
  const Wire end = w.combine("Add", size, w.integer(after));
  return w.combine("FloorMod", w.range(w.integer(-before), end, w.integer(1)), size);
}

/// IR cannot wrap around, or mirror more than once. Such axes are gathered, and their entries in `pads` cleared.
Wire gathered_margins(NodeWriter& n, const Pad& op, Ints& pads) {
  Wire y = n[0];
  const int64_t rank = std::ssize(pads) / 2;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t before = pads[axis], after = pads[rank + axis];
    const auto size = n.in.shape(0).is_ranked() ? n.in.shape(0)[axis].known() : std::nullopt;
    const bool overreaches =
        op.mode != Pad::Mode::edge && size && std::max(before, after) >= *size + std::min({before, after, int64_t{0}});
    if ((before == 0 && after == 0) || (op.mode != Pad::Mode::wrap && !overreaches)) continue;
    if (size) {
      const std::array operands{integer_list(first_integers(*size)), integer_list({before, after})};
      y = n.w.take(y, to_integers(Op(op).evaluate(operands)[0]), axis);
    } else {
      y = n.w.gather(y, wrapped_positions(n, axis, before, after), axis);
    }
    pads[axis] = pads[rank + axis] = 0;
  }
  return y;
}

Wires write_padding(NodeWriter& n, const Pad& op) {
  if (op.mode == Pad::Mode::constant) return {padded_with_value(n)};
  LayerList& w = n.w;
  auto known = n.in.integers(1);
  const Wire x = known ? gathered_margins(n, op, *known) : n[0];
  if (known && *known == Ints(known->size())) return {x};
  const auto mode = spelling_of(op.mode, kPadModes);
  if (!mode) throw Unsupported("IR has no wrapping pad, and its amounts are not constant");
  const Wires pads = halves_of(w, known ? w.integers(*known) : n.integers(1));
  if (!may_crop(n.in.dims(1))) return {w.add("Pad", 1, {x, pads[0], pads[1]}, {{"pad_mode", *mode}})};
  return {cropped_and_extended(n, x, pads, *mode)};
}

}  // namespace

Wires write_pad(NodeWriter& n) { return write_with(n, write_padding); }

}  // namespace brink::formats::ir
