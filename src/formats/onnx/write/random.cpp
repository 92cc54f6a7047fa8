#include "formats/onnx/write/random.h"

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/onnx/seeds.h"
#include "formats/onnx/tensors.h"

namespace brink::formats::onnx {
namespace {

/// (x): random numbers in the shape of x. It is only ever written.
struct RandomLike {
  static constexpr std::string_view kName = "RandomLike";
  ops::RandomFill fill;

  static bool is_foldable() { return false; }
  ElementTypes element_types(const Inputs&) const { return {fill.type}; }
  Shapes shapes(const Inputs& in) const { return {in.shape(0)}; }
  void evaluate(const Inputs&, Outputs&) const { throw InternalError("{} is evaluated", kName); }
  bool operator==(const RandomLike&) const = default;
};

std::string onnx_name(const ops::RandomFill& op) {
  return op.distribution == ops::RandomFill::Distribution::uniform ? "RandomUniform" : "RandomNormal";
}

}  // namespace

Replacement legalize_random(Builder& b, const Op& op, const ValueIds& in) {
  if (const auto* random = op.as<ops::RandomFill>()) {
    const Tensor* sizes = b.constant_value(in[0]);
    if (sizes != nullptr && sizes->size() > 0) return std::nullopt;
    return b.emit_all(RandomLike{*random}, {ops::fill(b, ops::scalar(b, random->type, 0), in[0])});
  }
  if (!op.is<ops::Multinomial>()) return std::nullopt;
  if (b.constant_value(in[1]) == nullptr) throw Unsupported("ONNX needs a constant number of samples");
  if (b.element(in[0]) == ElementType::f32) return std::nullopt;
  return b.emit_all(op, {ops::cast(b, in[0], ElementType::f32), in[1]});
}

const ops::RandomSource* written_source(const Op& op) {
  const auto* like = op.as<RandomLike>();
  return like != nullptr ? &like->fill.source : ops::random_source(op);
}

Spelling spell_random(const Graph& graph, const Node& node) {
  Spelling spelling{"Multinomial", {node.inputs[0]}};
  if (const auto* like = node.op.as<RandomLike>()) {
    spelling.op = onnx_name(like->fill) + "Like";
  } else if (const auto* random = node.op.as<ops::RandomFill>()) {
    spelling = {onnx_name(*random), {}};
    spelling.set("shape", to_integers(*graph.constant(node.inputs[0])));
  } else {
    spelling.set("sample_size", to_integers(*graph.constant(node.inputs[1])).at(0));
  }
  spelling.set("dtype", data_type(graph.element(node.outputs[0])));
  if (const auto& seed = written_source(node.op)->seed) spelling.set_real("seed", seed_attribute(*seed));
  return spelling;
}

}  // namespace brink::formats::onnx
