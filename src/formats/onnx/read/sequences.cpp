#include <algorithm>

#include "formats/common/composite/size_lists.h"
#include "formats/onnx/read/translations.h"
#include "ops/indexing/range.h"
#include "ops/movement/concat.h"
#include "ops/movement/slice.h"
#include "ops/movement/split.h"
#include "ops/reduction/cumsum.h"

namespace brink::formats::onnx {
namespace {

using namespace ops;
using enum ElementType;

/// The position that input `index` names in a sequence of `count` items. Negative ones count from the end.
int64_t position(NodeReader& n, size_t index, int64_t count, int64_t last) {
  const int64_t given = n.optional_input(index) ? known_integer(n, n.input(index), "position") : last;
  if (given < -count || given > last || last < 0) {
    throw InvalidModel("the position {} is outside a sequence of {} tensors", given, count);
  }
  return given < 0 ? given + count : given;
}

ValueIds insert(NodeReader& n) {
  ValueIds items = n.sequence_input(0);
  items.insert(items.begin() + position(n, 2, std::ssize(items), std::ssize(items)), n.input(1));
  return n.sequence_output(std::move(items));
}

ValueIds erase(NodeReader& n) {
  ValueIds items = n.sequence_input(0);
  items.erase(items.begin() + position(n, 1, std::ssize(items), std::ssize(items) - 1));
  return n.sequence_output(std::move(items));
}

ValueId stacked_items(NodeReader& n, ValueIds items, int64_t axis) {
  for (ValueId& item : items) item = unsqueeze(n, item, {axis});
  return n.emit(Concat{axis}, std::move(items));
}

ValueIds item_at(NodeReader& n) {
  if (const Operand parts = n.operand(0); parts.split) {
    const ValueIds& in = *parts.sequence;
    if (parts.split->drops_axis) return {gather(n, in[0], as_scalar(n, n.input(1)), parts.split->axis)};
    const ValueId index = as_list(n, n.input(1));
    return n.emit_all(Slice{},
                      {in[0], gather(n, in[1], index), gather(n, in[2], index), integers(n, {parts.split->axis})});
  }
  const ValueIds& items = n.sequence_input(0);
  const auto is_like_first = [&](ValueId item) { return n.shape(item) == n.shape(items[0]); };
  if (n.constant_value(n.input(1)) == nullptr && !items.empty() && std::ranges::all_of(items, is_like_first)) {
    return {gather(n, stacked_items(n, items, 0), as_scalar(n, n.input(1)))};
  }
  return {items[position(n, 1, std::ssize(items), std::ssize(items) - 1)]};
}

ValueIds sequence_length(NodeReader& n) {
  if (const Operand parts = n.operand(0); parts.split) return {extent(n, parts.sequence->at(1), 0)};
  return {scalar(n, i64, static_cast<double>(n.sequence_input(0).size()))};
}

/// `given` is the size of every part, a list of sizes, or none.
ValueIds split_at_run_time(NodeReader& n, ValueId x, ValueId given, OpenSplit split) {
  const ValueId sizes = given ? cast(n, given, i64) : scalar(n, i64, 1);
  const ValueId starts = n.rank(sizes) == 1 ? n.emit(CumSum{.exclusive = true}, {sizes, scalar(n, i64, 0)})
                                            : n.emit(Range{}, {scalar(n, i64, 0), extent(n, x, split.axis), sizes});
  return n.results({{.sequence = ValueIds{x, starts, add(n, starts, sizes)}, .split = split}});
}

ValueIds split_to_sequence(NodeReader& n) {
  constexpr int64_t kMostItems = 65536;
  const ValueId x = n.input(0);
  const int64_t axis = n.integer("axis", 0);
  const bool keep_dims = n.flag("keepdims", true);
  const ValueId given = n.optional_input(1);
  const bool lists_sizes = given && n.rank(given) == 1;
  const Dim length = lists_sizes              ? n.shape(given)[0]
                     : n.shape(x).is_ranked() ? n.shape(x)[Axis(axis).in(n.rank(x))]
                                              : Dim::unknown();
  if (!length.is_known() || (given && !lists_sizes && n.constant_value(given) == nullptr)) {
    return split_at_run_time(n, x, given, {axis, !given && !keep_dims});
  }
  const int64_t part = given && !lists_sizes ? known_integer(n, given, "split") : 1;
  const int64_t total = length.value();
  if (part <= 0) throw InvalidModel("it splits into parts of size {}", part);
  const int64_t count = ceil_div(total, part);
  if (count > kMostItems) throw Unsupported("a sequence of {} tensors is past the limit of {}", count, kMostItems);
  if (count == 0) return n.sequence_output({});

  Ints sizes(count, part);
  sizes.back() = total - part * (count - 1);
  ValueIds items = n.emit_all(Split{axis, sizes.size()}, {x, lists_sizes ? given : integers(n, sizes)});
  if (!given && !keep_dims) {
    for (ValueId& item : items) item = squeeze(n, item, {axis});
  }
  return n.sequence_output(std::move(items));
}

ValueIds concat_from_sequence(NodeReader& n) {
  const int64_t axis = n.integer("axis");
  const bool stacks = n.flag("new_axis");
  if (const Operand parts = n.operand(0); parts.split && parts.split->drops_axis == stacks) {
    const ValueId x = parts.sequence->at(0);
    const auto from = static_cast<int64_t>(Axis(parts.split->axis).in(n.rank(x)));
    const auto to = static_cast<int64_t>(Axis(axis).in(n.rank(x)));
    Ints order = first_integers(n.rank(x));
    order.erase(order.begin() + from);
    order.insert(order.begin() + to, from);
    if (stacks || from == to) return {transpose(n, x, order)};
  }
  return {stacks ? stacked_items(n, n.sequence_input(0), axis) : n.emit(Concat{axis}, n.sequence_input(0))};
}

}  // namespace

void add_sequences(Translations& table) {
  table["ConcatFromSequence"] = concat_from_sequence;
  table["SequenceAt"] = item_at;
  table["SequenceConstruct"] = [](NodeReader& n) { return n.sequence_output(n.inputs()); };
  table["SequenceEmpty"] = [](NodeReader& n) {
    n.ignore({"dtype"});
    return n.sequence_output({});
  };
  table["SequenceErase"] = erase;
  table["SequenceInsert"] = insert;
  table["SequenceLength"] = sequence_length;
  table["SplitToSequence"] = split_to_sequence;
  table["brink.split.SequenceConstruct"] = [](NodeReader& n) {
    const ValueIds parts{n.input(0), n.input(1), n.input(2)};
    return n.results({{.sequence = parts, .split = OpenSplit{n.integer("axis"), n.flag("drops_axis")}}});
  };
}

}  // namespace brink::formats::onnx
