#include <array>

#include "base/errors.h"
#include "formats/tensorflow/read/node_reader.h"
#include "ops/movement/expand.h"
#include "ops/reduction/dft.h"

// A complex tensor is a real one with a last axis of two.
namespace brink::formats::tensorflow {
namespace {

using namespace ops;
using tf_ops::Call;
using tf_ops::find_translation;
using U = Unary::Function;
using Parts = std::array<ValueId, 2>;

Parts parts_of(Builder& b, ValueId z) {
  return {squeeze(b, slice(b, z, -1, 0, 1), {-1}), squeeze(b, slice(b, z, -1, 1, 2), {-1})};
}

ValueId joined(Builder& b, ValueId real, ValueId imaginary) {
  return concat(b, {unsqueeze(b, real, {-1}), unsqueeze(b, imaginary, {-1})}, -1);
}

ValueId zeros_like(Builder& b, ValueId x) { return fill(b, scalar_like(b, x, 0), shape_of(b, x)); }

/// Translates the real operator `name` with this node's attributes.
ValueIds translate_real(Call& n, std::string_view name, ValueIds inputs) {
  NodeReader call(NodeReader::node_of(n), n.b, n.blocks, std::move(inputs), n.output_count);
  return find_translation(name)(call);
}

/// The node's own operator on one part of the complex inputs, which are those in [first, end).
ValueIds on_part(Call& n, size_t part, size_t first, size_t end) {
  ValueIds inputs = n.inputs;
  for (size_t i = first; i < end; ++i) {
    const Parts parts = parts_of(n.b, n[i]);
    inputs[i] = parts[part];
  }
  return translate_real(n, NodeReader::node_of(n).op, std::move(inputs));
}

/// For operators that only move or add elements.
ValueIds on_both_parts(Call& n, size_t first, size_t end) {
  ValueIds outputs = on_part(n, 0, first, end);
  const ValueIds imaginary = on_part(n, 1, first, end);
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = joined(n.b, outputs[i], imaginary[i]);
  return outputs;
}

ValueId conjugate(Builder& b, ValueId z) {
  const auto [real, imaginary] = parts_of(b, z);
  return joined(b, real, unary(b, U::neg, imaginary));
}

ValueId multiply(Builder& b, ValueId left, ValueId right) {
  const auto [x, y] = parts_of(b, left);
  const auto [u, v] = parts_of(b, right);
  const Parts by_real{mul(b, x, u), mul(b, y, u)};
  const Parts by_imaginary{mul(b, x, v), mul(b, y, v)};
  const ValueId real = sub(b, by_real[0], by_imaginary[1]);
  return joined(b, real, add(b, by_real[1], by_imaginary[0]));
}

ValueIds divide(Call& n) {
  // Squaring the divisor's parts would overflow or vanish long before the quotient does.
  const ValueId size = unsqueeze(n.b, translate_real(n, "ComplexAbs", {n[1]})[0], {-1});
  const ValueId turn = conjugate(n.b, div(n.b, n[1], size));
  return {div(n.b, multiply(n.b, n[0], turn), size)};
}

ValueIds exponential(Call& n) {
  Builder& b = n.b;
  const auto [real, angle] = parts_of(b, n[0]);
  const ValueId radius = unary(b, U::exp, real);
  const ValueId across = mul(b, radius, unary(b, U::cos, angle));
  return {joined(b, across, mul(b, radius, unary(b, U::sin, angle)))};
}

ValueIds from_parts(Call& n) {
  Builder& b = n.b;
  const auto broadcast = [&](ValueId x, ValueId other) { return b.emit(Expand{}, {x, shape_of(b, other)}); };
  const ValueId real = broadcast(n[0], n[1]);
  return {joined(b, real, broadcast(n[1], n[0]))};
}

ValueIds angle(Call& n) {
  const auto [real, imaginary] = parts_of(n.b, n[0]);
  return translate_real(n, "Atan2", {imaginary, real});
}

ValueIds convert(Call& n) {
  const NodeDef& node = NodeReader::node_of(n);
  const DataType to = node.type("DstT");
  if (!is_complex(to)) return {cast(n.b, parts_of(n.b, n[0])[0], supported_type(to))};
  const ValueId x = cast(n.b, n[0], part_type(to));
  return {is_complex(node.type("SrcT")) ? x : joined(n.b, x, zeros_like(n.b, x))};
}

ValueIds inverse_real_transform(Call& n) {
  Builder& b = n.b;
  const int64_t length = known_integer(b, n[1], "length");
  const ValueId bins = tf_ops::fitted(b, n[0], -2, length / 2 + 1);
  const Dft inverse{.inverse = true, .one_sided = true};
  return {squeeze(b, b.emit(inverse, {bins, scalar(b, ElementType::i64, static_cast<double>(length))}), {-1})};
}

constexpr tf_ops::Entry kComplexOps[] = {
    {"Identity StopGradient Snapshot", [](Call& n) { return ValueIds{n[0]}; }},
    {"IdentityN", [](Call& n) { return n.inputs; }},
    {"Real Imag ComplexAbs", [](Call& n) { return translate_real(n, NodeReader::node_of(n).op, n.inputs); }},
    {"Shape Size Rank", [](Call& n) { return on_part(n, 0, 0, 1); }},
    {"Neg Reshape Squeeze ExpandDims Transpose Slice StridedSlice SplitV Unpack Pad Tile GatherV2 ReverseV2 Sum Mean "
     "ZerosLike",
     [](Call& n) { return on_both_parts(n, 0, 1); }},
    {"Split", [](Call& n) { return on_both_parts(n, 1, 2); }},
    {"Add AddV2 AddN Sub Pack", [](Call& n) { return on_both_parts(n, 0, n.inputs.size()); }},
    {"ConcatV2", [](Call& n) { return on_both_parts(n, 0, n.inputs.size() - 1); }},
    {"Mul", [](Call& n) { return ValueIds{multiply(n.b, n[0], n[1])}; }},
    {"RealDiv Div", divide},
    {"Exp", exponential},
    {"Conj", [](Call& n) { return ValueIds{conjugate(n.b, n[0])}; }},
    {"Complex", from_parts},
    {"Angle", angle},
    {"Cast", convert},
    {"FFT", [](Call& n) { return n.b.emit_all(Dft{}, {n[0]}); }},
    {"IFFT", [](Call& n) { return n.b.emit_all(Dft{.inverse = true}, {n[0]}); }},
    {"IRFFT", inverse_real_transform},
};

}  // namespace

tf_ops::Translation complex_translation(const NodeDef& node) {
  // These have no attribute that says so, or one that a SavedModel leaves out as the default.
  bool has_complex_operands = node.op == "Complex" || node.op == "FFT" || node.op == "IFFT" || node.op == "IRFFT" ||
                              node.op == "Angle" || node.op == "Conj";
  for (const std::string_view key : {"T", "Tparams", "SrcT", "DstT"})
    has_complex_operands |= is_complex(node.type(key));
  if (!has_complex_operands) return nullptr;
  if (const tf_ops::Translation translation = tf_ops::find_in(kComplexOps, node.op)) return translation;
  throw Unsupported("brink has no such operator for complex numbers");
}

tf_ops::Table complex_ops() { return kComplexOps; }

}  // namespace brink::formats::tensorflow
