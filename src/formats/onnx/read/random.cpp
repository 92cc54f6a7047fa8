#include <cmath>

#include "base/numbers.h"
#include "formats/common/composite/distributions.h"
#include "formats/onnx/read/translations.h"
#include "formats/onnx/seeds.h"
#include "ops/movement/reshape.h"

namespace brink::formats::onnx {
namespace {

using namespace ops;

RandomSource seeded_source(NodeReader& n) {
  RandomSource source = source_with_seeds(n, 0, 0);
  if (n.has("seed"))
    source.seed = seed_pair(n.op() == "Dropout" ? static_cast<double>(n.integer("seed")) : n.real("seed"));
  return source;
}

ElementType dtype_or(NodeReader& n, ElementType fallback) {
  return n.has("dtype") ? element_type(n.integer("dtype")) : fallback;
}

ValueIds uniform_or_normal(NodeReader& n) {
  const bool is_like = n.op().ends_with("Like");
  const ValueId sizes = is_like ? shape_of(n, n.input(0)) : integers(n, n.integers("shape"));
  const ElementType type = dtype_or(n, is_like ? n.element(n.input(0)) : ElementType::f32);
  if (!is_float(type)) throw InvalidModel("its dtype must be a float, not {}", type);
  if (n.op().starts_with("RandomNormal")) {
    return {random_normal(n, seeded_source(n), sizes, type, n.real("mean", 0), n.real("scale", 1))};
  }
  const ValueId low = scalar(n, type, n.real("low", 0));
  return {random_uniform(n, seeded_source(n), sizes, low, scalar(n, type, n.real("high", 1)))};
}

ValueIds coin_flips(NodeReader& n) {
  const ValueId p = n.input(0);
  return {cast(n, bernoulli(n, seeded_source(n), shape_of(n, p), p), dtype_or(n, n.element(p)))};
}

ValueIds multinomial(NodeReader& n) {
  const ValueId count = integers(n, {n.integer("sample_size", 1)});
  return n.emit_all(Multinomial{dtype_or(n, ElementType::i32), seeded_source(n)}, {n.input(0), count});
}

ValueIds dropout(NodeReader& n) {
  n.ignore({"is_test", "ratio", "seed"});
  const auto is_zero = [&](ValueId value) {
    const Tensor* known = value ? n.constant_value(value) : nullptr;
    return known != nullptr && known->size() == 1 && real_at(*known, 0) == 0;
  };
  const ValueId x = n.input(0);
  const ValueId ratio = n.optional_input(1);
  const ValueId training = n.optional_input(2);
  if (training && !is_zero(training) && !is_zero(ratio)) {
    const ValueId rate = ratio ? cast(n, as_scalar(n, ratio), ElementType::f32) : scalar(n, ElementType::f32, 0.5);
    const ValueId one = scalar_like(n, rate, 1);
    const ValueId share = where(n, as_scalar(n, training), sub(n, one, rate), one);
    const ValueId kept = bernoulli(n, seeded_source(n), shape_of(n, x), share);
    return {where(n, kept, div(n, x, cast(n, share, n.element(x))), scalar_like(n, x, 0)), kept};
  }
  if (!n.has_output(1)) return {n.emit(Identity{}, {x})};
  const ElementType mask = n.opset() < 10 ? n.element(x) : ElementType::boolean;
  return {n.emit(Identity{}, {x}), fill(n, scalar(n, mask, 1), shape_of(n, x))};
}

}  // namespace

void add_random(Translations& table) {
  table["Bernoulli"] = coin_flips;
  table["Dropout"] = dropout;
  table["Multinomial"] = multinomial;
  for (const auto* name : {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}) {
    table[name] = uniform_or_normal;
  }
}

}  // namespace brink::formats::onnx
