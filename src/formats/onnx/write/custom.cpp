#include "formats/onnx/write/operators.h"
#include "formats/onnx/write/weights.h"
#include "ops/custom/source_operator.h"

namespace brink::formats::onnx {

void Spelling::set_source(const ops::SourceOperator& source) {
  using Kind = ops::CustomAttribute::Kind;
  op = source.type;
  domain = source.written_domain();
  for (const ops::CustomAttribute& attribute : source.attributes) {
    const std::string& name = attribute.name;
    if (attribute.kind == Kind::tensor) {
      set_tensor(name, encode_tensor({name, attribute.tensor}));
    } else if (attribute.kind == Kind::integer) {
      attribute.is_list ? set(name, *attribute.integers) : set(name, attribute.integers->at(0));
    } else if (attribute.kind == Kind::real) {
      const std::vector<float> values(attribute.reals->begin(), attribute.reals->end());
      attribute.is_list ? set_reals(name, values) : set_real(name, values.at(0));
    } else if (attribute.is_list) {
      set_texts(name, {attribute.texts->begin(), attribute.texts->end()});
    } else {
      set_text(name, attribute.text);
    }
  }
}

}  // namespace brink::formats::onnx
