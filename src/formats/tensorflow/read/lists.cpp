#include <limits>

#include "base/errors.h"
#include "formats/tensorflow/read/node_reader.h"
#include "ops/indexing/scatter.h"
#include "ops/movement/expand.h"

// A TensorArray's contents travel in its "flow", the value that only orders the reads and writes in TensorFlow.
namespace brink::formats::tensorflow {
namespace {

using namespace ops;
using tf_ops::Call;

ValueId new_list(Builder& b, ElementType type, ValueId count, ValueId element_sizes) {
  const ValueId sizes = binary(b, Binary::Function::max, element_sizes, integers(b, {1}));
  return fill(b, scalar(b, type, 0), joined_lists(b, {as_list(b, count), sizes}));
}

ValueIds reserve(Call& n) {
  if (n.b.constant_value(n[1]) != nullptr && known_integer(n.b, n[1], "length") < 0) {
    throw Unsupported("a list that grows is not supported");
  }
  // A scalar -1 says that the rank is not known.
  const ValueId sizes = n.b.shape(n[0]) == Shape() ? integers(n.b, {}) : as_list(n.b, n[0]);
  return {new_list(n.b, n.output_type("element_dtype", ElementType::f32), n[1], sizes)};
}

ValueIds new_array(Call& n) {
  if (n.flag("dynamic_size")) throw Unsupported("a TensorArray that grows is not supported");
  const ValueId list = new_list(n.b, n.output_type("dtype", ElementType::f32), n[0], integers(n.b, {}));
  return {scalar(n.b, ElementType::i32, 0), list};
}

ValueIds write_elements(Builder& b, ValueId list, ValueId indices, ValueId elements) {
  list = list_sized_for(b, list, slice(b, shape_of(b, elements), 0, 1, std::numeric_limits<int64_t>::max()));
  return b.emit_all(ScatterND{}, {list, unsqueeze(b, as_list(b, indices), {1}), elements});
}

ValueIds write_element(Builder& b, ValueId list, ValueId index, ValueId element) {
  return write_elements(b, list, index, unsqueeze(b, element, {0}));
}

ValueIds set_item(Call& n) {
  if (n.flag("resize_if_index_out_of_bounds")) throw Unsupported("a list that grows is not supported");
  return write_element(n.b, n[0], n[1], n[2]);
}

ValueIds length_of(Builder& b, ValueId list) {
  return {cast(b, squeeze(b, size_of_axis(b, list, 0), {0}), ElementType::i32)};
}

constexpr tf_ops::Entry kListOps[] = {
    {"TensorListReserve", reserve},
    {"TensorListFromTensor TensorListStack", [](Call& n) { return ValueIds{n[0]}; }},
    {"TensorListGetItem TensorListGather", [](Call& n) { return ValueIds{gather(n.b, n[0], n[1])}; }},
    {"TensorListSetItem", set_item},
    {"TensorListLength", [](Call& n) { return length_of(n.b, n[0]); }},
    {"TensorArrayV3", new_array},
    {"TensorArrayReadV3 TensorArrayGatherV3", [](Call& n) { return ValueIds{gather(n.b, n[2], n[1])}; }},
    {"TensorArrayWriteV3", [](Call& n) { return write_element(n.b, n[3], n[1], n[2]); }},
    {"TensorArrayScatterV3", [](Call& n) { return write_elements(n.b, n[3], n[1], n[2]); }},
    {"TensorArraySizeV3", [](Call& n) { return length_of(n.b, n[1]); }},
};

}  // namespace

tf_ops::Table list_ops() { return kListOps; }

ValueId list_sized_for(Builder& b, ValueId list, ValueId element_sizes) {
  const int64_t rank = known_length(b, element_sizes, "elements' shape");
  for (auto axis = static_cast<int64_t>(b.rank(list)); axis <= rank; ++axis) list = unsqueeze(b, list, {axis});
  return b.emit(Expand{}, {list, element_sizes});
}

}  // namespace brink::formats::tensorflow
