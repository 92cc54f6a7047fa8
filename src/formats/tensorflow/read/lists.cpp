// tf_ops/lists.h says how a list is held. A TensorArray's contents travel in its "flow", the value that only orders the
// reads and writes in TensorFlow, and its handle is 1 if it may grow and 0 if not.
#include "formats/common/tf_ops/lists.h"

#include <algorithm>
#include <limits>

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/tensorflow/read/node_reader.h"
#include "ops/elementwise/assertion.h"
#include "ops/indexing/scatter.h"
#include "ops/movement/pad.h"

namespace brink::formats::tensorflow {
namespace {

using namespace ops;
using tf_ops::Call;
using tf_ops::list_sized_for;

/// A scalar -1 says that the rank is not known.
ValueId element_sizes(Builder& b, ValueId stated) {
  if (b.shape(stated) == Shape()) return integers(b, {});
  return binary(b, Binary::Function::max, as_list(b, stated), integers(b, {1}));
}

ValueId new_list(Call& n, std::string_view type, ValueId count, ValueId sizes) {
  const ValueId zero = scalar(n.b, n.output_type(type, ElementType::f32), 0);
  return fill(n.b, zero, joined_lists(n.b, {as_list(n.b, count), sizes}));
}

ValueId new_tensor_list(Call& n, ValueId count, ValueId stated_sizes) {
  return new_list(n, "element_dtype", count, element_sizes(n.b, stated_sizes));
}

ValueIds new_array(Call& n) {
  const std::vector<Shape> stated = NodeReader::node_of(n).attribute("element_shape").shapes();
  Ints sizes;
  if (!stated.empty() && stated[0].is_ranked()) {
    for (const Dim& size : stated[0].dims()) sizes.push_back(size.known().value_or(1));
  }
  return {scalar(n.b, ElementType::i32, n.flag("dynamic_size") ? 1 : 0),
          new_list(n, "dtype", n[0], integers(n.b, sizes))};
}

/// With `count` more elements of zeros, or that many fewer if it is negative.
ValueId lengthened(Builder& b, ValueId list, ValueId count) {
  const size_t rank = b.rank(list);
  return b.emit(Pad{}, {list, joined_lists(b, {integers(b, Ints(rank, 0)), count, integers(b, Ints(rank - 1, 0))})});
}

/// How many elements the list lacks to have one at each of the indices.
ValueId shortfall(Builder& b, ValueId list, ValueId indices) {
  const ValueId length = size_of_axis(b, list, 0);
  const ValueId ends = concat(b, {length, add(b, as_list(b, indices), integers(b, {1}))}, 0);
  return sub(b, reduce(b, Reduce::Function::max, ends, {0}, true), length);
}

ValueId grown_for(Builder& b, ValueId list, ValueId indices) {
  return lengthened(b, list, shortfall(b, list, indices));
}

/// Whether a size of the elements is worked out in this graph, and so may differ in each round of a loop.
bool has_computed_size(const Builder& b, ValueId elements) {
  const auto is_given = [&](const Dim& size) {
    return size.is_known() || std::ranges::any_of(b.graph().inputs(), [&](const Port& port) {
             return b.shape(port.value).is_ranked() && std::ranges::count(b.shape(port.value).dims(), size) > 0;
           });
  };
  const Shape& shape = b.shape(elements);
  return shape.is_ranked() && !std::all_of(shape.dims().begin() + 1, shape.dims().end(), is_given);
}

/// Only an unwritten list may widen: the elements of another would be repeated along their axes of size 1.
ValueId sized_like(Builder& b, ValueId list, ValueId elements) {
  const Node* source = b.graph().producer(list);
  if (source != nullptr && source->op.is<Pad>()) source = b.graph().producer(source->inputs[0]);
  if (source != nullptr && source->op.is<ScatterND>()) return list;
  const bool is_argument = source == nullptr && b.constant_value(list) == nullptr;
  const ValueId sized =
      list_sized_for(b, list, slice(b, shape_of(b, elements), 0, 1, std::numeric_limits<int64_t>::max()));
  if (!is_argument || !has_computed_size(b, elements)) return sized;

  // Here only its zeros show that a list is unwritten.
  const auto count = [&](ValueId x) { return reduce(b, Reduce::Function::prod, shape_of(b, x), {0}, false); };
  const ValueId fits = binary(b, Binary::Function::equal, count(list), count(sized));
  const ValueId is_written = cast(b, slice(b, list, 0, 0, 1), ElementType::boolean);
  const ValueId is_zero = unary(b, Unary::Function::logical_not, is_written);
  return b.emit(Assertion{"the elements of a list differ in shape, but brink holds them as one tensor"},
                {sized, binary(b, Binary::Function::logical_or, fits, is_zero)});
}

ValueIds write_elements(Builder& b, ValueId list, ValueId indices, ValueId elements) {
  return b.emit_all(ScatterND{}, {sized_like(b, list, elements), unsqueeze(b, as_list(b, indices), {1}), elements});
}

ValueIds set_item(Call& n) {
  const ValueId list = n.flag("resize_if_index_out_of_bounds") ? grown_for(n.b, n[0], n[1]) : n[0];
  return write_elements(n.b, list, n[1], unsqueeze(n.b, n[2], {0}));
}

ValueIds write_to_array(Call& n, ValueId elements) {
  Builder& b = n.b;
  const Tensor* grows = b.constant_value(n[0]);
  if (grows != nullptr && known_integer(b, n[0], "handle") == 0) return write_elements(b, n[3], n[1], elements);
  return write_elements(b, lengthened(b, n[3], mul(b, shortfall(b, n[3], n[1]), as_list(b, n[0]))), n[1], elements);
}

ValueIds scatter_into_new_list(Call& n) {
  Builder& b = n.b;
  const ValueId none = integers(b, {0});
  const ValueId count = n.optional(3) ? binary(b, Binary::Function::max, as_list(b, n[3]), none) : none;
  return write_elements(b, grown_for(b, new_tensor_list(n, count, n[2]), n[1]), n[1], n[0]);
}

ValueIds push_back(Call& n) {
  const ValueId element = unsqueeze(n.b, n[1], {0});
  return {concat(n.b, {sized_like(n.b, n[0], element), element}, 0)};
}

ValueIds pop_back(Call& n) {
  return {slice(n.b, n[0], 0, 0, -1), gather(n.b, n[0], scalar(n.b, ElementType::i64, -1))};
}

/// A list that was never written learns its elements' shape only from the node that reads it.
ValueId with_stated_sizes(Builder& b, ValueId list, ValueId stated) {
  const Tensor* known = stated ? b.constant_value(stated) : nullptr;
  if (known == nullptr || known->rank() != 1 || !b.shape(list).is_ranked()) return list;
  const Ints sizes = to_integers(*known);
  bool has_them = b.rank(list) == sizes.size() + 1;
  for (size_t i = 0; i < sizes.size() && has_them; ++i) has_them = sizes[i] < 1 || b.shape(list)[i + 1] == sizes[i];
  return has_them ? list : list_sized_for(b, list, element_sizes(b, stated));
}

ValueIds read_elements(Call& n) { return {gather(n.b, with_stated_sizes(n.b, n[0], n.optional(2)), n[1])}; }

ValueIds length_of(Builder& b, ValueId list) {
  return {cast(b, squeeze(b, size_of_axis(b, list, 0), {0}), ElementType::i32)};
}

constexpr tf_ops::Entry kListOps[] = {
    {"TensorListReserve", [](Call& n) { return ValueIds{new_tensor_list(n, n[1], n[0])}; }},
    {"EmptyTensorList", [](Call& n) { return ValueIds{new_tensor_list(n, integers(n.b, {0}), n[0])}; }},
    {"TensorListFromTensor", [](Call& n) { return ValueIds{n[0]}; }},
    {"TensorListStack", [](Call& n) { return ValueIds{with_stated_sizes(n.b, n[0], n.optional(1))}; }},
    {"TensorListGetItem TensorListGather", read_elements},
    {"TensorListSetItem", set_item},
    {"TensorListScatter TensorListScatterV2", scatter_into_new_list},
    {"TensorListScatterIntoExistingList",
     [](Call& n) { return write_elements(n.b, grown_for(n.b, n[0], n[2]), n[2], n[1]); }},
    {"TensorListPushBack", push_back},
    {"TensorListPopBack", pop_back},
    {"TensorListResize",
     [](Call& n) { return ValueIds{lengthened(n.b, n[0], sub(n.b, as_list(n.b, n[1]), size_of_axis(n.b, n[0], 0)))}; }},
    {"TensorListLength", [](Call& n) { return length_of(n.b, n[0]); }},
    {"TensorArrayV3", new_array},
    {"TensorArrayReadV3 TensorArrayGatherV3", [](Call& n) { return ValueIds{gather(n.b, n[2], n[1])}; }},
    {"TensorArrayWriteV3", [](Call& n) { return write_to_array(n, unsqueeze(n.b, n[2], {0})); }},
    {"TensorArrayScatterV3", [](Call& n) { return write_to_array(n, n[2]); }},
    {"TensorArraySizeV3", [](Call& n) { return length_of(n.b, n[1]); }},
};

}  // namespace

tf_ops::Table list_ops() { return kListOps; }

}  // namespace brink::formats::tensorflow
