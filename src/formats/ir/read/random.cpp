#include <charconv>

#include "formats/common/composite/distributions.h"
#include "formats/ir/read/node_reader.h"

namespace brink::formats::ir {
namespace {

/// Seeds are unsigned, and may need all 64 bits.
std::uint64_t seed_in(const Attributes& data, std::string_view name) {
  const std::string text = data.text(name, "0");
  std::uint64_t seed = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seed);
  if (error != std::errc() || end != text.data() + text.size()) data.refuse(name);
  return seed;
}

ops::RandomSource seeded_source(const NodeReader& n) {
  return source_with_seeds(n.b, seed_in(n.data, "global_seed"), seed_in(n.data, "op_seed"));
}

ValueId read_random_uniform(NodeReader& n) {
  return random_uniform(n.b, seeded_source(n), n[0], as_scalar(n.b, n[1]), as_scalar(n.b, n[2]));
}

ValueId read_multinomial(NodeReader& n) {
  const ValueId logits = n.data.flag("log_probs") ? n[0] : ops::unary(n.b, ops::Unary::Function::log, n[0]);
  const ElementType type = n.element("convert_type");
  if (n.data.flag("with_replacement")) return n.b.emit(ops::Multinomial{type, seeded_source(n)}, {logits, n[1]});
  return ops::cast(n.b, classes_without_replacement(n.b, seeded_source(n), logits, n[1]), type);
}

}  // namespace

Translations random_translations() {
  return {{"Multinomial", read_multinomial}, {"RandomUniform", read_random_uniform}};
}

}  // namespace brink::formats::ir
