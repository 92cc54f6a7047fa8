#include "formats/common/composite/distributions.h"
#include "formats/common/tf_ops/tf_ops.h"

namespace brink::formats::tf_ops {
namespace {

ops::RandomSource source_of(const Call& n) {
  return source_with_seeds(n.b, n.integer("seed", 0), n.integer("seed2", 0));
}

ElementType dtype_of(const Call& n) { return n.output_type("dtype", ElementType::f32); }

ValueIds draw_classes(Call& n) {
  return n.b.emit_all(ops::Multinomial{n.output_type("output_dtype", ElementType::i64), source_of(n)}, {n[0], n[1]});
}

constexpr Entry kRandomOps[] = {
    {"Multinomial", draw_classes},
    {"RandomStandardNormal", [](Call& n) -> ValueIds { return {random_normal(n.b, source_of(n), n[0], dtype_of(n))}; }},
    {"RandomUniform", [](Call& n) -> ValueIds { return {random_fractions(n.b, source_of(n), n[0], dtype_of(n))}; }},
    {"RandomUniformInt", [](Call& n) -> ValueIds { return {random_uniform(n.b, source_of(n), n[0], n[1], n[2])}; }},
    {"TruncatedNormal", [](Call& n) -> ValueIds { return {truncated_normal(n.b, source_of(n), n[0], dtype_of(n))}; }},
};

}  // namespace

Table random_ops() { return kRandomOps; }

}  // namespace brink::formats::tf_ops
